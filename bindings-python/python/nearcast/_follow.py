"""Follows a stream: what both kinds of follower share, and the one that blocks."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from . import _blocking, _native
from ._pubsub_base import log_gap
from ._types import Encodable, Entry, GapHandler

if TYPE_CHECKING:
    from typing_extensions import Self

BEGIN, ITEM, END = range(3)


class BaseFollower:
    def __init__(
        self, client: _native.Client, name: Encodable, on_gap: GapHandler | None, **options: Any
    ) -> None:
        self._native = _native.Follower(client, name, options)
        self._on_gap = on_gap or log_gap
        self._is_closed = False


class Follower(BaseFollower):
    """A stream's entries as `(id, fields)`: first those that it has, then each as it comes."""

    _is_waiting = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Entry:
        while not self._is_closed:
            if (item := self._native.take()) is None:
                self._reach(ITEM)
                if self._is_closed:
                    self.close()
            elif item[0] is None:
                self._on_gap(item[1])
            else:
                return item
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the loop, from any thread. A group gets back the entries that were not handled."""
        self._is_closed = True
        self._native.interrupt()
        # A thread that waits does the rest, once it has woken.
        with suppress(RuntimeError):
            if not self._is_waiting:
                self._reach(END)

    def _reach(self, goal: int) -> None:
        self._native.aim(goal)
        self._is_waiting = True
        try:
            _blocking.finish(self._native)
        finally:
            self._is_waiting = False
