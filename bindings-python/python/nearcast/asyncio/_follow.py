"""Follows a stream on an asyncio loop."""

from __future__ import annotations

from asyncio import sleep
from collections.abc import Generator
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from .. import _native
from .._pubsub_base import log_gap
from .._types import Entry, GapHandler
from ._loop import finish

if TYPE_CHECKING:
    from typing_extensions import Self


class Follower:
    """A stream's entries as `(id, fields)`: first those that it has, then each as it comes.

    A read that is cancelled loses nothing. Awaiting the follower itself waits until its start is fixed.
    """

    def __init__(self, native: _native.Follower, on_gap: GapHandler | None) -> None:
        self._native = native
        self._on_gap = on_gap or log_gap

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await finish(self._native.begin())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Entry:
        # Yield before taking the entry, so that a cancellation here loses nothing.
        if _native.is_time_slice_over():
            await sleep(0)
        while True:
            if (item := self._native.take()) is None:
                if not await finish(self._native.wait()):
                    raise StopAsyncIteration
            elif item[0] is not None:
                return item
            elif isawaitable(outcome := self._on_gap(item[1])):
                await outcome

    async def aclose(self) -> None:
        """End the loop, from any task. A group gets back the entries that were not handled."""
        await finish(self._native.close())
