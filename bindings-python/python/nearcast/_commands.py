"""The commands of channels and keys, under redis-py's names."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import nearcast

from ._arguments import MILLISECOND, SECOND, expiry, flags, flattened, given, in_units
from ._command_base import Bool, Int, Other
from ._key_commands import KeyCommands
from ._script_commands import ScriptCommands
from ._stream_commands import StreamCommands
from ._types import Encodable, Names


class Commands(
    KeyCommands[Int, Bool, Other], ScriptCommands[Int, Bool, Other], StreamCommands[Int, Bool, Other]
):
    def ping(self) -> Bool:
        """Check that the bus answers."""
        return self.execute_command("PING")

    def echo(self, value: Encodable) -> Other:
        """Return `value`, by way of the bus."""
        return self.execute_command("ECHO", value)

    def pubsub_channels(self, pattern: Encodable = "*") -> Other:
        """List the channels that have a subscriber and match `pattern`."""
        return self.execute_command("PUBSUB CHANNELS", pattern)

    def pubsub_shardchannels(self, pattern: Encodable = "*") -> Other:
        """List the shard channels that have a subscriber and match `pattern`."""
        return self.execute_command("PUBSUB SHARDCHANNELS", pattern)

    def pubsub_numpat(self) -> Int:
        """Count the different patterns that have a subscriber."""
        return self.execute_command("PUBSUB NUMPAT")

    def pubsub_numsub(self, *channels: Encodable) -> Other:
        """List a `(channel, subscribers)` pair for each channel. Patterns do not count."""
        return self.execute_command("PUBSUB NUMSUB", *channels)

    def pubsub_shardnumsub(self, *channels: Encodable) -> Other:
        """List a `(channel, subscribers)` pair for each shard channel."""
        return self.execute_command("PUBSUB SHARDNUMSUB", *channels)

    def config_get(self, pattern: Encodable = "*", *patterns: Encodable) -> Other:
        """Return a dict of the settings whose names match."""
        return self.execute_command("CONFIG GET", pattern, *patterns)

    def config_set(self, name: Encodable, value: Encodable, *pairs: Encodable) -> Bool:
        """Change a setting of the whole bus, such as `notify-keyspace-events`."""
        return self.execute_command("CONFIG SET", name, value, *pairs)

    def set(
        self,
        name: Encodable,
        value: Encodable,
        ex: int | str | timedelta | None = None,
        px: int | str | timedelta | None = None,
        nx: bool = False,
        xx: bool = False,
        keepttl: bool = False,
        get: bool = False,
        exat: int | datetime | None = None,
        pxat: int | datetime | None = None,
        ifeq: Encodable | None = None,
        ifne: Encodable | None = None,
    ) -> Other:
        """Set a key. Return `True`, or `None` if a condition prevented it; with `get`, the old value.

        It expires after `ex` seconds or `px` milliseconds, or at the Unix time `exat` or `pxat`.
        `nx` sets only a new key, `xx` only an existing one, and `keepttl` keeps the key's expiry.
        `ifeq` sets only a key that has that value, and `ifne` only one that does not.
        """
        if ex is px is exat is pxat is ifeq is ifne is None and not (nx or xx or keepttl or get):
            return self.execute_command("SET", name, value)
        lifetime = expiry(ex, px, exat, pxat, "KEEPTTL", keepttl)
        if ifeq is ifne is None and not (get or xx):
            return self.execute_command("SET", name, value, *(("NX",) if nx else ()), *lifetime)
        if bool(nx) + bool(xx) + (ifeq is not None) + (ifne is not None) > 1:
            raise nearcast.DataError("``nx``, ``xx``, ``ifeq``, ``ifne`` are mutually exclusive.")
        conditions = (*given(IFEQ=ifeq, IFNE=ifne), *flags(NX=nx, XX=xx, GET=get))
        return self.execute_command("SET", name, value, *conditions, *lifetime, get=get)

    def setnx(self, name: Encodable, value: Encodable) -> Bool:
        """Set a key if it is missing, and say whether it was."""
        return self.execute_command("SETNX", name, value)

    def mset(self, mapping: Mapping[Any, Encodable]) -> Bool:
        """Set several keys at once."""
        return self.execute_command("MSET", *(word for pair in mapping.items() for word in pair))

    def psetex(self, name: Encodable, time_ms: int | timedelta, value: Encodable) -> Bool:
        """Like `setex`, in milliseconds."""
        return self.execute_command("PSETEX", name, in_units(time_ms, MILLISECOND), value)

    def setex(self, name: Encodable, time: int | timedelta, value: Encodable) -> Bool:
        """Set a key that expires after `time` seconds."""
        return self.execute_command("SETEX", name, in_units(time, SECOND), value)

    def get(self, name: Encodable) -> Other:
        """Return a key's value, or `None`."""
        return self.execute_command("GET", name)

    def mget(self, keys: Names, *args: Encodable) -> Other:
        """List each key's value, or `None`."""
        if names := flattened((keys, *args)):
            return self.execute_command("MGET", *names)
        # Redis refuses an empty list, and a pipeline still needs a reply in its place.
        return self.execute_command("PING", convert=lambda _: [])

    def getdel(self, name: Encodable) -> Other:
        """Delete a key, and return the value that it had."""
        return self.execute_command("GETDEL", name)

    def getex(
        self,
        name: Encodable,
        ex: int | str | timedelta | None = None,
        px: int | str | timedelta | None = None,
        exat: int | datetime | None = None,
        pxat: int | datetime | None = None,
        persist: bool = False,
    ) -> Other:
        """Return a key's value, and set its expiry as `set` does, or with `persist` take that away."""
        return self.execute_command("GETEX", name, *expiry(ex, px, exat, pxat, "PERSIST", persist))

    def type(self, name: Encodable) -> Other:
        """Return what a key holds, such as `string` or `stream`, or `none`."""
        return self.execute_command("TYPE", name)

    def unlink(self, *names: Encodable) -> Int:
        """Like `delete`."""
        return self.execute_command("UNLINK", *names)

    def delete(self, *names: Encodable) -> Int:
        """Delete keys, and count those that existed."""
        return self.execute_command("DEL", *names)

    def exists(self, *names: Encodable) -> Int:
        """Count the keys that exist."""
        return self.execute_command("EXISTS", *names)

    def incrby(self, name: Encodable, amount: int = 1) -> Int:
        """Add to a key, which counts as 0 if it is missing, and return the sum."""
        return self.execute_command("INCRBY", name, amount)

    def decrby(self, name: Encodable, amount: int = 1) -> Int:
        """Subtract from a key, which counts as 0 if it is missing, and return the difference."""
        return self.execute_command("DECRBY", name, amount)

    incr = incrby
    decr = decrby

    def expire(
        self,
        name: Encodable,
        time: int | timedelta,
        nx: bool = False,
        xx: bool = False,
        gt: bool = False,
        lt: bool = False,
    ) -> Bool:
        """Have a key expire after `time` seconds.

        Only if it has no expiry (`nx`), has one (`xx`), or the new one is later (`gt`) or sooner (`lt`).
        """
        conditions = flags(NX=nx, XX=xx, GT=gt, LT=lt)
        return self.execute_command("EXPIRE", name, in_units(time, SECOND), *conditions)

    def pexpire(
        self,
        name: Encodable,
        time: int | timedelta,
        nx: bool = False,
        xx: bool = False,
        gt: bool = False,
        lt: bool = False,
    ) -> Bool:
        """Like `expire`, in milliseconds."""
        conditions = flags(NX=nx, XX=xx, GT=gt, LT=lt)
        return self.execute_command("PEXPIRE", name, in_units(time, MILLISECOND), *conditions)

    def ttl(self, name: Encodable) -> Int:
        """Return the seconds until a key expires: -1 if it never does, -2 if it is missing."""
        return self.execute_command("TTL", name)

    def pttl(self, name: Encodable) -> Int:
        """Like `ttl`, in milliseconds."""
        return self.execute_command("PTTL", name)

    def persist(self, name: Encodable) -> Bool:
        """Take away a key's expiry, and say whether it had one."""
        return self.execute_command("PERSIST", name)

    def keys(self, pattern: Encodable = "*") -> Other:
        """List the keys that match `pattern`."""
        return self.execute_command("KEYS", pattern)

    def scan(
        self,
        cursor: int = 0,
        match: Encodable | None = None,
        count: int | None = None,
        _type: str | None = None,
    ) -> Other:
        """Return the next cursor, which is 0 at the end, and some of the keys."""
        return self.execute_command("SCAN", cursor, *given(MATCH=match, COUNT=count, TYPE=_type))

    def dbsize(self) -> Int:
        """Count the keys in this database."""
        return self.execute_command("DBSIZE")

    def flushall(self, asynchronous: bool = False) -> Bool:
        """Delete every key in every database."""
        return self.execute_command("FLUSHALL", *flags(ASYNC=asynchronous))

    def flushdb(self, asynchronous: bool = False) -> Bool:
        """Delete every key in this database."""
        return self.execute_command("FLUSHDB", *flags(ASYNC=asynchronous))
