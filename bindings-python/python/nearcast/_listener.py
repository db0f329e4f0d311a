"""Serves a bus to Redis clients."""

from __future__ import annotations

import atexit
from os import PathLike
from typing import TYPE_CHECKING

from . import _native
from ._base import BaseRedis
from .client import Redis

if TYPE_CHECKING:
    from typing_extensions import Self


class Listener:
    """Serves on a background thread until it is closed or the process exits. Get one from `serve`."""

    def __init__(self, running: _native.Listener) -> None:
        self._running = running
        self.address = running.address
        """Where clients connect, as a `redis://` or `unix://` URL with no password."""
        self.port = running.port
        """The TCP port, or `None` on a Unix socket."""
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nearcast.Listener {self.address}>"

    def close(self) -> None:
        """Stop listening, and close every connection."""
        atexit.unregister(self.close)
        self._running.close()


def serve(
    url: str | BaseRedis = "",
    *,
    bind: str = "127.0.0.1",
    port: int = 6379,
    unix_socket: str | PathLike[str] | None = None,
    unix_socket_mode: int = 0o600,
    password: str | None = None,
    max_clients: int | None = None,
    memory_limit: int | None = None,
) -> Listener:
    """Let any Redis client join the bus at `url`, or a client's bus. It returns once they can connect.

    Port 0 takes a free one, and `unix_socket` takes the place of a port. Any `bind` but loopback needs
    a `password`. `memory_limit` bounds the bytes that all connections hold together.
    `unix_socket_mode=0o660` lets the socket's group connect.
    """
    client = url if isinstance(url, BaseRedis) else Redis.from_url(url)
    config = {
        "bind": bind,
        "port": port,
        "unix_socket": unix_socket,
        "unix_socket_mode": unix_socket_mode,
        "password": password,
        "max_clients": max_clients,
        "memory_limit": memory_limit,
    }
    return Listener(_native.Listener(client._client, config))
