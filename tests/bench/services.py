"""Requests of 256 bytes from one caller to several responders, which echo them."""

import sys
from functools import partial

from workers import HERE, RUST_WORKER, play

PROGRAMS = {
    "Python": [sys.executable, HERE / "python" / "services.py"],
    "Node": ["node", HERE / "node" / "services.js"],
    "Rust": [RUST_WORKER, "services"],
}
PEERS = {"Python": ["pyzmq", "NATS"], "Node": ["zeromq", "NATS"], "Rust": ["libzmq", "NATS"]}


def requests(contender, seconds, responders, role, size=256):
    """`role` is `call:N` for the rate with N under way at once, or `drip:N` for the latency at N a second."""
    responders = int(contender.work or responders)
    roles = [f"respond:{index}:0" for index in range(responders)] + [f"{role}:{responders}"]
    return play(contender, roles, size, seconds, programs=PROGRAMS)[-1]


def services(setting):
    for language, peers in PEERS.items():
        for responders in (2, 16):
            for name, role, target, unit in [
                ("one at a time", "call:1", 2, "/s"),
                ("32 at once", "call:32", 2, "/s"),
                ("500 a second", "drip:500", 1.5, "µs"),
            ]:
                name = f"request, {responders} responders, {name}"
                measure = partial(requests, responders=responders, role=role)
                yield setting.case(
                    name, measure, language, "nearcast", peers, target, unit=unit, against_best=True
                )
    measure = partial(requests, responders=64, role="drip:500")
    # A responder that has slept for longer is slower to wake, so libzmq shows what the host adds.
    peers = ["nearcast", "libzmq", "libzmq"]
    flat = setting.case("request, 64 responders, 500 a second", measure, "Rust", "nearcast", peers, unit="µs")
    for peer in flat.peers[::2]:
        peer.label, peer.work = f"{peer} with 2", "2"
    yield flat
    measure = partial(requests, responders=2, role="drip:100", size=6_000_000)
    yield setting.case("request, a 6 MB loan", measure, "Python", "nearcast", ["pyzmq"], unit="µs")
