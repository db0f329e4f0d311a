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


def publish_and_read():
    link = __import__("links").LINKS[library](address, "bench", "bench", len(PAYLOAD))

    def run_block():
        for _ in range(BLOCK):
            link.send(PAYLOAD)
            assert link.pubsub.get_message(timeout=10)["data"] == PAYLOAD

    return rate(run_block)


def group_of_five():
    link = __import__("links").LINKS[library](address, None, None, len(PAYLOAD))
    layer, message = link.layer, {"type": "chat.message", "text": PAYLOAD.decode()}
    channels = [link.run(layer.new_channel()) for _ in range(5)]
    for channel in channels:
        link.run(layer.group_add("bench", channel))

    async def send_and_receive():
        for _ in range(BLOCK):
            await layer.group_send("bench", message)
            for channel in channels:
                assert await layer.receive(channel) == message

    figure = rate(lambda: link.run(send_and_receive()))
    link.run(layer.flush())
    return figure


WORK = {
    "start-up": start_up,
    "in-process": in_process,
    "keys": keys,
    "publish-and-read": publish_and_read,
    "group-of-five": group_of_five,
}
print(WORK[work]())
