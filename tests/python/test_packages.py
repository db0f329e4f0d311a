"""Packages that were written for redis-py and need scripts or newer stream commands, with no server."""

import asyncio

import nearcast
import nearcast.asyncio
import pytest
import redis.asyncio
from faststream.redis import RedisBroker, StreamSub
from litestar.channels import ChannelsPlugin
from litestar.channels.backends.redis import RedisChannelsPubSubBackend, RedisChannelsStreamBackend
from nearcast.redis_py import AsyncConnection
from taskiq.api import run_receiver_task
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker
from tools.servers import PATIENCE


@pytest.fixture(params=["ours", "stock"])
async def r(request, local_url):
    if request.param == "ours":
        client = nearcast.asyncio.from_url(local_url)
    else:
        client = redis.asyncio.from_url("redis://", connection_class=AsyncConnection.at(local_url))
    async with client:
        yield client


async def test_litestars_pubsub_back_end(r):
    channels = ChannelsPlugin(RedisChannelsPubSubBackend(redis=r), channels=["a", "b"])
    async with channels, channels.start_subscription(["a", "b"]) as subscriber:
        await channels.wait_published("héllo", ["a", "b"])
        events = subscriber.iter_events()
        assert [await anext(events), await anext(events)] == ["héllo".encode()] * 2


async def test_litestars_stream_back_end(r):
    backend = RedisChannelsStreamBackend(history=2, redis=r, cap_streams_approximate=False)
    async with ChannelsPlugin(backend, channels=["a"]) as channels:
        async with channels.start_subscription("a") as subscriber:
            await channels.wait_published("1", "a")
            assert await anext(subscriber.iter_events()) == b"1"
        for message in "23":
            await channels.wait_published(message, "a")
        assert await backend.get_history("a") == [b"2", b"3"]
        assert await backend.flush_all() == 1


async def test_taskiqs_stream_broker_runs_one_task_after_another(local_url):
    options = {"connection_class": AsyncConnection.at(local_url)}
    broker = RedisStreamBroker("redis://", **options).with_result_backend(
        RedisAsyncResultBackend("redis://", **options)
    )

    @broker.task
    async def double(number):
        return 2 * number

    await broker.startup()
    worker = asyncio.create_task(run_receiver_task(broker))
    try:
        for number in range(3):
            result = await (await double.kiq(number)).wait_result(check_interval=0.01, timeout=PATIENCE)
            assert result.return_value == 2 * number
        # Its worker takes a lock after each task, and has released it again.
        assert nearcast.from_url(local_url).keys("autoclaim:*") == []
    finally:
        worker.cancel()
        await asyncio.gather(worker, return_exceptions=True)
        await broker.shutdown()


async def test_faststream_claims_what_a_dead_consumer_left(local_url):
    r, received = nearcast.from_url(local_url), asyncio.Queue()
    broker = RedisBroker(connection_class=AsyncConnection.at(local_url))
    r.xgroup_create("orders", "workers", "0", mkstream=True)

    @broker.subscriber(stream=StreamSub("orders", group="workers", consumer="new", claim_min_idle_time=200))
    async def handle(order: str):
        await received.put(order)

    async with broker:
        await broker.publish("left", stream="orders")
        assert r.xreadgroup("workers", "dead", {"orders": ">"})
        await broker.start()
        await broker.publish("fresh", stream="orders")
        assert {await received.get(), await received.get()} == {"left", "fresh"}
