"""Runs servers on free loopback ports, and stops them again."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

PATIENCE = 60


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command_for_port, port=None, **popen):
    """Yields a `Server` once the command, run in an empty folder unless told, accepts connections."""
    port = port or free_port()
    command = [str(word) for word in command_for_port(port)]
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, **{"cwd": folder, "stdout": log, "stderr": log, **popen}) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not answers(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command} did not start:\n{log.read()}")
                time.sleep(0.02)
            yield Server(process, port)
        finally:
            process.terminate()


def redis_server(*settings, port=None):
    return running(
        lambda port: ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *settings], port
    )
