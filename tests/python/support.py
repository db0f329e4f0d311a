"""What the tests share: child processes, threads and subscribers."""

import inspect
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from threading import Thread
from types import SimpleNamespace

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio
from tools.programs import ROOT
from tools.servers import PATIENCE


def libraries(*modules):
    """Run a test with each of `modules` as its `library`."""
    return pytest.mark.parametrize("library", modules, ids=lambda module: module.__name__)


every_library = libraries(redis, nearcast, redis.asyncio, nearcast.asyncio)


# After this, importing redis-py fails as it does where that is not installed.
WITHOUT_REDIS_PY = "import sys; sys.modules['redis'] = None\n"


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


@contextmanager
def python(*arguments, url="memory://", cwd=None):
    """An interpreter with `url` as its default address. It and its own children end with the block."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "NEARCAST_URL": url, "PYTHONUNBUFFERED": "1"},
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
            kill_with_its_children(child)


def kill_with_its_children(child):
    if sys.platform == "win32":
        child.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def script(source, *arguments, **options):
    return python("-c", textwrap.dedent(source), *arguments, **options)


def output_of(child):
    """The rest of a child's output. It must end well, with nothing on stderr."""
    child.wait(PATIENCE)
    kill_with_its_children(child)
    ending = child.stderr.read(), child.returncode
    assert ending == ("", 0), ending
    return child.stdout.read().strip()


def run_script(source, *arguments, **options):
    with script(source, *arguments, **options) as child:
        return output_of(child)


def samples_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def line_of(child):
    line = child.stdout.readline()
    assert line, child.stderr.read()
    return line.strip()


def on_the_bus(library):
    """Stands for redis-py's module, but its clients are on an embedded bus by way of `nearcast.redis_py`."""
    connection = nearcast.redis_py.Connection if library is redis else nearcast.redis_py.AsyncConnection

    def from_url(url, **options):
        return library.from_url("redis://127.0.0.1:1/3", connection_class=connection.at(url), **options)

    return SimpleNamespace(from_url=from_url, __name__=library.__name__)


def reset_server(url):
    with redis.from_url(url) as client:
        client.flushall()
        client.config_set("notify-keyspace-events", "")
        wait_until(
            lambda: not (client.pubsub_channels() or client.pubsub_numpat() or client.pubsub_shardchannels())
        )
