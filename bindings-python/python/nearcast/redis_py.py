"""Connection classes that put the real redis-py, and frameworks built on it, on a bus with no server.

    redis.from_url("redis://", connection_class=nearcast.redis_py.Connection)

The host and port are not used: the bus is `$NEARCAST_URL`, else `local://`, or the one given to `at`.
"""

from __future__ import annotations

import _socket
import asyncio
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

import redis
import redis.asyncio

from . import _blocking
from ._native import open_session
from ._shortcut import Command, Shortcut, Unpacked
from .asyncio._loop import finish
from .client import Redis

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["AsyncConnection", "Connection"]


class _BusConnection:
    _bus: ClassVar[Redis | None] = None
    _shortcut = Shortcut()
    db: Any
    encoder: Any

    @classmethod
    def at(cls, url: str, **options: Any) -> type[Self]:
        """A connection class for the bus at `url`. The options are those of `nearcast.from_url`."""
        return type(
            cls.__name__, (cls,), {"_bus": Redis.from_url(url, **options), "__module__": cls.__module__}
        )

    def _open_session(self) -> socket.socket:
        return socket.socket(fileno=open_session(self._bus or Redis()))

    def _host_error(self) -> str:
        return (self._bus or Redis()).address

    def pack_commands(self, commands: Iterable[Any]) -> Any:
        return Unpacked(list(commands), super().pack_commands)  # type: ignore[misc]

    def _begin_session(self) -> socket.socket:
        self._shortcut = Shortcut(self._bus or Redis(), self.encoder, int(self.db or 0))
        return self._open_session()


class Connection(_BusConnection, redis.Connection):
    """A `connection_class` for `redis.Redis`."""

    def _connect(self) -> socket.socket:
        session = self._begin_session()
        session.settimeout(self.socket_timeout)
        return session

    def connect(self) -> None:
        # A pool calls this before each command.
        if self._sock is None:
            super().connect()  # type: ignore[no-untyped-call]

    def send_command(self, *args: Any, **options: Any) -> None:
        if not self._shortcut.takes(args[0]):
            self._send([args], self.pack_command(*args), options.get("check_health", True))  # type: ignore[no-untyped-call]
            return
        try:
            self._shortcut.replies.append(self._shortcut.client._run(args))
        except redis.ResponseError as refusal:
            self._shortcut.replies.append(refusal.with_traceback(None))

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        commands = command.commands if isinstance(command, Unpacked) else None
        task = self._shortcut.start(commands) if commands else None
        if not (commands and task and self._shortcut.finish(commands, _blocking.finish(task))):
            self._send(commands, list(command) if commands else command, check_health)

    def _send(self, commands: list[Command] | None, packed: Any, check_health: bool) -> None:
        super().send_packed_command(packed, check_health)  # type: ignore[no-untyped-call]
        self._shortcut.note_sent(commands)

    def can_read(self, timeout: float = 0) -> bool:
        if self._shortcut.replies or (self._shortcut.is_open and not timeout):
            return bool(self._shortcut.replies)
        return super().can_read(timeout)

    def read_response(self, disable_decoding: bool = False, **options: Any) -> Any:
        if (shortcut := self._shortcut).replies:
            return shortcut.next_reply(self.encoder, disable_decoding)
        try:
            reply = super().read_response(disable_decoding, **options)
        except BaseException as failure:
            shortcut.note_read(failure)
            raise
        shortcut.note_read()
        return reply

    def disconnect(self, *args: Any, **options: Any) -> None:
        """Also waits for the session to end, so that the program can then close any descriptor."""
        self._shortcut = _BusConnection._shortcut
        if self._sock is not None and self.pid == os.getpid():
            with suppress(OSError):
                _end_session(self._sock.fileno())
        super().disconnect(*args, **options)  # type: ignore[no-untyped-call]


def _end_session(descriptor: int) -> None:
    # Another greenlet may be reading the socket, so use the class that gevent and eventlet do not patch.
    session = _socket.socket(fileno=descriptor)
    try:
        session.settimeout(1)
        session.shutdown(socket.SHUT_WR)
        while session.recv(1 << 16):
            pass
    finally:
        session.detach()


class AsyncConnection(_BusConnection, redis.asyncio.Connection):
    """A `connection_class` for `redis.asyncio.Redis`."""

    async def _connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(sock=self._begin_session())

    async def send_command(self, *args: Any, **options: Any) -> None:
        if not await self._take_shortcut([args]):
            await self._send([args], self.pack_command(*args), options.get("check_health", True))

    async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        commands = command.commands if isinstance(command, Unpacked) else None
        if not (commands and await self._take_shortcut(commands)):
            await self._send(commands, list(command) if commands else command, check_health)

    async def _take_shortcut(self, commands: list[Command]) -> bool:
        if (task := (shortcut := self._shortcut).start(commands)) is None:
            return False
        try:
            # As with a socket, other tasks get a turn.
            await asyncio.sleep(0)
            return shortcut.finish(commands, await finish(task))
        except BaseException:
            await self.disconnect(nowait=True)
            raise

    async def _send(self, commands: list[Command] | None, packed: Any, check_health: bool) -> None:
        await super().send_packed_command(packed, check_health)
        self._shortcut.note_sent(commands)

    async def can_read(self) -> bool:
        return bool(self._shortcut.replies) or await super().can_read()

    async def read_response(self, disable_decoding: bool = False, *args: Any, **options: Any) -> Any:
        if (shortcut := self._shortcut).replies:
            return shortcut.next_reply(self.encoder, disable_decoding)
        try:
            reply = await super().read_response(disable_decoding, *args, **options)
        except BaseException as failure:
            shortcut.note_read(failure)
            raise
        shortcut.note_read()
        return reply

    async def disconnect(self, *args: Any, **options: Any) -> None:
        self._shortcut = _BusConnection._shortcut
        await super().disconnect(*args, **options)
