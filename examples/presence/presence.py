"""Presence: each worker keeps a key alive, and hears when another's key expires.

Start a few in separate terminals, then kill one:

    python presence.py ada
    python presence.py bo
"""

import argparse
import contextlib
import time

import nearcast

PREFIX = "presence:"
NEW = "__keyevent@0__:new"
EXPIRED = "__keyevent@0__:expired"


def work(name: str, lifetime: float) -> None:
    bus = nearcast.Redis(decode_responses=True)
    bus.config_set("notify-keyspace-events", "Exn")
    events = bus.pubsub(ignore_subscribe_messages=True)
    # Subscribing comes first, so that no one can arrive or leave unseen after the roll call.
    events.subscribe(NEW, EXPIRED)
    for key in bus.keys(PREFIX + "*"):
        report(key, "is here")

    while True:
        bus.set(PREFIX + name, "1", px=round(lifetime * 1000))
        refresh_at = time.monotonic() + lifetime / 4
        while (left := refresh_at - time.monotonic()) > 0:
            event = events.get_message(timeout=left)
            if event and event["data"].startswith(PREFIX):
                report(event["data"], "is here" if event["channel"] == NEW else "is gone")


def report(key: str, news: str) -> None:
    print(f"{key.removeprefix(PREFIX)!r} {news}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Joins the bus, and says who comes and goes.")
    parser.add_argument("name")
    parser.add_argument("--lifetime", type=float, default=2, help="seconds of silence that count as gone")
    arguments = parser.parse_args()
    with contextlib.suppress(KeyboardInterrupt):
        work(arguments.name, arguments.lifetime)
