"""The asyncio client. Each scenario runs on asyncio's own loop, and on uvloop or Windows's selector loop."""

import asyncio
import gc
import inspect
import os
import random
import sys
from contextlib import suppress
from functools import partial

import nearcast
import nearcast.asyncio
import pytest
from tools.servers import PATIENCE

from .support import in_thread, wait_until

if sys.platform == "win32":
    run_on_other_loop = partial(asyncio.run, loop_factory=asyncio.SelectorEventLoop)
else:
    from uvloop import run as run_on_other_loop


def on_both_loops(scenario):
    @pytest.mark.parametrize("run", [asyncio.run, run_on_other_loop], ids=["asyncio", "other"])
    def test(run, **fixtures):
        run(asyncio.wait_for(scenario(**fixtures), PATIENCE))

    wanted = inspect.signature(scenario).parameters.values()
    test.__signature__ = inspect.Signature([inspect.signature(test).parameters["run"], *wanted])
    return test


async def subscribed(client, channel, **options):
    pubsub = client.pubsub(**options)
    await pubsub.subscribe(channel)
    assert (await pubsub.get_message(timeout=None))["type"] == "subscribe"
    return pubsub


async def payloads(pubsub):
    return [message["data"] async for message in pubsub.listen() if message["type"] == "message"]


@on_both_loops
async def test_a_waiting_task_hears_a_thread(url):
    async with await nearcast.asyncio.from_url(url) as client, await subscribed(client, "c") as pubsub:
        assert await pubsub.get_message(timeout=0.01) is None
        reading = asyncio.create_task(pubsub.get_message(timeout=None))
        await asyncio.sleep(0.01)
        assert in_thread(nearcast.from_url(url).publish, "c", "m")() == 1
        assert await reading == {"type": "message", "pattern": None, "channel": b"c", "data": b"m"}


@on_both_loops
async def test_closing_ends_every_waiting_read(url):
    pubsub = await subscribed(nearcast.asyncio.from_url(url), "c")
    reads = asyncio.gather(payloads(pubsub), payloads(pubsub), pubsub.get_message(timeout=None))
    await asyncio.sleep(0.01)
    await pubsub.aclose()
    assert await reads == [[], [], None]
    with pytest.raises(RuntimeError, match="did you forget to call subscribe"):
        await pubsub.get_message()


@on_both_loops
async def test_subscribe_records_the_channel_before_it_first_suspends(url):
    pubsub = nearcast.asyncio.from_url(url).pubsub()
    subscribing = asyncio.create_task(pubsub.subscribe("c"))
    first = asyncio.ensure_future(anext(pubsub.listen()))
    assert (await first)["type"] == "subscribe"
    await subscribing


@on_both_loops
async def test_cancelled_reads_lose_and_repeat_nothing(url):
    chance, client = random.Random(7), nearcast.asyncio.from_url(url)
    pubsub, heard = await subscribed(client, "c"), []

    async def poll():
        while True:
            if message := await pubsub.get_message(timeout=chance.choice([0, 0.001, None])):
                heard.append(int(message["data"]))

    async def listen():
        async for message in pubsub.listen():
            heard.append(int(message["data"]))

    sent = 0
    while sent < 3000 or len(heard) < sent:
        reading = asyncio.create_task(chance.choice([poll, listen])())
        for _ in range(chance.randrange(5)):
            await asyncio.sleep(0)
            for _ in range(chance.randrange(10) if sent < 3000 else 0):
                await client.publish("c", sent)
                sent += 1
        reading.cancel()
        with suppress(asyncio.CancelledError):
            await reading
    assert heard == list(range(sent))


@on_both_loops
async def test_a_reader_on_the_publishers_loop_loses_nothing_of_a_burst(embedded_url):
    client, gaps = nearcast.asyncio.from_url(embedded_url), []
    pubsub = await subscribed(client, "c", on_gap=gaps.append)
    reading = asyncio.create_task(payloads(pubsub))
    sent = [b"%50000d" % number for number in range(2000)]
    for data in sent[:1000]:
        await client.publish("c", data)
    assert await asyncio.gather(*(client.publish("c", data) for data in sent[1000:])) == [1] * 1000
    await pubsub.unsubscribe()
    assert (await reading == sent, gaps) == (True, [])


@pytest.mark.parametrize("call", ["publish", "ping", "empty poll", "get_message", "listen"])
@on_both_loops
async def test_a_flood_of_calls_lets_timers_run(memory_url, call):
    client, blocking = nearcast.asyncio.from_url(memory_url), nearcast.from_url(memory_url)
    pubsub = await subscribed(client, "c")
    messages = pubsub.listen()
    timer = asyncio.create_task(asyncio.sleep(0.01, "rang"))
    while not timer.done():
        if call in ("get_message", "listen"):
            blocking.publish("c", "m")
        await {
            "publish": lambda: client.publish("unheard", "m"),
            "ping": client.ping,
            "listen": lambda: anext(messages),
        }.get(call, pubsub.get_message)()
    assert timer.result() == "rang"


@on_both_loops
async def test_run_calls_plain_and_coroutine_handlers_and_reports_failures(url):
    client, log = nearcast.asyncio.from_url(url), []

    async def slow(message):
        await asyncio.sleep(0.001)
        log.append("slow")

    async def on_failure(error, pubsub):
        log.append(type(error))
        await pubsub.aclose()

    pubsub = client.pubsub()
    await pubsub.subscribe(slow=slow, plain=lambda message: log.append("plain"), bad=lambda message: 1 / 0)
    for channel in ("slow", "plain", "bad"):
        await client.publish(channel, "m")
    await pubsub.run(exception_handler=on_failure)
    assert log == ["slow", "plain", ZeroDivisionError]


@on_both_loops
async def test_a_gap_goes_to_a_coroutine(embedded_url):
    client, gaps = nearcast.asyncio.from_url(embedded_url, mailbox_limit=10_000, pacing=False), []

    async def on_gap(lost):
        gaps.append(lost)

    pubsub = await subscribed(client, "c", on_gap=on_gap)
    for _ in range(100):
        await client.publish("c", bytes(1000))
    kept = pubsub.backlog().messages
    while await pubsub.get_message():
        pass
    assert gaps == [100 - kept]


@on_both_loops
async def test_waiting_for_subscribers_holds_up_no_other_call(url):
    client = nearcast.asyncio.from_url(url)
    with pytest.raises(nearcast.asyncio.TimeoutError):
        await client.wait_for_subscribers("c", timeout=0.01)
    waiting = asyncio.create_task(client.wait_for_subscribers("c"))
    await asyncio.sleep(0.01)
    async with client.pipeline() as pipeline:
        await pipeline.publish("c", "m")
        assert await pipeline.ping().execute() == [0, True]
    async with await subscribed(client, "c"):
        assert await waiting == 1


def test_one_client_serves_many_loops_and_leaves_no_descriptors(url):
    client = nearcast.asyncio.from_url(url)

    async def exchange():
        async with await subscribed(client, channel := os.urandom(8)) as pubsub:
            reading = asyncio.create_task(pubsub.get_message(timeout=PATIENCE))
            await asyncio.sleep(0)
            return await client.publish(channel, "m"), (await reading)["data"]

    def open_descriptors():
        gc.collect()
        return len(os.listdir("/dev/fd"))

    assert asyncio.run(exchange()) == (1, b"m")
    before = open_descriptors()
    for _ in range(5):
        threads = [in_thread(asyncio.run, exchange()) for _ in range(4)]
        assert [thread() for thread in threads] == [(1, b"m")] * 4
    wait_until(lambda: open_descriptors() <= before)
