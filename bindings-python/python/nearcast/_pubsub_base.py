"""What the blocking and the asyncio `PubSub` share: the record of subscriptions, and what an event means."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import nearcast

from ._arguments import flattened
from ._missing import MissingFromPubSub
from ._native import Client, Reader, Requests, check_settings
from ._types import Backlog, Encodable, Event, GapHandler, Handler

if TYPE_CHECKING:
    from .retry import AbstractRetry

CHANNEL, PATTERN, SHARD = range(3)
_UNSUBSCRIBED = {"unsubscribe": CHANNEL, "punsubscribe": PATTERN, "sunsubscribe": SHARD}
_LABELS = ("Channel", "Pattern", "Shard Channel")

Handlers: TypeAlias = dict[bytes | str, Handler | None]


class SubscriptionLock:
    """Guards every `PubSub`'s subscriptions. It is never held in a wait, and is replaced after a fork."""

    lock = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(SubscriptionLock, "lock", RLock()))


def log_gap(lost: int | None) -> None:
    import logging

    logging.getLogger("nearcast").warning(
        "a subscriber lost %s message(s); pass on_gap to pubsub() or follow() to handle this",
        "an unknown number of" if lost is None else lost,
    )


class BasePubSub(MissingFromPubSub):
    PUBLISH_MESSAGE_TYPES = ("message", "pmessage", "smessage")
    UNSUBSCRIBE_MESSAGE_TYPES = tuple(_UNSUBSCRIBED)

    def __init__(
        self,
        client: Client,
        shard_hint: str | None = None,
        ignore_subscribe_messages: bool = False,
        on_gap: GapHandler | None = None,
        retry: AbstractRetry | None = None,
        keep_latest: int | None = None,
        copy: bool = True,
    ) -> None:
        self._copies = bool(copy)
        if keep_latest is not None:
            check_settings({"keep_latest": keep_latest})
        self._keep_latest = keep_latest
        self._retry = retry
        self._client = client
        self._reader: Reader | None = None
        self._on_gap = on_gap or log_gap
        self.shard_hint = shard_hint
        self.ignore_subscribe_messages = ignore_subscribe_messages
        # Incremented whenever blocked reads have to return.
        self._interruptions = 0
        self._clear_subscriptions()

    def _clear_subscriptions(self) -> None:
        self.channels: Handlers = {}
        """Each channel, with its handler or `None`."""
        self.patterns: Handlers = {}
        """Each pattern, with its handler or `None`."""
        self.shard_channels: Handlers = {}
        """Each shard channel, with its handler or `None`."""
        self._is_subscribed = False
        # Names whose unsubscribe confirmation has not been read yet.
        self._unsubscribing: tuple[set[bytes | str], ...] = (set(), set(), set())
        # Litestar reads them under redis-py's names.
        (
            self.pending_unsubscribe_channels,
            self.pending_unsubscribe_patterns,
            self.pending_unsubscribe_shard_channels,
        ) = self._unsubscribing

    def _handlers_of(self, scope: int) -> Handlers:
        return (self.channels, self.patterns, self.shard_channels)[scope]

    @property
    def subscribed(self) -> bool:
        """Whether there is a subscription. It turns false when the last confirmation is read."""
        return self._is_subscribed

    def backlog(self) -> Backlog:
        """Count the messages that have been published to this subscriber and not yet read."""
        reader = self._reader
        return Backlog(0, 0) if reader is None else Backlog(*reader.backlog())

    def _open(self) -> Reader:
        with SubscriptionLock.lock:
            if self._reader is None:
                self._reader = Reader(self._client, self._keep_latest, self._copies)
            return self._reader

    def _close(self) -> None:
        with SubscriptionLock.lock:
            reader, self._reader = self._reader, None
            self._clear_subscriptions()
            self._interrupt()
            if reader is not None:
                reader.end()

    def _interrupt(self) -> None:
        with SubscriptionLock.lock:
            self._interruptions += 1
            if self._reader is not None:
                self._reader.interrupt()

    def _start(self, requests: Requests) -> Any:
        """Start a request, and return what to wait on for its reply."""
        raise NotImplementedError

    @contextmanager
    def _subscribing(self, scope: int, args: list[Any], handlers: dict[str, Handler]) -> Iterator[Any]:
        """Record and start a subscription, and give what to wait on. A `RedisError` undoes the record."""
        # Checking for the attribute also accepts redis-py's `Subscription`.
        asked = [(arg.name, arg.handler) if hasattr(arg, "handler") else (arg, None) for arg in args]
        wanted = {self._client._normalize(name): handler for name, handler in (*asked, *handlers.items())}
        undo = None
        try:
            with SubscriptionLock.lock:
                reader = self._open()
                undo = self._record(reader, scope, wanted)
                started = self._start(Requests.change(reader, scope, True, wanted))
            yield started
        except Exception as error:
            # After any other exception, such as one from a signal handler, the subscription goes ahead.
            if undo is not None and isinstance(error, nearcast.RedisError):
                undo()
            raise

    def _record(self, reader: Reader, scope: int, wanted: Handlers) -> Callable[[], None]:
        """Note the subscriptions, and return a call that undoes it."""
        current, unsubscribing = self._handlers_of(scope), self._unsubscribing[scope]
        replaced = {name: current[name] for name in wanted if name in current}
        resubscribed = unsubscribing.intersection(wanted)
        if any(handler is not None for handler in wanted.values()):
            reader.expect_handlers()
        current.update(wanted)
        unsubscribing -= resubscribed
        self._update_subscribed()

        def undo() -> None:
            with SubscriptionLock.lock:
                for name in wanted.keys() - replaced.keys():
                    current.pop(name, None)
                current.update(replaced)
                unsubscribing.update(resubscribed)
                self._update_subscribed()

        return undo

    def _start_unsubscribing(self, scope: int, args: tuple[Any, ...]) -> Any:
        names = [self._client._normalize(name) for name in flattened(args)]
        with SubscriptionLock.lock:
            reader = self._open()
            self._unsubscribing[scope].update(names or self._handlers_of(scope))
            return self._start(Requests.change(reader, scope, False, names))

    def _start_ping(self, message: Encodable | None) -> Any:
        return self._start(Requests.ping(self._open(), b"" if message is None else message))

    def _update_subscribed(self) -> None:
        self._is_subscribed = bool(self.channels or self.patterns or self.shard_channels)
        if not self._is_subscribed:
            self._interrupt()

    def _route(self, event: Event, hide_confirmations: bool) -> tuple[Any, Event | None]:
        """Return `(handler, argument)` for an event that has one, or else `(None, what the user gets)`."""
        kind = event["type"]
        if kind == "message":
            return self.channels.get(event["channel"]), event
        if kind == "pmessage":
            return self.patterns.get(event["pattern"]), event
        if kind == "smessage":
            return self.shard_channels.get(event["channel"]), event
        if kind == "pong":
            return None, event
        if kind == "gap":
            return self._on_gap, event["data"]
        if (scope := _UNSUBSCRIBED.get(kind)) is not None:
            with SubscriptionLock.lock:
                if (name := event["channel"]) in self._unsubscribing[scope]:
                    self._unsubscribing[scope].remove(name)
                    self._handlers_of(scope).pop(name, None)
                    self._update_subscribed()
        return None, (None if hide_confirmations or self.ignore_subscribe_messages else event)

    def _require_handlers(self) -> None:
        for scope, label in enumerate(_LABELS):
            for name, handler in self._handlers_of(scope).copy().items():
                if handler is None:
                    raise nearcast.PubSubError(f"{label}: '{name!s}' has no handler registered")
