"""Follows a stream or takes its jobs, on an asyncio loop."""

from __future__ import annotations

from asyncio import sleep
from collections.abc import Generator
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from .. import _native
from .._follow import FollowerBase, Item, JobBase
from ._loop import finish

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Self


class Job(JobBase):
    """`async with job:` acknowledges it, or has it tried again if the block raises or is cancelled."""

    __slots__ = ()

    async def ack(self) -> None:
        """Say that the job is done."""
        await finish(self._native.ack())

    async def retry(self, delay: float | timedelta | None = None) -> None:
        """Have it tried again after `delay` seconds: by default 1, 2, 4 and so on, up to 60."""
        await finish(self._native.retry(delay))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        await finish(self._native.ack() if kind is None else self._native.retry(None))


class Follower(FollowerBase[Item]):
    """A stream's entries as `(id, fields)`, or its jobs: first those that it has, then each as it comes.

    A read that is cancelled loses nothing. Awaiting the follower itself waits until its start is fixed.
    """

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await finish(self._native.begin())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._native.give_back()
        await self.aclose()

    def __aiter__(self) -> Self:
        return self._another_loop()

    async def __anext__(self) -> Item:
        # Yield before taking the entry, so that a cancellation here loses nothing.
        if _native.is_time_slice_over():
            await sleep(0)
        while True:
            if (item := self._native.take()) is None:
                if not await finish(self._native.wait()):
                    raise StopAsyncIteration
            elif item[0] is not None:
                return item if self._make_job is None else self._make_job(*item)  # type: ignore[return-value]
            elif isawaitable(outcome := self._on_gap(item[1])):
                await outcome

    async def aclose(self) -> None:
        """End every loop, from any task. What is being handled keeps its lease."""
        await finish(self._native.close())
