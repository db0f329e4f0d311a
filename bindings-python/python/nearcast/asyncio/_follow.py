"""Follows a stream on an asyncio loop."""

from __future__ import annotations

from asyncio import get_running_loop, sleep
from collections.abc import Generator
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from .._follow import BEGIN, END, ITEM, BaseFollower
from .._native import Client, TimeSlice
from .._types import Encodable, Entry, GapHandler
from ._loop import ReadNotifier

if TYPE_CHECKING:
    from typing_extensions import Self


class Follower(BaseFollower):
    """A stream's entries as `(id, fields)`: first those that it has, then each as it comes.

    A read that is cancelled loses nothing. Awaiting the follower itself waits until its start is fixed.
    """

    def __init__(self, client: Client, name: Encodable, on_gap: GapHandler | None, **options: Any) -> None:
        super().__init__(client, name, on_gap, **options)
        self._time_slice = TimeSlice()
        self._notifier: ReadNotifier | None = None
        self._native.fix_start()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._reach(BEGIN)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Entry:
        # Yield before taking the entry, so that a cancellation here loses nothing.
        if self._time_slice.is_over():
            await sleep(0)
            self._time_slice.restart()
        while not self._is_closed:
            if (item := self._native.take()) is None:
                await self._reach(ITEM)
            elif item[0] is not None:
                return item
            elif isawaitable(outcome := self._on_gap(item[1])):
                await outcome
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """End the loop, from any task. A group gets back the entries that were not handled."""
        self._is_closed = True
        self._native.interrupt()
        await self._reach(END)
        if self._notifier is not None:
            self._notifier.notify()

    async def _reach(self, goal: int) -> None:
        if self._notifier is None or self._notifier.loop is not get_running_loop():
            self._notifier = ReadNotifier()
        self._native.aim(goal)
        await self._notifier.finish(self._native)
