"""Processes that share the key store: how long a reader waits, and how fast durable writers are."""

import time
from contextlib import ExitStack
from itertools import cycle

from store_loads import FORK, VALUE, client_of, start, wait_until


def write(contender, counts, index):
    client = client_of(contender)
    for key in cycle([f"user:{index}:{number}" for number in range(1000)]):
        client.set(key, VALUE)
        counts[index] += 1


def beside_writers(contender, writers, measure):
    """Calls `measure` with the writers' counts, once all of them are at work."""
    counts = FORK.RawArray("q", writers)
    with ExitStack() as stack:
        for index in range(writers):
            start(stack, write, contender, counts, index)
        wait_until(lambda: all(counts))
        result = measure(counts)
    client_of(contender).flushdb()
    return result


def get_beside_writers(contender, seconds, writers):
    """The 99th percentile of a `GET` every two milliseconds."""

    def measure(_counts):
        client, delays, end = client_of(contender), [], time.perf_counter() + max(seconds, 2)
        client.get("other")
        while (began := time.perf_counter()) < end:
            client.get("other")
            delays.append(time.perf_counter() - began)
            time.sleep(0.002)
        return {"value": 1e6 * sorted(delays)[len(delays) * 99 // 100]}

    return beside_writers(contender, writers, measure)


def writes_from(contender, seconds, writers):
    """`SET`s a second, each awaited, from all writers together."""

    def measure(counts):
        before, began = sum(counts), time.perf_counter()
        time.sleep(seconds)
        return {"value": (sum(counts) - before) / (time.perf_counter() - began)}

    return beside_writers(contender, writers, measure)
