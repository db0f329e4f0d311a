"""Waits on an asyncio loop: for a subscriber's events, for any operation, and for replies in order."""

from __future__ import annotations

import socket
from asyncio import AbstractEventLoop, Future, get_running_loop, sleep
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary, finalize

from .._native import Client, Dispatcher, Task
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
    """Lets tasks sleep until a subscriber or an operation may go on."""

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


async def finish(task: Task) -> Any:
    """Run any operation to its end. Only the caller moves it on, so a cancelled one takes nothing more."""
    try:
        is_done, outcome = task.advance()
        if not is_done:
            notifier = ReadNotifier()
            is_done, outcome = task.advance(notifier.watch)
        while not is_done:
            await notifier.wait(outcome)
            is_done, outcome = task.advance(notifier.watch)
        return outcome
    finally:
        task.cancel()


class AsyncQueue(AsyncioNotifier):
    """Gives each batch of requests a future, whose result is a list of replies and exceptions."""

    def __init__(self, client: Client, owner: object = None) -> None:
        super().__init__()
        self.owner = owner
        self.requests = Dispatcher(client)
        self._futures: dict[int, Future[list[Any]]] = {}
        self._timer: Timer | None = None

    def expect_replies(self) -> Future[list[Any]]:
        """The future of the batch that was queued last."""
        future = self._futures[self.requests.last_ticket()] = self.loop.create_future()
        self.notify(is_due=False)
        return future

    def notify(self, is_due: bool = True) -> None:
        if self._timer is not None:
            self._timer.cancel()
        finished, pause = self.requests.advance(self.watch, is_due)
        self._timer = None if pause is None else call_later(self.loop, pause, self.notify)
        for ticket, replies in finished:
            resolve(self._futures.pop(ticket), replies)
        if self._futures:
            self.poller.busy_queues.add(self)
        else:
            self.poller.busy_queues.discard(self)


class RequestSender:
    """Holds a queue on the running loop."""

    _client: Client
    _request_queue: AsyncQueue | None = None
    _retry: AbstractRetry | None
    # Marks its queues, which must not keep it alive.
    _identity: object

    def _queue_for_loop(self) -> AsyncQueue:
        queue = self._request_queue
        if queue is None or queue.loop is not get_running_loop():
            # A loop on another thread may have replaced a queue that still has requests.
            fresh = AsyncQueue(self._client, owner=self._identity)
            queued = (other for other in fresh.poller.busy_queues if other.owner is fresh.owner)
            queue = self._request_queue = next(queued, fresh)
        return queue

    def _retried(self, attempt: Callable[..., Awaitable[_T]], *args: Any) -> Awaitable[_T]:
        if self._retry is None:
            return attempt(*args)
        outcome: Awaitable[_T] = self._retry.call_with_retry(lambda: attempt(*args), lambda error: sleep(0))
        return outcome
