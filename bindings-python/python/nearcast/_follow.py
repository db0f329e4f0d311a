"""Follows a stream, blocking the thread or the greenlet."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _blocking, _native
from ._pubsub_base import log_gap
from ._types import Entry, GapHandler

if TYPE_CHECKING:
    from typing_extensions import Self


class Follower:
    """A stream's entries as `(id, fields)`: first those that it has, then each as it comes."""

    def __init__(self, native: _native.Follower, on_gap: GapHandler | None) -> None:
        self._native = native
        self._on_gap = on_gap or log_gap
        _blocking.finish(native.begin())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Entry:
        while True:
            if (item := self._native.take()) is None:
                if not _blocking.finish(self._native.wait()):
                    raise StopIteration
            elif item[0] is None:
                self._on_gap(item[1])
            else:
                return item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the loop, from any thread. A group gets back the entries that were not handled."""
        _blocking.finish(self._native.close())
