"""Tells the subscribers and queues on one event loop when to look again."""

from __future__ import annotations

from itertools import count
from weakref import WeakValueDictionary

from ._native import Poller


class Station:
    """An event loop's poller. The loop calls `turn` while its descriptor is readable."""

    def __init__(self) -> None:
        self.poller = Poller()
        self.tokens = count()
        self.signals: WeakValueDictionary[int, Signal] = WeakValueDictionary()

    def turn(self) -> None:
        due = self.poller.turn()
        for token in list(self.signals) if due is None else due:
            if (signal := self.signals.get(token)) is not None:
                signal.notify()


class Signal:
    """Is notified when the subscriber or queue that was given `watch` has news."""

    def __init__(self, station: Station) -> None:
        token = next(station.tokens)
        self.station = station
        self.watch = station.poller.watch(token)
        station.signals[token] = self

    def notify(self) -> None:
        raise NotImplementedError
