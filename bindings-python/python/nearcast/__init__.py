"""Redis Pub/Sub as a library: processes publish and subscribe with no server.

import nearcast as redis

r = redis.Redis(decode_responses=True)
p = r.pubsub()
p.subscribe("prices")
r.publish("prices", "42")
for message in p.listen():
    print(message)
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._follow import Job
from ._listener import Listener, serve
from ._native import Loan
from ._native import __version__ as __version__
from ._types import Backlog, Subscription
from .client import Redis, StrictRedis
from .connection import (
    BlockingConnectionPool,
    Connection,
    ConnectionPool,
    SSLConnection,
    UnixDomainSocketConnection,
)

if TYPE_CHECKING:
    from . import asyncio as asyncio
    from . import backoff as backoff
    from . import channels as channels
    from . import exceptions as exceptions
    from . import lock as lock
    from . import redis_py as redis_py
    from . import retry as retry
    from . import socketio as socketio
    from .backoff import default_backoff as default_backoff
    from .exceptions import (
        AuthenticationError,
        BusyLoadingError,
        ConfigurationError,
        ConnectionError,
        DataError,
        NoResponderError,
        OutOfMemoryError,
        PubSubError,
        ReadOnlyError,
        RedisError,
        ResponderError,
        ResponseError,
        TimeoutError,
    )

__all__ = [
    "AuthenticationError",
    "Backlog",
    "BlockingConnectionPool",
    "BusyLoadingError",
    "ConfigurationError",
    "Connection",
    "ConnectionError",
    "ConnectionPool",
    "DataError",
    "Job",
    "Listener",
    "Loan",
    "NoResponderError",
    "OutOfMemoryError",
    "PubSubError",
    "ReadOnlyError",
    "Redis",
    "RedisError",
    "ResponderError",
    "ResponseError",
    "SSLConnection",
    "StrictRedis",
    "Subscription",
    "TimeoutError",
    "UnixDomainSocketConnection",
    "from_url",
    "serve",
]


def from_url(url: str, **options: Any) -> Redis:
    """Make a client for `url`, such as `memory://`, `local://name` or `redis://host:6379`."""
    return Redis.from_url(url, **options)


def _load(name: str) -> Any:
    """Load on first use what takes long to import: whatever imports asyncio or redis-py."""
    if name in ("asyncio", "backoff", "channels", "exceptions", "lock", "redis_py", "retry", "socketio"):
        return import_module(f"{__name__}.{name}")
    if name == "default_backoff":
        return _load("backoff").default_backoff
    if name == "RedisCluster" or name.startswith("Sentinel"):
        advice = "Use from_url(), which detects a cluster and takes a redis+sentinel:// address"
        raise AttributeError(f"nearcast has no {name}. {advice}.")
    if name.endswith("Error"):
        return getattr(_load("exceptions"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load
