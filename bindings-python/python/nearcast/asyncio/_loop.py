"""Waits on an asyncio loop: for a subscriber's events, and for replies."""

from __future__ import annotations

import socket
from asyncio import AbstractEventLoop, Future, get_running_loop, sleep
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary, finalize

from .._native import Client, Follower, RequestQueue, TimeSlice
from .._poller import LoopPoller, Notifier
from ._timer import Timer, call_later, resolve

if TYPE_CHECKING:
    from ..retry import AbstractRetry

_T = TypeVar("_T")

# Keyed by `id(loop)`. The id is not reused while the entry exists, because the poller holds its loop.
_pollers: WeakValueDictionary[int, AsyncioPoller] = WeakValueDictionary()


class AsyncioPoller(LoopPoller):
    def __init__(self, loop: AbstractEventLoop) -> None:
        super().__init__()
        self.loop = loop
        # Keeps queues with unanswered requests alive, even if the tasks that made them were cancelled.
        self.busy_queues: set[AsyncQueue] = set()
        # An empty context, so that the first caller's variables are not kept for the life of the loop.
        Context().run(self._watch)

    def _watch(self) -> None:
        try:
            self.loop.add_reader(self.native.fileno(), self.dispatch)
        except NotImplementedError:
            # Windows's default loop reports only a read that has finished.
            self._socket = socket.fromfd(self.native.fileno(), socket.AF_INET, socket.SOCK_STREAM)
            self._socket.setblocking(False)
            finalize(self, self._socket.close)
            self._receive()

    def _receive(self) -> None:
        # A task would be among the program's own, to be cancelled or waited for with them.
        self._receiving = self.loop.sock_recv(self._socket, 1)
        try:
            self._receiving.send(None).add_done_callback(self._on_received)
        except StopIteration:
            self.loop.call_soon(self._on_received)

    def _on_received(self, read: Future[bytes] | None = None) -> None:
        # A loop cancels its reads as it closes.
        if read is None or not read.cancelled():
            try:
                self.dispatch()
            finally:
                self._receive()


class AsyncioNotifier(Notifier):
    """A notifier on the running loop."""

    poller: AsyncioPoller

    def __init__(self) -> None:
        self.loop = loop = get_running_loop()
        if (poller := _pollers.get(id(loop))) is None:
            poller = _pollers[id(loop)] = AsyncioPoller(loop)
        super().__init__(poller)


class ReadNotifier(AsyncioNotifier):
    """Lets tasks sleep until a subscriber may have an event."""

    def __init__(self) -> None:
        super().__init__()
        self._waiters: list[Future[bool]] = []

    def notify(self) -> None:
        for waiter in self._waiters:
            resolve(waiter, True)

    async def wait(self, timeout: float | None) -> bool:
        """Return `False` if the time ran out."""
        waiter = self.loop.create_future()
        timer = None if timeout is None else call_later(self.loop, timeout, lambda: resolve(waiter, False))
        self._waiters.append(waiter)
        try:
            return bool(await waiter)
        finally:
            self._waiters.remove(waiter)
            if timer is not None:
                timer.cancel()

    async def finish(self, work: RequestQueue | Follower) -> None:
        """Only the caller's task moves `work` on, so it reads nothing once that is cancelled."""
        pause = work.advance(self.watch)
        while not work.is_finished():
            await self.wait(pause)
            pause = work.advance(self.watch)


async def run_alone(queue: RequestQueue) -> list[Any]:
    """The replies to requests that would hold up every later call in a shared queue."""
    queue.advance()
    if not queue.is_finished():
        await ReadNotifier().finish(queue)
    return queue.replies()


class AsyncQueue(AsyncioNotifier):
    """Runs requests in order. A future's result is the reply, or the exception for a failure."""

    def __init__(self, client: Client, owner: object = None) -> None:
        super().__init__()
        self.owner = owner
        self.requests = RequestQueue(client)
        self._futures: deque[Future[Any]] = deque()
        self._timer: Timer | None = None

    def expect_replies(self, count: int) -> list[Future[Any]]:
        """The futures of the requests that were queued last."""
        futures = [self.loop.create_future() for _ in range(count)]
        self._futures += futures
        # Nothing can start during a pause. The timer advances the queue when the pause ends.
        if self._timer is None:
            self.notify()
        return futures

    def notify(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        pause = self.requests.advance(self.watch)
        self._timer = None if pause is None else call_later(self.loop, pause, self.notify)
        for reply in self.requests.replies():
            resolve(self._futures.popleft(), reply)
        if self._futures:
            self.poller.busy_queues.add(self)
        else:
            self.poller.busy_queues.discard(self)


class RequestSender:
    """Holds a queue on the running loop, and keeps a flood of calls from starving that loop."""

    _client: Client
    _request_queue: AsyncQueue | None = None
    _retry: AbstractRetry | None
    _time_slice: TimeSlice

    def _queue_for_loop(self) -> AsyncQueue:
        queue = self._request_queue
        if queue is None or queue.loop is not get_running_loop():
            # A loop on another thread may have replaced a queue that still has requests.
            fresh = AsyncQueue(self._client, owner=self._time_slice)
            queued = (other for other in fresh.poller.busy_queues if other.owner is fresh.owner)
            queue = self._request_queue = next(queued, fresh)
        return queue

    async def _yield_to_loop(self) -> None:
        await sleep(0)
        self._time_slice.restart()

    def _retried(self, attempt: Callable[..., Awaitable[_T]], *args: Any) -> Awaitable[_T]:
        if self._retry is None:
            return attempt(*args)
        outcome: Awaitable[_T] = self._retry.call_with_retry(lambda: attempt(*args), lambda error: sleep(0))
        return outcome
