"""The asyncio client, which mirrors `redis.asyncio`. It needs no thread, and works on uvloop too."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import nearcast

from .._types import Backlog, Subscription
from ._follow import Job
from .client import Redis, StrictRedis
from .connection import (
    BlockingConnectionPool,
    Connection,
    ConnectionPool,
    SSLConnection,
    UnixDomainSocketConnection,
)

if TYPE_CHECKING:
    from ..backoff import default_backoff as default_backoff
    from ..exceptions import *  # noqa: F403
    from . import lock as lock
    from . import retry as retry
else:

    def __getattr__(name: str) -> Any:
        return import_module(f"{__name__}.{name}") if name in ("lock", "retry") else nearcast._load(name)


__all__ = [
    "Backlog",
    "BlockingConnectionPool",
    "Connection",
    "ConnectionPool",
    "Job",
    "Redis",
    "SSLConnection",
    "StrictRedis",
    "Subscription",
    "UnixDomainSocketConnection",
    "from_url",
]


def from_url(url: str, **options: Any) -> Redis:
    """Make a client for `url`, such as `memory://`, `local://name` or `redis://host:6379`."""
    return Redis.from_url(url, **options)
