"""Waits for replies: by blocking the thread, or under gevent only the greenlet."""

from __future__ import annotations

import sys
from typing import Any

from ._native import Client, Queue, Request
from ._replies import checked


def has_greenlets() -> bool:
    """Whether a socket would give way to other greenlets, as redis-py's would."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and monkey.is_module_patched("socket")


def queued(client: Client, request: Request) -> Queue:
    queue = Queue(client)
    queue.push(request)
    return queue


def replies(queue: Queue) -> list[Any]:
    """Wait for every reply. A failure is there as its exception."""
    if has_greenlets():
        _finish_on_hub(queue)
    else:
        queue.finish()
    return queue.replies()


def result(queue: Queue) -> Any:
    """Wait for the reply to the queue's one request."""
    return checked(replies(queue)[0])


def _finish_on_hub(queue: Queue) -> None:
    from ._gevent import signal_here

    signal = None
    while not queue.is_finished():
        signal = signal_here(signal)
        pause = queue.advance(signal.watch)
        if not queue.is_finished():
            signal.wait(pause)
