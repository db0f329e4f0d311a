"""The channels that one process has made, and their groups. They share one subscriber."""

from __future__ import annotations

import logging
import os
import secrets
from asyncio import Future, get_running_loop
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from time import time

from .._pubsub_base import log_gap
from ..asyncio import Redis
from ..asyncio._loop import AsyncioNotifier
from ..asyncio._timer import resolve

# What a message on the bus is. Its text is this letter, a deadline, a channel, a group and the content.
TO_GROUP, TO_CHANNEL, FROM_OWNER, TO_MEMBER, DISCARD, FLUSH = "gcomdf"
_MESSAGES_PER_TURN = 256
# A burst may fill a channel this far past its capacity, if it has been read within so many seconds.
_BURST_FACTOR, _READING_SECONDS = 1_000, 1.0


class Inbox:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # Each with its deadline.
        self.messages: deque[tuple[float, str]] = deque()
        # How many that this process has sent to it are still on their way.
        self.expected = 0
        self.waiters: list[Future[None]] = []
        self.read_at = 0.0
        self.has_overflowed = False

    def drop_expired(self, now: float) -> None:
        while self.messages and self.messages[0][0] < now:
            self.messages.popleft()


class _Reader(AsyncioNotifier):
    def __init__(self, inboxes: Inboxes) -> None:
        super().__init__()
        self._inboxes = inboxes
        self._will_go_on = False

    def notify(self) -> None:
        if not self._inboxes.read_some(self) and not self._will_go_on:
            self._will_go_on = True
            self.loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        self._will_go_on = False
        self.notify()


class Inboxes:
    def __init__(self, client: Redis, capacity_of: Callable[[str], int]) -> None:
        self.pid = os.getpid()
        self.id = f"nearcast{secrets.token_hex(12)}"
        self.pubsub = client.pubsub()
        self.is_subscribed = False
        # Each group's channels, with when their membership ends.
        self.groups: dict[str, dict[str, float]] = {}
        self._capacity_of = capacity_of
        self._inboxes: dict[str, Inbox] = {}
        self._reader: _Reader | None = None
        # `async_to_sync` runs loops on other threads.
        self.lock = RLock()

    def of(self, channel: str) -> Inbox:
        if (inbox := self._inboxes.get(channel)) is None:
            inbox = self._inboxes[channel] = Inbox(self._capacity_of(channel))
        return inbox

    def _reader_for_loop(self) -> _Reader:
        if (reader := self._reader) is None or reader.loop is not get_running_loop():
            reader = self._reader = _Reader(self)
        return reader

    def read_all(self) -> None:
        """Deliver what has come, by the memberships that hold now."""
        reader = self._reader_for_loop()
        for _ in range(self.pubsub.backlog().messages // _MESSAGES_PER_TURN + 1):
            reader.notify()

    async def catch_up(self) -> None:
        """Like `read_all`, with what a server has yet to send."""
        if self.is_subscribed:
            await self.pubsub.ping()
            self.read_all()

    async def receive(self, channel: str) -> str:
        while True:
            with self.lock:
                (inbox := self.of(channel)).drop_expired(now := time())
                if not inbox.messages:
                    (reader := self._reader_for_loop()).notify()
                    inbox.drop_expired(now)
                inbox.read_at = now
                if inbox.messages:
                    inbox.has_overflowed = False
                    return inbox.messages.popleft()[1]
                inbox.waiters.append(waiter := reader.loop.create_future())
            try:
                await waiter
            finally:
                with self.lock:
                    inbox.waiters.remove(waiter)
                    inbox.read_at = time()

    def read_some(self, reader: _Reader) -> bool:
        """Return whether all has been read, and so `reader` will be told of the next message."""
        source, now = self.pubsub._open(), time()
        with self.lock:
            for _ in range(_MESSAGES_PER_TURN):
                try:
                    if (event := source.take(reader.watch)) is None:
                        return True
                    if event["type"] == "message":
                        self._dispatch(event["data"], now, reader)
                    elif event["type"] == "gap":
                        self._note_gap(event["data"])
                    else:
                        # This is what lets the subscriber forget a group that it has left.
                        self.pubsub._route(event, True)
                except Exception:
                    logging.getLogger("nearcast").exception("the channel layer could not read a message")
                    reader.loop.call_later(_READING_SECONDS / 10, reader.notify)
                    return True
        return False

    def _dispatch(self, text: str, now: float, reader: _Reader) -> None:
        kind, deadline, channel, group, content = text.split(" ", 4)
        members, message = self.groups.get(group, {}), (int(deadline) / 1000, content)
        if kind == TO_GROUP:
            for member, ends in members.items():
                if ends > now:
                    self._deliver(member, message, now, reader)
        elif kind == DISCARD:
            # The next sweep removes it, and can unsubscribe.
            if channel in members:
                members[channel] = 0
        elif kind == FLUSH:
            if channel != self.id:
                self.clear()
        elif kind == FROM_OWNER:
            self.of(channel).expected = max(0, self.of(channel).expected - 1)
            self._deliver(channel, message, now, reader)
        elif kind == TO_CHANNEL or members.get(channel, 0) <= now:
            self._deliver(channel, message, now, reader)

    def _deliver(self, channel: str, message: tuple[float, str], now: float, reader: _Reader) -> None:
        inbox = self.of(channel)
        if len(inbox.messages) >= inbox.capacity:
            inbox.drop_expired(now)
            is_read = inbox.waiters or now - inbox.read_at < _READING_SECONDS
            if len(inbox.messages) >= inbox.capacity * (_BURST_FACTOR if is_read else 1):
                if not inbox.has_overflowed:
                    logging.getLogger("nearcast").warning(
                        "the channel %r is full, and loses messages", channel
                    )
                inbox.has_overflowed = True
                return
        inbox.messages.append(message)
        for waiter in inbox.waiters:
            if (loop := waiter.get_loop()) is reader.loop:
                resolve(waiter)
            else:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(resolve, waiter)

    def _note_gap(self, lost: int | None) -> None:
        log_gap(lost)
        for inbox in self._inboxes.values():
            inbox.expected = 0

    def clear(self) -> None:
        with self.lock:
            for inbox in self._inboxes.values():
                inbox.messages.clear()
            for members in self.groups.values():
                members.clear()

    def sweep(self) -> list[str]:
        """Forget what has expired, and list the groups that are left empty."""
        with self.lock:
            now = time()
            for channel, inbox in list(self._inboxes.items()):
                inbox.drop_expired(now)
                if not (inbox.messages or inbox.waiters or inbox.expected):
                    del self._inboxes[channel]
            for group, members in self.groups.items():
                self.groups[group] = {channel: ends for channel, ends in members.items() if ends > now}
            return [group for group, members in self.groups.items() if not members]
