"""Starts the peers' servers on loopback, set up to drop nothing, and stops them again."""

import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from workers import ROOT


@dataclass
class Server:
    pid: int
    port: int

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def cpu_seconds(self):
        return cpu_seconds(self.pid)


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def running(command_for_port):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command_for_port(port))), stdout=quiet, stderr=quiet) as process:
        try:
            while not answers(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{process.args} did not start")
                time.sleep(0.02)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def redis(folder, *more):
    settings = ["--save", "", "--dir", folder, "--unixsocket", folder / "redis.sock"]
    settings += ["--client-output-buffer-limit", "pubsub 0 0 0", *more]
    return running(lambda port: ["redis-server", "--bind", "127.0.0.1", "--port", port, *settings])


def nats(folder):
    settings = folder / "nats.conf"
    settings.write_text("max_payload: 2MB\nmax_pending: 4GB\nwrite_deadline: 60s\n")
    return running(lambda port: ["nats-server", "--addr", "127.0.0.1", "--port", port, "--config", settings])


def listener(address):
    program = ROOT / "target" / "release" / "nearcast"
    return running(lambda port: [program, "serve", "--port", port, "--url", address])
