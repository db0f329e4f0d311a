"""The asyncio client, which mirrors `redis.asyncio`. It needs no thread, and works on uvloop too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import nearcast

from .._types import Backlog, Subscription
from .client import ConnectionPool, Redis, StrictRedis

if TYPE_CHECKING:
    from ..exceptions import *  # noqa: F403
else:
    __getattr__ = nearcast._load

__all__ = ["Backlog", "ConnectionPool", "Redis", "StrictRedis", "Subscription", "from_url"]


def from_url(url: str, **options: Any) -> Redis:
    """Make a client for `url`, such as `memory://`, `local://name` or `redis://host:6379`."""
    return Redis.from_url(url, **options)
