"""Waits on the hub of gevent or eventlet, so that other greenlets run."""

from __future__ import annotations

import os
from typing import Any, ClassVar
from weakref import WeakSet

from ._poller import LoopPoller, Notifier

# A hub rejects a very long timeout. A caller that wakes early waits again.
_LONGEST_WAIT = 86_400.0
_pollers: WeakSet[HubPoller] = WeakSet()


class HubPoller(LoopPoller):
    """Watches only while a greenlet waits, or `gevent.wait()` would never return.

    A subclass supplies one library's hub, semaphore and way to watch a descriptor.
    """

    get_hub: ClassVar[Any]
    semaphore: ClassVar[Any]

    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.hub = hub
        self.waiters: set[Any] = set()
        _pollers.add(self)

    @classmethod
    def notifier_for_thread(cls, known: HubNotifier | None) -> HubNotifier:
        """Return `known` if it belongs to this thread's hub, or else a new notifier."""
        hub = cls.get_hub()
        poller = getattr(hub, "_nearcast_poller", None)
        if poller is None:
            poller = hub._nearcast_poller = cls(hub)
        return known if known is not None and known.poller is poller else HubNotifier(poller)

    def start_watching(self) -> None:
        raise NotImplementedError

    def stop_watching(self) -> None:
        raise NotImplementedError

    def stop_watching_after_fork(self) -> None:
        """Stop watching in a forked child, without disturbing the parent."""
        self.stop_watching()


class HubNotifier(Notifier):
    poller: HubPoller

    def __init__(self, poller: HubPoller) -> None:
        super().__init__(poller)
        self._waiters: set[Any] = set()

    def notify(self) -> None:
        for waiter in self._waiters:
            waiter.release()

    def wait(self, timeout: float | None) -> None:
        poller, waiter = self.poller, self.poller.semaphore(0)
        if not poller.waiters:
            poller.start_watching()
        poller.waiters.add(waiter)
        self._waiters.add(waiter)
        try:
            waiter.acquire(timeout=None if timeout is None else min(max(0, timeout), _LONGEST_WAIT))
        finally:
            self._waiters.remove(waiter)
            poller.waiters.remove(waiter)
            if not poller.waiters:
                poller.stop_watching()


def _drop_inherited_pollers() -> None:
    """A forked child keeps its hub and greenlets, but not the pollers. Waiters wake and find a new one."""
    for poller in _pollers:
        poller.hub._nearcast_poller = None
        poller.stop_watching_after_fork()
        for waiter in poller.waiters:
            waiter.release()
    _pollers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_pollers)
