"""Runs the recipes in docs/frameworks.md in two processes, with no server."""

import json
from contextlib import contextmanager

import nearcast
import pytest
from tools.servers import PATIENCE, answers, free_port
from websockets.sync.client import connect

from .support import output_of, run_script, samples_in, script, wait_until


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


@pytest.mark.parametrize(
    ("manager", "serve", "emit"),
    [
        ("socketio.RedisManager", SERVE_BLOCKING, "sio.emit('news', 'héllo')"),
        ("socketio.AsyncRedisManager", SERVE_ASYNC, "import asyncio; asyncio.run(sio.emit('news', 'héllo'))"),
    ],
    ids=["blocking", "asyncio"],
)
def test_socketio_broadcasts_across_processes(local_url, manager, serve, emit):
    port = free_port()
    with script(f"PORT = {port}\n{recipe(manager)}{serve}", url=local_url), socketio_client(port) as client:
        nearcast.from_url(local_url).wait_for_subscribers("socketio", timeout=PATIENCE)
        run_script(recipe(manager) + emit, url=local_url)
        while (packet := client.recv(PATIENCE)) == "2":
            client.send("3")
        assert json.loads(packet.removeprefix("42")) == ["news", "héllo"]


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
    await layer.flush()

async_to_sync(main)()
"""


def test_django_channels_broadcasts_across_processes(local_url):
    setup = recipe("CHANNEL_LAYERS") + DJANGO
    with script(setup + JOIN_GROUP, url=local_url) as one, script(setup + JOIN_GROUP, url=local_url) as other:
        nearcast.from_url(local_url).wait_for_subscribers("asgi__group__room", 2, PATIENCE)
        run_script(setup + "async_to_sync(layer.group_send)('room', {'text': 'héllo'})", url=local_url)
        assert [output_of(one), output_of(other)] == ["héllo", "héllo"]
