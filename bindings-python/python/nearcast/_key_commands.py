"""The commands that edit, move and date keys, under redis-py's names."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ._arguments import MILLISECOND, SECOND, flags, given, in_units
from ._command_base import Bool, CommandBase, Int, Other
from ._types import Encodable


class KeyCommands(CommandBase[Int, Bool, Other]):
    def getset(self, name: Encodable, value: Encodable) -> Other:
        """Set a key, and return the value that it had."""
        return self.execute_command("GETSET", name, value)

    def msetnx(self, mapping: Mapping[Any, Encodable]) -> Bool:
        """Set several keys if all are missing, and say whether they were."""
        return self.execute_command("MSETNX", *(word for pair in mapping.items() for word in pair))

    def delex(self, name: Encodable, ifeq: Encodable | None = None, ifne: Encodable | None = None) -> Int:
        """Delete a key if its value is `ifeq`, or is not `ifne`. Return 1 if it went, or else 0."""
        if ifeq is not None and ifne is not None:
            raise ValueError("Only one of IFEQ/IFNE may be specified")
        return self.execute_command("DELEX", name, *given(IFEQ=ifeq, IFNE=ifne))

    def append(self, key: Encodable, value: Encodable) -> Int:
        """Add to the end of a key's value, and return its new length."""
        return self.execute_command("APPEND", key, value)

    def strlen(self, name: Encodable) -> Int:
        """Count the bytes of a key's value."""
        return self.execute_command("STRLEN", name)

    def getrange(self, key: Encodable, start: int, end: int) -> Other:
        """Return a value's bytes from `start` up to and with `end`. A negative one counts from the end."""
        return self.execute_command("GETRANGE", key, start, end)

    def setrange(self, name: Encodable, offset: int, value: Encodable) -> Int:
        """Overwrite a value from `offset` on, and return its new length."""
        return self.execute_command("SETRANGE", name, offset, value)

    def incrbyfloat(self, name: Encodable, amount: float = 1.0) -> Other:
        """Like `incrby`, for a number that need not be whole."""
        return self.execute_command("INCRBYFLOAT", name, amount)

    def rename(self, src: Encodable, dst: Encodable) -> Bool:
        """Give a key another name, in the place of any key that has it."""
        return self.execute_command("RENAME", src, dst)

    def renamenx(self, src: Encodable, dst: Encodable) -> Bool:
        """Give a key another name if no key has it, and say whether it did."""
        return self.execute_command("RENAMENX", src, dst)

    def copy(
        self,
        source: Encodable,
        destination: Encodable,
        destination_db: int | str | None = None,
        replace: bool = False,
    ) -> Bool:
        """Copy a key with its expiry, and say whether it did. Only `replace` lets it overwrite."""
        options = (*given(DB=destination_db), *flags(REPLACE=replace))
        return self.execute_command("COPY", source, destination, *options)

    def touch(self, *args: Encodable) -> Int:
        """Mark keys as used, for eviction, and count those that exist."""
        return self.execute_command("TOUCH", *args)

    def expireat(
        self,
        name: Encodable,
        when: int | datetime,
        nx: bool = False,
        xx: bool = False,
        gt: bool = False,
        lt: bool = False,
    ) -> Bool:
        """Like `expire`, at a Unix time."""
        return self.execute_command(
            "EXPIREAT", name, in_units(when, SECOND), *flags(NX=nx, XX=xx, GT=gt, LT=lt)
        )

    def pexpireat(
        self,
        name: Encodable,
        when: int | datetime,
        nx: bool = False,
        xx: bool = False,
        gt: bool = False,
        lt: bool = False,
    ) -> Bool:
        """Like `expireat`, in milliseconds."""
        conditions = flags(NX=nx, XX=xx, GT=gt, LT=lt)
        return self.execute_command("PEXPIREAT", name, in_units(when, MILLISECOND), *conditions)

    def expiretime(self, key: Encodable) -> Int:
        """Return the Unix time at which a key expires: -1 if it never does, -2 if it is missing."""
        return self.execute_command("EXPIRETIME", key)

    def pexpiretime(self, key: Encodable) -> Int:
        """Like `expiretime`, in milliseconds."""
        return self.execute_command("PEXPIRETIME", key)

    def time(self) -> Other:
        """Return the clock that expiry goes by, as seconds and microseconds."""
        return self.execute_command("TIME")
