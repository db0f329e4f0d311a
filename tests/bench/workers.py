"""Runs worker programs and turns what they print into figures.

A worker prints `ready`, waits for a line, plays its role, prints one JSON object and exits when its
input closes. Times are on the host's monotonic clock, so two processes' can be compared.
"""

import json
import os
import secrets
import selectors
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
C_WORKER = ROOT / "build" / "bench-worker"
RUST_WORKER = ROOT / "target" / "release" / "nearcast-bench"
WORKERS = {
    "Rust": [RUST_WORKER],
    "C": [C_WORKER],
    "Python": [sys.executable, HERE / "python" / "worker.py"],
    "Node": ["node", HERE / "node" / "worker.js"],
}
ALONE = {
    "Rust": [RUST_WORKER],
    "Python": [sys.executable, HERE / "python" / "alone.py"],
    "Node": ["node", HERE / "node" / "alone.js"],
}
DEADLINE_SECONDS = 120


def new_channel():
    return "orders-" + secrets.token_hex(3)


def play(contender, roles, size, seconds, channel=None, meanwhile=lambda workers: None, programs=WORKERS):
    """Runs one worker for each role, all at once, and returns what each printed."""
    arguments = [contender.address, channel or new_channel(), size, seconds, roles.count("send") or 1]
    with ExitStack() as stack:
        workers = []
        watchdog = threading.Timer(DEADLINE_SECONDS, lambda: [worker.kill() for worker in workers])
        watchdog.start()
        stack.callback(watchdog.cancel)
        for role in roles:
            command = [*programs[contender.language], contender.library, role, *map(str, arguments)]
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
            workers.append(stack.enter_context(worker))
        for worker in workers:
            if worker.stdout.readline() != b"ready\n":
                raise RuntimeError(f"{contender} did not start")
        for worker in workers:
            worker.stdin.write(b"go\n")
        meanwhile(workers)
        return [json.loads(worker.stdout.readline()) for worker in workers]


def throughput(contender, seconds, size=64, senders=1, receivers=1):
    """Deliveries a second, from the first publish to the last message read, with none lost."""
    results = play(contender, ["receive"] * receivers + ["send"] * senders, size, seconds)
    read, published = results[:receivers], results[receivers:]
    sent = sum(result["sent"] for result in published)
    if any(result["received"] != sent for result in read):
        raise RuntimeError(f"{contender} lost messages: sent {sent}, received {read}")
    elapsed = max(result["end"] for result in read) - min(result["start"] for result in published)
    return {"value": sent * receivers / elapsed}


def beside_busy_loops(measure, contender, seconds):
    """Measures while a process for each core computes without a break."""
    with ExitStack() as stack:
        for _ in os.sched_getaffinity(0):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        return measure(contender, seconds)


def round_trip(contender, seconds):
    trips = play(contender, ["echo", "ping"], 64, seconds)[1]
    return {"value": trips["p50"], "p99": trips["p99"]}


def to_a_sleeper(contender, seconds):
    delays = play(contender, ["catch", "drip"], 64, seconds)[0]
    return {"value": delays["p50"], "p99": delays["p99"], "CPU": delays["cpu"]}


def alone(contender, seconds, work):
    command = [*ALONE[contender.language], contender.library, contender.work or work, contender.address]
    return {"value": float(subprocess.check_output([*command, str(seconds)], timeout=DEADLINE_SECONDS))}


def stored(contender, seconds, work):
    """Commands or entries a second, on keys or a stream."""
    if contender.language == "C":
        return play(contender, [work], 64, seconds)[0]
    command = [sys.executable, HERE / "python" / "stores.py", contender.library, contender.work or work]
    output = subprocess.check_output([*command, contender.address, str(seconds)], timeout=DEADLINE_SECONDS)
    return {"value": float(output)}


def served(contender, seconds, subscribers):
    """Deliveries for each CPU-second of the server, to sockets that only count their bytes."""
    channel = new_channel()
    header = f"*3\r\n$7\r\nmessage\r\n${len(channel)}\r\n{channel}\r\n".encode()
    frame, last_frame = header + b"$64\r\n" + b"x" * 64 + b"\r\n", header + b"$1\r\n.\r\n"
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(subscribers):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", contender.server.port)))
            link.sendall(f"SUBSCRIBE {channel}\r\n".encode())
            link.recv(4096)
            selector.register(link, selectors.EVENT_READ)
        received = 0

        def count_bytes(_workers):
            nonlocal received
            buffer = bytearray(1 << 20)
            while selector.get_map() and (ready := selector.select(DEADLINE_SECONDS)):
                for key, _ in ready:
                    length = key.fileobj.recv_into(buffer)
                    received += length
                    if length == 0 or buffer.find(b".", max(0, length - 3), length) >= 0:
                        selector.unregister(key.fileobj)

        cpu = contender.server.cpu_seconds()
        sent = play(contender, ["send"], 64, seconds, channel, count_bytes)[0]["sent"]
        cpu = contender.server.cpu_seconds() - cpu
    if received != subscribers * (sent * len(frame) + len(last_frame)):
        raise RuntimeError(f"{contender} lost messages")
    return {"value": sent * subscribers / cpu}
