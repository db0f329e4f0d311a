"""Follows a stream or takes its jobs, blocking the thread or the greenlet."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _blocking, _native
from ._pubsub_base import log_gap
from ._types import Encodable, GapHandler

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Self

Item = TypeVar("Item")


def gap_handler(on_gap: GapHandler | None, queue: Encodable | None = None) -> GapHandler:
    """The caller's, or one that logs."""

    def log_lost_jobs(lost: int | None) -> None:
        import logging

        logging.getLogger("nearcast").warning(
            "%s job(s) were deleted from the queue %r before they ran; pass on_gap to jobs() to handle this",
            "an unknown number of" if lost is None else lost,
            queue,
        )

    if on_gap is not None and not callable(on_gap):
        raise TypeError(f"on_gap must be a function, not {on_gap!r}")
    return on_gap or (log_gap if queue is None else log_lost_jobs)


class JobBase:
    """One attempt at a job. Only the first call that settles it counts. With none, it is tried again."""

    __slots__ = ("__weakref__", "_fields", "_native", "id")

    def __init__(self, id: Any, native: _native.Job) -> None:
        self.id = id
        self._native = native
        self._fields: dict[Any, Any] | None = None

    @property
    def fields(self) -> dict[Any, Any]:
        """The entry's fields. They are decoded here, so a job that cannot be fails like any other."""
        if self._fields is None:
            self._fields = self._native.fields()
        return self._fields

    @property
    def attempt(self) -> int:
        """Which attempt this is, from 1. One that ended in a crash counts."""
        return self._native.attempt()

    def __repr__(self) -> str:
        return f"<Job {self.id!r}, attempt {self.attempt}>"


class Job(JobBase):
    """`with job:` acknowledges it, or has it tried again if the block raises. The exception is not caught."""

    __slots__ = ()

    def ack(self) -> None:
        """Say that the job is done."""
        _blocking.finish(self._native.ack())

    def retry(self, delay: float | timedelta | None = None) -> None:
        """Have it tried again after `delay` seconds: by default 1, 2, 4 and so on, up to 60."""
        _blocking.finish(self._native.retry(delay))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        _blocking.finish(self._native.ack() if kind is None else self._native.retry(None))


class FollowerBase(Generic[Item]):
    def __init__(
        self,
        native: _native.Follower,
        on_gap: GapHandler,
        make_job: Callable[[Any, _native.Job], Item] | None = None,
    ) -> None:
        self._native = native
        self._on_gap = on_gap
        self._make_job = make_job

    def __repr__(self) -> str:
        return f"<Follower of {'entries' if self._make_job is None else 'jobs'}>"

    def _another_loop(self) -> Self:
        """Each loop has its own entry of a group, which goes back if it ends without asking for more."""
        return type(self)(self._native.another_loop(), self._on_gap, self._make_job)


class Follower(FollowerBase[Item]):
    """A stream's entries as `(id, fields)`, or its jobs: first those that it has, then each as it comes."""

    def _begun(self) -> Self:
        _blocking.finish(self._native.begin())
        return self

    def __iter__(self) -> Self:
        return self._another_loop()

    def __next__(self) -> Item:
        while True:
            if (item := self._native.take()) is None:
                if not _blocking.finish(self._native.wait()):
                    raise StopIteration
            elif item[0] is None:
                self._on_gap(item[1])
            else:
                return item if self._make_job is None else self._make_job(*item)  # type: ignore[return-value]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._native.give_back()
        self.close()

    def close(self) -> None:
        """End every loop, from any thread or a signal handler. What is being handled keeps its lease."""
        _blocking.finish(self._native.close())
