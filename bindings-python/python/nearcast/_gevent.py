"""Waits on gevent's hub, so that other greenlets run. Imported only once gevent has patched sockets."""

from __future__ import annotations

import os
from typing import Any
from weakref import WeakSet

from gevent import get_hub
from gevent.event import Event

from ._station import Signal, Station

_READABLE = 1
_stations: WeakSet[HubStation] = WeakSet()


class HubStation(Station):
    """Watches only while a greenlet waits, or `gevent.wait()` would never return."""

    def __init__(self, hub: Any) -> None:
        super().__init__()
        self.hub = hub
        self.watcher = hub.loop.io(self.poller.fileno(), _READABLE)
        self.waiters: set[Event] = set()
        _stations.add(self)

    def wait(self, event: Event, timeout: float | None) -> None:
        if not self.waiters:
            self.watcher.start(self.turn)
        self.waiters.add(event)
        try:
            event.wait(timeout)
        finally:
            self.waiters.remove(event)
            if not self.waiters:
                self.watcher.stop()


class HubSignal(Signal):
    station: HubStation

    def __init__(self, station: HubStation) -> None:
        super().__init__(station)
        self._waiters: set[Event] = set()

    def notify(self) -> None:
        for event in self._waiters:
            event.set()

    def wait(self, timeout: float | None) -> None:
        event = Event()
        self._waiters.add(event)
        try:
            self.station.wait(event, timeout)
        finally:
            self._waiters.remove(event)


def signal_here(known: HubSignal | None) -> HubSignal:
    """`known` if it belongs to this thread's hub, or else a new signal."""
    hub = get_hub()
    station = getattr(hub, "_nearcast_station", None)
    if station is None:
        station = hub._nearcast_station = HubStation(hub)
    return known if known is not None and known.station is station else HubSignal(station)


def _leave_inherited_stations() -> None:
    """A forked child keeps its hub and greenlets, but not the pollers. Waiters wake and find a new one."""
    for station in _stations:
        station.hub._nearcast_station = None
        station.watcher.stop()
        for event in station.waiters:
            event.set()
    _stations.clear()


os.register_at_fork(after_in_child=_leave_inherited_stations)
