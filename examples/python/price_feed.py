"""Keeps the latest prices on a background thread, while the main thread does other work."""

import threading
from typing import Any

import nearcast as redis

latest: dict[str, float] = {}
market_closed = threading.Event()


def on_price(message: dict[str, Any]) -> None:
    symbol, price = message["data"].split()
    latest[symbol] = float(price)


r = redis.Redis(decode_responses=True)
pubsub = r.pubsub()
pubsub.subscribe(prices=on_price, closing_bell=lambda message: market_closed.set())
thread = pubsub.run_in_thread()

# Any process could publish these.
for tick in ("GOLD 2650.5", "OIL 71.2", "GOLD 2651.0"):
    r.publish("prices", tick)
r.publish("closing_bell", "")

market_closed.wait()
thread.stop()
print(latest)
