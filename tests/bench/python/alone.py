"""Work that takes one process: alone.py LIBRARY WORK ADDRESS SECONDS. Prints the figure."""

import sys
import time

library, work, address, seconds = sys.argv[1], sys.argv[2], sys.argv[3], float(sys.argv[4])
BLOCK = 100
PAYLOAD = b"x" * 64


def connect():
    if library == "fakeredis":
        return __import__("fakeredis").FakeRedis()
    return __import__(library.removesuffix("-py")).from_url(address)


def rate(run_block):
    done, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        run_block()
        done += BLOCK
    return done / elapsed


def start_up():
    start = time.perf_counter()
    connect().publish("bench", PAYLOAD)
    return (time.perf_counter() - start) * 1e6


def signals():
    signal, heard = __import__("blinker").Signal(), []
    signal.connect(heard.append, weak=False)

    def run_block():
        for _ in range(BLOCK):
            signal.send(PAYLOAD)
        assert len(heard) == BLOCK
        heard.clear()

    return rate(run_block)


def in_process():
    if library == "blinker":
        return signals()
    client = connect()
    pubsub = client.pubsub()
    pubsub.subscribe("bench")
    pubsub.get_message(timeout=1)

    def run_block():
        for _ in range(BLOCK):
            client.publish("bench", PAYLOAD)
        for _ in range(BLOCK):
            assert pubsub.get_message()["data"] == PAYLOAD

    return rate(run_block)


def keys():
    client = connect()

    def run_block():
        for key in range(BLOCK // 2):
            client.set(key, PAYLOAD, ex=60)
            assert client.get(key) == PAYLOAD

    return rate(run_block)


print({"start-up": start_up, "in-process": in_process, "keys": keys}[work]())
