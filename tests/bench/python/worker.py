"""One side of a benchmark: worker.py LIBRARY ROLE ADDRESS CHANNEL SIZE SECONDS SENDERS.

Every language's worker takes the same arguments and speaks the same lines; see ../workers.py.
"""

import json
import struct
import sys
import time

from links import END, LINKS

library, role, address, channel = sys.argv[1:5]
size, seconds, senders = int(sys.argv[5]), float(sys.argv[6]), int(sys.argv[7])
payload = b"x" * size


def percentiles(nanoseconds):
    ordered = sorted(nanoseconds)
    return {f"p{rank}": ordered[len(ordered) * rank // 100] / 1000 for rank in (50, 99)}


def send(link):
    block = max(16, min(1000, (1 << 20) // size))
    sent, start = 0, time.monotonic()
    while time.monotonic() - start < seconds:
        link.send_block(payload, block)
        sent += block
    link.send(END)
    return {"sent": sent, "start": start}


def receive(link):
    return {"received": sum(link.count() for _ in range(senders)), "end": time.monotonic()}


def ping(link):
    trips, clock, put, get = [], time.perf_counter_ns, link.send, link.receive
    now = clock()
    end = now + seconds * 1e9
    while now < end:
        put(payload)
        get()
        before, now = now, clock()
        trips.append(now - before)
    put(END)
    return percentiles(trips)


def echo(link):
    put, get = link.send, link.receive
    while len(data := get()) > 1:
        put(data)
    return {}


def drip(link):
    for _ in range(int(seconds * 1000)):
        time.sleep(0.001)
        link.send(struct.pack("q", time.monotonic_ns()) + payload[8:])
    link.send(END)
    return {}


def catch(link):
    delays, cpu = [], time.process_time()
    while len(data := link.receive()) > 1:
        delays.append(time.monotonic_ns() - struct.unpack_from("q", data)[0])
    return percentiles(delays) | {"cpu": (time.process_time() - cpu) / len(delays) * 1e6}


back = channel + "-back"
play, outgoing, incoming = {
    "send": (send, channel, None),
    "receive": (receive, None, channel),
    "ping": (ping, channel, back),
    "echo": (echo, back, channel),
    "drip": (drip, channel, None),
    "catch": (catch, None, channel),
}[role]
link = LINKS[library](address, outgoing, incoming, size)
print("ready", flush=True)
sys.stdin.readline()
link.connect()
print(json.dumps(play(link)), flush=True)
sys.stdin.read()
