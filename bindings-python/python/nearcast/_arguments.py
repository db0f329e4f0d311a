"""Turns keyword arguments into a command's words, and refuses those that redis-py refuses."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import nearcast

from ._types import Encodable

SECOND = timedelta(seconds=1)
MILLISECOND = timedelta(milliseconds=1)


def flattened(args: tuple[Any, ...]) -> list[Any]:
    """Let the first argument be a collection of names."""
    is_name = not args or isinstance(args[0], str | bytes | bytearray | memoryview)
    return [*args] if is_name or not isinstance(args[0], Iterable) else [*args[0], *args[1:]]


def flags(**words: bool) -> list[str]:
    return [word for word, is_set in words.items() if is_set]


def given(**values: Any) -> list[Encodable]:
    """Each word and its value, unless that is `None`."""
    return [word for pair in values.items() if pair[1] is not None for word in pair]


def whole(description: str, value: Any, least: int = 0) -> Any:
    """Return `value` if it is `None`, or an integer of at least `least`."""
    if value is not None and (not isinstance(value, int) or value < least):
        raise nearcast.DataError(f"{description} must be a {'positive' if least else 'non-negative'} integer")
    return value


def in_units(time: Any, unit: timedelta) -> Any:
    if isinstance(time, datetime):
        time = timedelta(seconds=time.timestamp())
    return int(time / unit) if isinstance(time, timedelta) else time


def expiry(ex: Any, px: Any, exat: Any, pxat: Any, flag: str, is_set: bool) -> list[Encodable]:
    """The words for one of four times, or for the `flag` that takes their place."""
    if (ex is not None) + (px is not None) + (exat is not None) + (pxat is not None) + bool(is_set) > 1:
        raise nearcast.DataError(
            f"``ex``, ``px``, ``exat``, ``pxat``, and ``{flag.lower()}`` are mutually exclusive."
        )
    if ex is not None or px is not None:
        word, time, unit = ("PX", px, MILLISECOND) if ex is None else ("EX", ex, SECOND)
        if type(time) is int:
            return [word, time]
        if not isinstance(time, timedelta | int) and not str(time).isdecimal():
            raise nearcast.DataError(f"{word.lower()} must be datetime.timedelta, int, or a digit string")
        return [word, in_units(time, unit)]
    return [flag] if is_set else given(EXAT=in_units(exat, SECOND), PXAT=in_units(pxat, MILLISECOND))
