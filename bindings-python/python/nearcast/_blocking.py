"""Waits for tasks: by blocking the thread, or under gevent or eventlet only the greenlet."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from ._native import Task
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


def finish(task: Task) -> Any:
    """Run any operation to its end, and return its result."""
    if (poller_class := hub_poller_class()) is None:
        return task.finish()
    notifier = None
    try:
        while True:
            notifier = poller_class.notifier_for_thread(notifier)
            is_done, outcome = task.advance(notifier.watch)
            if is_done:
                return outcome
            notifier.wait(outcome)
    finally:
        task.cancel()


def result(task: Task) -> Any:
    """The reply to the one request of a task."""
    return checked(finish(task)[0])
