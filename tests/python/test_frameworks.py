"""Runs the recipes in docs/frameworks.md in two processes, with no server."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import nearcast
import pytest
import socketio
from tools.servers import PATIENCE, answers, free_port
from websockets.sync.client import connect

from .support import WITHOUT_REDIS_PY, output_of, run_script, samples_in, script, wait_until


def recipe(marker):
    (block,) = (block for block in samples_in("frameworks.md") if marker in block)
    return block


def test_the_plain_redis_py_recipe_reaches_the_bus(local_url):
    assert run_script(recipe("redis.from_url") + "print(r.ping())", url=local_url) == "True"


SERVE_BLOCKING = """
from gunicorn.app.base import BaseApplication

class Site(BaseApplication):
    def load_config(self):
        for setting in {"bind": f"127.0.0.1:{PORT}", "threads": 4, "control_socket_disable": True}.items():
            self.cfg.set(*setting)

    def load(self):
        return socketio.WSGIApp(sio)

Site().run()
"""
SERVE_ASYNC = "import uvicorn; uvicorn.run(socketio.ASGIApp(sio), port=PORT)"


@contextmanager
def socketio_client(port):
    """Speaks just enough of Socket.IO to join the default namespace."""
    wait_until(lambda: answers(port))
    address = f"ws://127.0.0.1:{port}/socket.io/?EIO=4&transport=websocket"
    with connect(address, proxy=None, open_timeout=PATIENCE, close_timeout=0.1) as client:
        assert client.recv(PATIENCE).startswith("0")
        client.send("40")
        assert client.recv(PATIENCE).startswith("40")
        yield client


def stock_manager(kind):
    return f"""
import socketio
from nearcast.redis_py import {kind}Connection
manager = socketio.{kind}RedisManager(redis_options={{"connection_class": {kind}Connection}})
sio = socketio.{kind}Server(client_manager=manager, async_mode="{"asgi" if kind else "threading"}")
"""


EMIT, EMIT_ASYNC = "sio.emit('news', 'héllo')", "import asyncio; asyncio.run(sio.emit('news', 'héllo'))"


@pytest.mark.parametrize(
    ("setup", "serve", "emit", "workers"),
    [
        (WITHOUT_REDIS_PY + recipe("socketio.Manager"), SERVE_BLOCKING, EMIT, 3),
        (WITHOUT_REDIS_PY + recipe("socketio.AsyncManager"), SERVE_ASYNC, EMIT_ASYNC, 3),
        (stock_manager(""), SERVE_BLOCKING, EMIT, 1),
        (stock_manager("Async"), SERVE_ASYNC, EMIT_ASYNC, 1),
    ],
    ids=["Manager", "AsyncManager", "Connection", "AsyncConnection"],
)
def test_socketio_broadcasts_across_processes(local_url, setup, serve, emit, workers):
    with ExitStack() as stack:
        ports = [free_port() for _ in range(workers)]
        for port in ports:
            stack.enter_context(script(f"PORT = {port}\n{setup}{serve}", url=local_url))
        clients = [stack.enter_context(socketio_client(port)) for port in ports]
        nearcast.from_url(local_url).wait_for_subscribers("socketio", workers, PATIENCE)
        run_script(setup + emit, url=local_url)
        for client in clients:
            assert_hears_the_news(client)


def assert_hears_the_news(client):
    while (packet := client.recv(PATIENCE)) == "2":
        client.send("3")
    assert json.loads(packet.removeprefix("42")) == ["news", "héllo"]


def test_a_manager_hears_the_stock_one_through_a_server(redis_url):
    port, setup = free_port(), recipe("socketio.AsyncManager")
    with script(f"PORT = {port}\n{setup}{SERVE_ASYNC}", url=redis_url), socketio_client(port) as client:
        nearcast.from_url(redis_url).wait_for_subscribers("socketio", timeout=PATIENCE)
        socketio.RedisManager(redis_url, write_only=True).emit("news", "héllo")
        assert_hears_the_news(client)


PUBSUB_LAYER = """
from nearcast.redis_py import AsyncConnection
config = {"hosts": [{"connection_class": AsyncConnection}]}
CHANNEL_LAYERS = {"default": {"BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer", "CONFIG": config}}
"""
DJANGO = """
from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.conf import settings

settings.configure(CHANNEL_LAYERS=CHANNEL_LAYERS)
layer = get_channel_layer()
"""
JOIN_GROUP = """
async def main():
    channel = await layer.new_channel()
    await layer.group_add("room", channel)
    print((await layer.receive(channel))["text"])
    await layer.group_discard("room", channel)
    if type(layer).__module__.startswith("channels_redis"):
        await layer.flush()

async_to_sync(main)()
"""


@pytest.mark.parametrize(
    ("settings", "group"),
    [(WITHOUT_REDIS_PY + recipe("CHANNEL_LAYERS"), "asgi:group:room"), (PUBSUB_LAYER, "asgi__group__room")],
    ids=["ChannelLayer", "AsyncConnection"],
)
def test_django_channels_broadcasts_across_processes(local_url, settings, group):
    setup = settings + DJANGO
    with script(setup + JOIN_GROUP, url=local_url) as one, script(setup + JOIN_GROUP, url=local_url) as other:
        nearcast.from_url(local_url).wait_for_subscribers(group, 2, PATIENCE)
        run_script(setup + "async_to_sync(layer.group_send)('room', {'text': 'héllo'})", url=local_url)
        assert [output_of(one), output_of(other)] == ["héllo", "héllo"]


@pytest.fixture(scope="module")
def with_oldest_versions():
    """A line that makes a script import them. They are installed once, beside the environment's own."""
    packages = ["channels==4.2.0", "python-socketio==5.15.0"]
    folder = Path(sys.prefix, "oldest", "+".join(packages))
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        subprocess.run([*install, *packages], check=True)
    return f"import sys; sys.path.insert(0, {str(folder)!r})\n"


def test_the_layer_works_on_the_oldest_channels(local_url, with_oldest_versions):
    settings = with_oldest_versions + recipe("CHANNEL_LAYERS")
    test_django_channels_broadcasts_across_processes(local_url, settings, "asgi:group:room")


@pytest.mark.parametrize(
    ("manager", "serve", "emit"),
    [("socketio.Manager", SERVE_BLOCKING, EMIT), ("socketio.AsyncManager", SERVE_ASYNC, EMIT_ASYNC)],
    ids=["Manager", "AsyncManager"],
)
def test_the_managers_work_on_the_oldest_socketio(local_url, with_oldest_versions, manager, serve, emit):
    test_socketio_broadcasts_across_processes(
        local_url, with_oldest_versions + recipe(manager), serve, emit, 1
    )
