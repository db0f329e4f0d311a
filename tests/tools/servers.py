"""Runs servers on free loopback ports, and stops them again."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 60
PROGRAM = os.environ.get("NEARCAST_TEST_SERVER", "redis-server")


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
        lambda port: [PROGRAM, "--bind", "127.0.0.1", "--port", port, "--save", "", *settings], port
    )


@contextmanager
def sentinel(primary, name, *settings):
    """A Sentinel that knows `primary` as `name`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sentinel.conf")
        file.write_text(f"sentinel monitor {name} 127.0.0.1 {primary.port} 2\n")
        start = [PROGRAM, file, "--sentinel", "--bind", "127.0.0.1", *settings]
        with running(lambda port: [*start, "--port", port]) as server:
            yield server


@contextmanager
def tls_server(folder):
    """Yields the address of a server whose certificate is as `openssl req -x509` makes it."""
    key, certificate, port = folder / "own.key", folder / "own.crt", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    with redis_server("--tls-port", port, "--tls-auth-clients", "no", *files):
        # No heartbeat comes to the rescue of a reply that is stuck.
        options = f"ssl_ca_certs={certificate}&health_check_interval=3600&socket_timeout={PATIENCE}"
        yield f"rediss://127.0.0.1:{port}?{options}"
