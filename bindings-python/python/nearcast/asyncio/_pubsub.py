"""The asyncio subscriber."""

from __future__ import annotations

from asyncio import CancelledError, Future, get_running_loop, sleep
from collections.abc import AsyncGenerator, Callable
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from .._arguments import flattened
from .._native import Reader, Requests, is_time_slice_over, monotonic
from .._pubsub_base import CHANNEL, PATTERN, SHARD, BasePubSub
from .._replies import checked
from .._types import Encodable, Event, Handler, Names, Subscriptions
from ._loop import ReadNotifier, RequestSender

if TYPE_CHECKING:
    from typing_extensions import Self


class PubSub(RequestSender, BasePubSub):
    """A subscriber: one ordered stream of messages and confirmations. Get one from `Redis.pubsub`.

    Each item is a dict of `type`, `pattern`, `channel` and `data`. A cancelled read loses nothing.
    It unsubscribes when it is closed or collected.
    """

    _read_notifier: ReadNotifier | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._identity = object()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def connect(self) -> None:
        """Get ready, so that `get_message` can wait before there is a subscription."""
        self._open()

    async def aclose(self) -> None:
        """End all subscriptions and waiting reads, and drop what is unread. It can be used again."""
        self._request_queue = None
        self._close()

    close = reset = aclose

    async def subscribe(self, /, *args: Subscriptions, **handlers: Handler) -> None:
        """Subscribe to channels. Once it returns, every later publish reaches this subscriber.

        A keyword names a channel whose messages go to that handler during a read, and are not
        returned. A handler may be a coroutine function.
        """
        await self._subscribe(CHANNEL, args, handlers)

    async def psubscribe(self, /, *args: Subscriptions, **handlers: Handler) -> None:
        """Like `subscribe`, for glob patterns such as `orders:*`."""
        await self._subscribe(PATTERN, args, handlers)

    async def ssubscribe(self, /, *args: Subscriptions, target_node: Any = None, **handlers: Handler) -> None:
        """Like `subscribe`, for shard channels."""
        await self._subscribe(SHARD, args, handlers)

    async def unsubscribe(self, *args: Names) -> None:
        """Unsubscribe from these channels, or from all."""
        checked((await self._start_unsubscribing(CHANNEL, args))[0])

    async def punsubscribe(self, *args: Names) -> None:
        """Unsubscribe from these patterns, or from all."""
        checked((await self._start_unsubscribing(PATTERN, args))[0])

    async def sunsubscribe(self, *args: Names, target_node: Any = None) -> None:
        """Unsubscribe from these shard channels, or from all."""
        checked((await self._start_unsubscribing(SHARD, args))[0])

    async def ping(self, message: Encodable | None = None) -> None:
        """Have a `pong` with `message` put in the stream, behind all that has been published."""
        await self._retried(self._ping_once, message)

    async def listen(self) -> AsyncGenerator[Event, None]:
        """Yield each item as it comes, until the last subscription has ended."""
        reader = self._reader
        while reader is not None and reader is self._reader and self._is_subscribed:
            if is_time_slice_over():
                await sleep(0)
            elif (event := reader.take() or await self._receive(reader, None)) is not None:
                handler, message = self._route(event, False)
                if handler is not None:
                    await _call(handler, message)
                elif message is not None:
                    yield message

    async def get_message(
        self, ignore_subscribe_messages: bool = False, timeout: float | None = 0.0
    ) -> Event | None:
        """Return the next item, or `None` after `timeout` seconds. A timeout of `None` waits for ever.

        It also returns `None`, at once, for a hidden confirmation or a message that had a handler.
        """
        if (reader := self._reader) is None:
            raise RuntimeError(
                "pubsub connection not set: did you forget to call subscribe() or psubscribe()?"
            )
        # Yield before taking the event, so that a cancellation here loses nothing.
        if is_time_slice_over():
            await sleep(0)
        if (event := reader.take() or await self._receive(reader, timeout)) is None:
            return None
        handler, message = self._route(event, ignore_subscribe_messages)
        if handler is None:
            return message
        is_gap = message is not event
        await _call(handler, message)
        return (
            await self.get_message(ignore_subscribe_messages) if is_gap and reader is self._reader else None
        )

    get_sharded_message = get_message

    async def run(
        self,
        *,
        exception_handler: Callable[[BaseException, PubSub], Any] | None = None,
        poll_timeout: float = 1.0,
        pubsub: PubSub | None = None,
    ) -> None:
        """Call the handlers until cancelled or closed. Each subscription must have one.

        It sleeps until a message comes, whatever `poll_timeout` is. An exception ends it, unless
        `exception_handler(error, pubsub)` is there to take it.
        """
        self._require_handlers()
        source = pubsub or self
        reader = source._open()
        while reader is source._reader:
            try:
                await source.get_message(ignore_subscribe_messages=True, timeout=None)
            except (CancelledError, GeneratorExit):
                raise
            except BaseException as error:
                if exception_handler is None:
                    raise
                await _call(exception_handler, error, self)

    def _start(self, requests: Requests) -> Future[list[Any]]:
        queue = self._queue_for_loop()
        queue.requests.submit(requests)
        return queue.expect_replies()

    async def _subscribe(self, scope: int, args: tuple[Any, ...], handlers: dict[str, Handler]) -> None:
        await self._retried(self._subscribe_once, scope, flattened(args), handlers)

    async def _ping_once(self, message: Encodable | None) -> None:
        checked((await self._start_ping(message))[0])

    async def _subscribe_once(self, scope: int, args: list[Any], handlers: dict[str, Handler]) -> None:
        with self._subscribing(scope, args, handlers) as reply:
            checked((await reply)[0])

    async def _receive(self, reader: Reader, timeout: float | None) -> Event | None:
        """Suspend at least once, even with no time to wait, so that a polling loop lets others run."""
        if timeout is not None and not timeout > 0:
            await sleep(0)
            return reader.take()
        notifier, interruptions = self._read_notifier, self._interruptions
        if notifier is None or notifier.loop is not get_running_loop():
            notifier = self._read_notifier = ReadNotifier()
        deadline = None if timeout is None else monotonic() + timeout
        while (event := reader.take(notifier.watch)) is None:
            if reader is not self._reader or self._interruptions != interruptions:
                break
            if deadline is not None and (timeout := deadline - monotonic()) <= 0:
                break
            # A test may advance the loop's clock, so the timer ends the wait even before the deadline.
            if not await notifier.wait(timeout):
                return reader.take()
        return event


async def _call(handler: Callable[..., Any], *arguments: Any) -> None:
    outcome = handler(*arguments)
    if outcome is not None and isawaitable(outcome):
        await outcome
