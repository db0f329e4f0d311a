"""The processor time that messages at a steady rate cost a subscriber, or a server."""

import socket
import time
from contextlib import contextmanager
from functools import partial

import nearcast
from servers import cpu_seconds
from workers import new_channel, play

PAYLOAD, END = b"x" * 64, b"."


@contextmanager
def publisher(address, channel):
    """Gives a `publish` that waits for no reply, so that a server's round trip does not limit the rate."""
    scheme, _, place = address.partition("://")
    if scheme == "local":
        with nearcast.from_url(address) as client:
            yield partial(client.publish, channel)
        return
    with socket.socket(socket.AF_UNIX if scheme == "unix" else socket.AF_INET) as link:
        if scheme == "unix":
            link.connect(place)
        else:
            host, port = place.split(":")
            link.connect((host, int(port)))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.sendall(b"CLIENT REPLY OFF\r\n")
        yield lambda payload: link.sendall(b"PUBLISH %s %s\r\n" % (channel.encode(), payload))


def share_of_a_core(contender, seconds, rate):
    """In percent. It is the server's if the contender has one, and otherwise the subscriber's."""
    channel, count, shares = new_channel(), int(rate * seconds), []

    def publish_evenly(workers):
        pid = (contender.server or workers[0]).pid
        cpu, start = cpu_seconds(pid), time.perf_counter()
        for sent in range(count):
            # A sleep is too coarse for these gaps.
            while time.perf_counter() < start + sent / rate:
                pass
            publish(PAYLOAD)
        shares.append(100 * (cpu_seconds(pid) - cpu) / (time.perf_counter() - start))
        publish(END)

    with publisher(contender.address, channel) as publish:
        [read] = play(contender, ["receive"], len(PAYLOAD), seconds, channel, publish_evenly)
    if read["received"] != count:
        raise RuntimeError(f"{contender} lost messages: sent {count}, received {read}")
    return {"value": shares[0]}
