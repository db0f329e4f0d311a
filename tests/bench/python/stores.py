"""Keys and streams in one process: stores.py LIBRARY WORK ADDRESS SECONDS. Prints the rate."""

import random
import sys
import time
from itertools import count, cycle, islice

from links import connect

library, work, address, seconds = sys.argv[1], sys.argv[2], sys.argv[3], float(sys.argv[4])
client = connect(library.removesuffix("-py"), address)
BLOCK = 100
VALUE = b"x" * 64
FIELDS = {"kind": "order", "body": VALUE}
COUNT_A_CALL = """
local calls = redis.call('INCR', KEYS[1])
if calls == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return calls
"""
KEYS = [f"user:{number}" for number in random.Random(1).choices(range(10_000), k=20_000)]
KEY_BLOCKS = cycle(KEYS[start : start + BLOCK] for start in range(0, len(KEYS), BLOCK))


def rate(run_block, block=BLOCK):
    done, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        run_block()
        done += block
    return done / elapsed


def set_keys(target):
    for key in next(KEY_BLOCKS):
        target.set(key, VALUE)


def publish(target):
    for _ in range(BLOCK):
        target.publish("bench", VALUE)


def add_entries(target):
    for _ in range(BLOCK):
        target.xadd("bench", FIELDS, maxlen=10_000)


def take_locks():
    for key in next(KEY_BLOCKS):
        with client.lock(key, timeout=10):
            pass


def run_scripts():
    script = client.register_script(COUNT_A_CALL)
    return rate(lambda: [script([key], [60]) for key in next(KEY_BLOCKS)])


def pipelined(write):
    pipeline = client.pipeline(transaction=False)
    write(pipeline)
    pipeline.execute()


def fill(entries, fields=FIELDS):
    for first in range(1, entries + 1, 10_000):
        pipeline = client.pipeline(transaction=False)
        for number in range(first, first + 10_000):
            pipeline.xadd("bench", fields, id=number)
        pipeline.execute()


def read_loop():
    last = "0"
    while True:
        [(_, entries)] = client.xread({"bench": last}, count=BLOCK, block=0)
        yield from entries
        last = entries[-1][0]


def group_loop():
    client.xgroup_create("bench", "workers", "0")
    while True:
        [(_, entries)] = client.xreadgroup("workers", "me", {"bench": ">"}, count=BLOCK, block=0)
        yield from entries
        client.xack("bench", "workers", *(id for id, _ in entries))


def follow(group):
    fill(total := 100_000)
    start = time.perf_counter()
    if library == "nearcast":
        entries = client.follow("bench", "0", group=group)
    else:
        entries = group_loop() if group else read_loop()
    assert sum(len(fields) for _, fields in islice(entries, total)) == total * len(FIELDS)
    return total / (time.perf_counter() - start)


def in_a_stream_of(entries):
    """Each turn is an add, a read of ten at a random place, and a group's read and acknowledgement."""
    limit = client.config_get("maxmemory")["maxmemory"]
    client.config_set("maxmemory", 0)
    fill(entries, {"n": 1})
    client.xgroup_create("bench", "workers", "0")
    chance, ids = random.Random(1), count(entries + 1)

    def turn():
        client.xadd("bench", {"n": 1}, id=next(ids))
        assert len(client.xrange("bench", chance.randrange(entries - 10), count=10)) == 10
        [(_, [(id, _)])] = client.xreadgroup("workers", "me", {"bench": ">"}, count=1)
        assert client.xack("bench", "workers", id) == 1

    turns = rate(turn, 1)
    client.config_set("maxmemory", limit)
    return turns


WORK = {
    "SET": lambda: rate(lambda: set_keys(client)),
    "XADD": lambda: rate(lambda: add_entries(client)),
    "SET pipelined": lambda: rate(lambda: pipelined(set_keys)),
    "XADD pipelined": lambda: rate(lambda: pipelined(add_entries)),
    "lock": lambda: rate(take_locks),
    "script": run_scripts,
    "PUBLISH": lambda: rate(lambda: publish(client)),
    "PUBLISH pipelined": lambda: rate(lambda: pipelined(publish)),
    "follow": lambda: follow(None),
    "follow in a group": lambda: follow("workers"),
}
print(in_a_stream_of(int(work)) if work.isdecimal() else WORK[work]())
client.flushdb()
