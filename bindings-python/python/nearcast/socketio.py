"""Client managers for python-socketio, with no server and no redis-py.

    sio = socketio.Server(client_manager=nearcast.socketio.Manager())

Their messages are those of its Redis managers, so the two kinds can share a server.
"""

from __future__ import annotations

import time
from asyncio import sleep
from collections.abc import AsyncIterator, Iterator
from typing import Any

import engineio.json  # type: ignore[import-untyped]
from socketio.async_pubsub_manager import AsyncPubSubManager
from socketio.pubsub_manager import PubSubManager

import nearcast
import nearcast.asyncio

from . import _blocking

__all__ = ["AsyncManager", "Manager"]

_RETRY_SECONDS = 1.0


class _Shared:
    """The bus is `url`, else `$NEARCAST_URL`, else `local://`. `redis_options` go to the client."""

    name = "nearcast"
    channel: str
    server: Any
    _client_class: Any
    _get_logger: Any

    def __init__(
        self,
        url: str | None = None,
        channel: str = "socketio",
        write_only: bool = False,
        logger: Any = None,
        json: Any = None,
        redis_options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(channel=channel, write_only=write_only, logger=logger)  # type: ignore[call-arg]
        # The base class of python-socketio 5.15 has no `json`, and uses Engine.IO's.
        self.json: Any = json or getattr(self, "json", engineio.json)
        self._client = self._client_class.from_url(url or "", **(redis_options or {}))
        self._pubsub = self._client.pubsub(ignore_subscribe_messages=True)

    def _log_failure(self, action: str, error: Exception) -> None:
        self._get_logger().error("Cannot %s %s: %s", action, self._client.address, error)


class Manager(_Shared, PubSubManager):  # type: ignore[misc]
    __doc__ = _Shared.__doc__
    _client_class = nearcast.Redis

    def initialize(self) -> None:
        mode = self.server.async_mode
        if mode.startswith(("gevent", "eventlet")) and _blocking.hub_poller_class() is None:
            raise RuntimeError(
                f"with {mode}, sockets must be monkey-patched, or a wait would stop every greenlet"
            )
        super().initialize()

    def _publish(self, data: Any) -> Any:
        # As with the Redis manager, a server's outage does not fail the handler that emits.
        try:
            return self._client.publish(self.channel, self.json.dumps(data))
        except (nearcast.ConnectionError, nearcast.TimeoutError) as error:
            return self._log_failure("publish to", error)

    def _listen(self) -> Iterator[bytes]:
        while True:
            try:
                self._pubsub.subscribe(self.channel)
                for message in self._pubsub.listen():
                    yield message["data"]
            except nearcast.RedisError as error:
                self._log_failure("receive from", error)
                time.sleep(_RETRY_SECONDS)


class AsyncManager(_Shared, AsyncPubSubManager):  # type: ignore[misc]
    __doc__ = _Shared.__doc__
    _client_class = nearcast.asyncio.Redis

    async def _publish(self, data: Any) -> Any:
        try:
            return await self._client.publish(self.channel, self.json.dumps(data))
        except (nearcast.ConnectionError, nearcast.TimeoutError) as error:
            return self._log_failure("publish to", error)

    async def _listen(self) -> AsyncIterator[bytes]:
        while True:
            try:
                await self._pubsub.subscribe(self.channel)
                async for message in self._pubsub.listen():
                    yield message["data"]
            except nearcast.RedisError as error:
                self._log_failure("receive from", error)
                await sleep(_RETRY_SECONDS)
