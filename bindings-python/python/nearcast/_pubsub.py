"""The blocking subscriber, and the thread that runs its handlers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from . import _blocking
from ._arguments import flattened
from ._native import Reader, Requests, Task, monotonic
from ._pubsub_base import CHANNEL, PATTERN, SHARD, BasePubSub, SubscriptionLock
from ._types import Encodable, Event, Handler, Names, Subscriptions

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._hub import HubNotifier

ExceptionHandler = Callable[[BaseException, "PubSub", "PubSubWorkerThread"], Any]


class PubSub(BasePubSub):
    """A subscriber: one ordered stream of messages and confirmations. Get one from `Redis.pubsub`.

    Each item is a dict of `type`, `pattern`, `channel` and `data`. Threads may share it, and each
    item goes to one of them. It unsubscribes when it is closed or collected.
    """

    _read_notifier: HubNotifier | None = None
    # Locks on which threads sleep until there is a subscription.
    _sleepers: tuple[threading.Lock, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.subscribed_event = threading.Event()
        """Is set while there is a subscription, so that another thread can wait for one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reset()

    def reset(self) -> None:
        """End all subscriptions and blocked reads, and drop what is unread. It can be used again."""
        self._close()

    def close(self) -> None:
        """The same as `reset`."""
        self.reset()

    def subscribe(self, /, *args: Subscriptions, **handlers: Handler) -> None:
        """Subscribe to channels. Once it returns, every later publish reaches this subscriber.

        A keyword names a channel whose messages go to that handler during a read, and are not returned.
        """
        self._subscribe(CHANNEL, args, handlers)

    def psubscribe(self, /, *args: Subscriptions, **handlers: Handler) -> None:
        """Like `subscribe`, for glob patterns such as `orders:*`."""
        self._subscribe(PATTERN, args, handlers)

    def ssubscribe(self, /, *args: Subscriptions, target_node: Any = None, **handlers: Handler) -> None:
        """Like `subscribe`, for shard channels."""
        self._subscribe(SHARD, args, handlers)

    def unsubscribe(self, *args: Names) -> None:
        """Unsubscribe from these channels, or from all."""
        _blocking.result(self._start_unsubscribing(CHANNEL, args))

    def punsubscribe(self, *args: Names) -> None:
        """Unsubscribe from these patterns, or from all."""
        _blocking.result(self._start_unsubscribing(PATTERN, args))

    def sunsubscribe(self, *args: Names, target_node: Any = None) -> None:
        """Unsubscribe from these shard channels, or from all."""
        _blocking.result(self._start_unsubscribing(SHARD, args))

    def ping(self, message: Encodable | None = None) -> None:
        """Have a `pong` with `message` put in the stream, behind all that has been published."""
        _blocking.retried(self._retry, lambda: _blocking.result(self._start_ping(message)))

    def listen(self) -> Generator[Event, None, None]:
        """Yield each item as it comes, until the last subscription has ended."""
        reader = self._reader
        while True:
            interruptions = self._interruptions
            if reader is None or reader is not self._reader or not self._is_subscribed:
                return
            event = yield from reader
            if event is None:
                event = self._wait(reader, interruptions, None)
            event = self._run_handlers(reader, event, interruptions)
            if event is not None and (message := self._deliver(event, False)) is not None:
                yield message

    def get_message(
        self, ignore_subscribe_messages: bool = False, timeout: float | None = 0.0
    ) -> Event | None:
        """Return the next item, or `None` after `timeout` seconds. A timeout of `None` waits for ever.

        It also returns `None`, at once, for a hidden confirmation or a message that had a handler.
        """
        interruptions = self._interruptions
        reader = self._reader
        taken = reader.take_or_wrap() if reader is not None and self._is_subscribed else None
        if type(taken) is dict:
            return taken
        if isinstance(taken, tuple):
            event: Event | None = taken[0]
        else:
            event = None if timeout == 0 else self._receive(interruptions, timeout)
        if event is None:
            return None
        message = self._deliver(event, ignore_subscribe_messages)
        if message is None and event["type"] == "gap":
            return self.get_message(ignore_subscribe_messages)
        return message

    get_sharded_message = get_message

    def run_in_thread(
        self,
        sleep_time: float = 0.0,
        daemon: bool = False,
        exception_handler: ExceptionHandler | None = None,
        pubsub: PubSub | None = None,
        sharded_pubsub: bool = False,
    ) -> PubSubWorkerThread:
        """Start a thread that calls the handlers until its `stop`. Each subscription must have one.

        It sleeps until a message comes, whatever `sleep_time` is. An exception ends it, unless
        `exception_handler(error, pubsub, thread)` is there to take it.
        """
        self._require_handlers()
        thread = PubSubWorkerThread(pubsub or self, sleep_time, daemon, exception_handler)
        thread.start()
        return thread

    def _start(self, requests: Requests) -> Task:
        return requests.task(started=True)

    def _subscribe(self, scope: int, args: tuple[Any, ...], handlers: dict[str, Handler]) -> None:
        try:
            _blocking.retried(self._retry, self._subscribe_once, scope, flattened(args), handlers)
        finally:
            self._update_subscribed_event()

    def _subscribe_once(self, scope: int, args: list[Any], handlers: dict[str, Handler]) -> None:
        with self._subscribing(scope, args, handlers) as task:
            self._wake_sleepers()
            _blocking.result(task)

    def _update_subscribed_event(self) -> None:
        # Setting an event may switch greenlets, so this rechecks instead of taking a lock.
        event = self.subscribed_event
        while event.is_set() != self._is_subscribed:
            (event.set if self._is_subscribed else event.clear)()

    def _run_handlers(self, reader: Reader, event: Event | None, interruptions: int) -> Event | None:
        """Hand a run of messages to their handlers, faster than `_deliver`. Return the event that ends it."""
        while event is not None:
            if (kind := event["type"]) == "message":
                handler = self.channels.get(event["channel"])
            else:
                handler = self._route(event, False)[0] if kind in self.PUBLISH_MESSAGE_TYPES else None
            if handler is None:
                break
            handler(event)
            event = reader.take() if self._interruptions == interruptions else None
        return event

    def _deliver(self, event: Event, hide_confirmations: bool) -> Event | None:
        handler, message = self._route(event, hide_confirmations)
        if handler is None:
            return message
        handler(message)
        return None

    def _receive(self, interruptions: int, timeout: float | None) -> Event | None:
        """Wait for an event, unless there has been an interruption since that count was read."""
        deadline = None if timeout is None else monotonic() + timeout
        while self._interruptions == interruptions:
            reader = self._reader
            if reader is None or not self._is_subscribed:
                self._sleep_until_subscribed(interruptions, timeout)
            elif (event := self._wait(reader, interruptions, timeout) or reader.take()) is not None:
                return event
            if deadline is not None and not (timeout := deadline - monotonic()) > 0:
                break
        return None

    def _wait(self, reader: Reader, interruptions: int, timeout: float | None) -> Event | None:
        """Wait until there may be an event. Return it if checking for one consumed it."""
        # The count is checked after the wait is registered, so that no interruption is missed.
        if (poller_class := _blocking.hub_poller_class()) is not None:
            notifier = self._read_notifier = poller_class.notifier_for_thread(self._read_notifier)
            if (event := reader.take(notifier.watch)) is not None:
                return event
            if self._interruptions == interruptions:
                notifier.wait(timeout)
        elif (idle := reader.idle()) is not None and self._interruptions == interruptions:
            idle.wait(timeout)
        return None

    def _sleep_until_subscribed(self, interruptions: int, timeout: float | None) -> None:
        sleeper = threading.Lock()
        sleeper.acquire()
        with SubscriptionLock.lock:
            if self._is_subscribed or self._interruptions != interruptions:
                return
            self._sleepers += (sleeper,)
        try:
            sleeper.acquire(timeout=-1 if timeout is None else min(max(timeout, 0), threading.TIMEOUT_MAX))
        finally:
            with SubscriptionLock.lock:
                self._sleepers = tuple(other for other in self._sleepers if other is not sleeper)

    def _wake_sleepers(self) -> None:
        with SubscriptionLock.lock:
            sleepers, self._sleepers = self._sleepers, ()
        for sleeper in sleepers:
            sleeper.release()

    def _interrupt(self) -> None:
        super()._interrupt()
        if not self._is_subscribed:
            self._update_subscribed_event()
        self._wake_sleepers()


class PubSubWorkerThread(threading.Thread):
    """Calls a subscriber's handlers, and closes it when stopped. Get one from `PubSub.run_in_thread`."""

    def __init__(
        self,
        pubsub: PubSub,
        sleep_time: float = 0.0,
        daemon: bool = False,
        exception_handler: ExceptionHandler | None = None,
    ) -> None:
        super().__init__(daemon=daemon)
        self.pubsub = pubsub
        self.sleep_time = sleep_time
        self.exception_handler = exception_handler
        self._is_stopping = False

    def run(self) -> None:
        pubsub = self.pubsub
        while True:
            interruptions, reader = pubsub._interruptions, pubsub._reader
            if self._is_stopping:
                break
            try:
                event = (reader and reader.take()) or pubsub._receive(interruptions, None)
                if reader is not None:
                    event = pubsub._run_handlers(reader, event, interruptions)
                if event is not None:
                    pubsub._deliver(event, True)
            except BaseException as error:
                if self.exception_handler is None:
                    raise
                self.exception_handler(error, pubsub, self)
        pubsub.close()

    def stop(self, timeout: float | None = None) -> None:
        """Have the thread end after the handler that it is in, and wait up to `timeout` seconds for that."""
        self._is_stopping = True
        self.pubsub._interrupt()
        if threading.current_thread() is not self and self.is_alive():
            self.join(timeout)
