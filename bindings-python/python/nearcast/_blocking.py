"""Waits for replies: by blocking the thread, or under gevent or eventlet only the greenlet."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ._native import Follower, RequestQueue
from ._replies import checked

if TYPE_CHECKING:
    from ._hub import HubPoller
    from .retry import AbstractRetry

_T = TypeVar("_T")


def hub_poller_class() -> type[HubPoller] | None:
    """The poller class for gevent or eventlet, if one has patched sockets and so redis-py would yield."""
    if (monkey := sys.modules.get("gevent.monkey")) is not None and monkey.is_module_patched("socket"):
        from ._gevent import GeventPoller

        return GeventPoller
    if (patcher := sys.modules.get("eventlet.patcher")) is not None and patcher.is_monkey_patched("socket"):
        from ._eventlet import EventletPoller

        return EventletPoller
    return None


def retried(retry: AbstractRetry | None, attempt: Callable[..., _T], *args: Any) -> _T:
    if retry is None:
        return attempt(*args)
    outcome: _T = retry.call_with_retry(lambda: attempt(*args), lambda error: None)
    return outcome


def finish(work: RequestQueue | Follower) -> None:
    if (poller_class := hub_poller_class()) is None:
        work.finish()
        return
    notifier = None
    while not work.is_finished():
        notifier = poller_class.notifier_for_thread(notifier)
        pause = work.advance(notifier.watch)
        if not work.is_finished():
            notifier.wait(pause)


def replies(queue: RequestQueue) -> list[Any]:
    """Wait for every reply. A failure is there as its exception."""
    finish(queue)
    return queue.replies()


def result(queue: RequestQueue) -> Any:
    """Wait for the reply to the queue's one request."""
    return checked(replies(queue)[0])
