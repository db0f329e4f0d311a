"""What the tests share: child processes, a real Redis, and patience."""

import inspect
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import redis

ROOT = Path(__file__).parents[2]
# Long enough for a loaded machine: it only turns a hang into a failure.
PATIENCE = 30


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return outcome


async def settled(value):
    """Let one test drive a blocking and an asyncio client."""
    return await value if inspect.isawaitable(value) else value


def in_thread(function, *arguments):
    """Return a call that waits for the result."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return lambda: future.result(PATIENCE)


def subscribed(client, *channels, **options):
    """A subscriber whose confirmations have been read."""
    pubsub = client.pubsub(**options)
    pubsub.subscribe(*channels)
    for _ in channels:
        assert pubsub.get_message(timeout=PATIENCE)["type"] == "subscribe"
    return pubsub


def next_data(pubsub):
    return pubsub.get_message(timeout=PATIENCE)["data"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, url="memory://", cwd=None, **environment):
    """A child with `url` as its default address. It and its own children end with the block."""
    with subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, "NEARCAST_URL": url, "PYTHONUNBUFFERED": "1", **environment},
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def python(*arguments, **options):
    return running([sys.executable, *arguments], **options)


def script(source, *arguments, **options):
    return python("-c", textwrap.dedent(source), *arguments, **options)


def output_of(child):
    """The rest of a child's output. It must end well, with nothing on stderr."""
    child.wait(PATIENCE)
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    assert (child.stderr.read(), child.returncode) == ("", 0)
    return child.stdout.read().strip()


def run_script(source, *arguments, **options):
    with script(source, *arguments, **options) as child:
        return output_of(child)


def line_of(child):
    line = child.stdout.readline()
    assert line, child.stderr.read()
    return line.strip()


@contextmanager
def redis_server(folder, *settings, port=None):
    """A real Redis on loopback. Gives its port."""
    port = port or free_port()
    basics = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--logfile", "redis.log"]
    with running(["redis-server", *basics, *settings], cwd=folder) as server:
        wait_until(lambda: server.poll() is not None or accepts(port))
        assert server.poll() is None, (folder / "redis.log").read_text()
        yield port


def reset_server(url):
    with redis.from_url(url) as client:
        client.flushall()
        client.config_set("notify-keyspace-events", "")
        wait_until(
            lambda: not (client.pubsub_channels() or client.pubsub_numpat() or client.pubsub_shardchannels())
        )
