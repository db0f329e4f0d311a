"""The commands, under redis-py's names. Clients run them and pipelines collect them."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

import nearcast

from ._types import Encodable

# What a command returns in place of an int, a bool, or any other reply.
Int = TypeVar("Int")
Bool = TypeVar("Bool")
Other = TypeVar("Other")

_SECOND = timedelta(seconds=1)
_MILLISECOND = timedelta(milliseconds=1)


def _in_units(time: Any, unit: timedelta) -> Any:
    if isinstance(time, datetime):
        time = timedelta(seconds=time.timestamp())
    return int(time / unit) if isinstance(time, timedelta) else time


def _flags(**flags: bool) -> list[str]:
    return [name for name, is_set in flags.items() if is_set]


def _expiry(word: str, time: Any, unit: timedelta) -> list[Encodable]:
    if time is None:
        return []
    if word in ("EX", "PX") and not isinstance(time, timedelta | int) and not str(time).isdecimal():
        raise nearcast.DataError(f"{word.lower()} must be datetime.timedelta, int, or a digit string")
    return [word, _in_units(time, unit)]


class Commands(Generic[Int, Bool, Other]):
    def execute_command(self, *args: Encodable, **options: Any) -> Any:
        raise NotImplementedError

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
    ) -> Other:
        """Set a key. Return `True`, or `None` if `nx` or `xx` prevented it; with `get`, the old value.

        It expires after `ex` seconds or `px` milliseconds, or at the Unix time `exat` or `pxat`.
        `nx` sets only a new key, `xx` only an existing one, and `keepttl` keeps the key's expiry.
        """
        if sum(time is not None for time in (ex, px, exat, pxat)) + bool(keepttl) > 1:
            raise nearcast.DataError(
                "``ex``, ``px``, ``exat``, ``pxat``, and ``keepttl`` are mutually exclusive."
            )
        if nx and xx:
            raise nearcast.DataError("``nx`` and ``xx`` are mutually exclusive.")
        return self.execute_command(
            "SET",
            name,
            value,
            *_flags(NX=nx, XX=xx, GET=get, KEEPTTL=keepttl),
            *_expiry("EX", ex, _SECOND),
            *_expiry("PX", px, _MILLISECOND),
            *_expiry("EXAT", exat, _SECOND),
            *_expiry("PXAT", pxat, _MILLISECOND),
            get=get,
        )

    def setex(self, name: Encodable, time: int | timedelta, value: Encodable) -> Bool:
        """Set a key that expires after `time` seconds."""
        return self.execute_command("SETEX", name, _in_units(time, _SECOND), value)

    def get(self, name: Encodable) -> Other:
        """Return a key's value, or `None`."""
        return self.execute_command("GET", name)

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
        conditions = _flags(NX=nx, XX=xx, GT=gt, LT=lt)
        return self.execute_command("EXPIRE", name, _in_units(time, _SECOND), *conditions)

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
        conditions = _flags(NX=nx, XX=xx, GT=gt, LT=lt)
        return self.execute_command("PEXPIRE", name, _in_units(time, _MILLISECOND), *conditions)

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

    def flushdb(self, asynchronous: bool = False) -> Bool:
        """Delete every key in this database."""
        return self.execute_command("FLUSHDB", *_flags(ASYNC=asynchronous))
