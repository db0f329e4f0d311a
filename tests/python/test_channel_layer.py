"""The Channels specification, on `nearcast.channels.ChannelLayer`. Two layers stand for two processes."""

import asyncio
import time

import nearcast
import pytest
from asgiref.sync import async_to_sync
from channels.exceptions import ChannelFull
from nearcast.channels import ChannelLayer
from tools.servers import PATIENCE

from .support import in_thread

MESSAGE = {
    "type": "a.b",
    "text": "é \n\ud800",
    "bytes": [b"\0\xff", b""],
    "more": {"n": [2**63 - 1, 0.1, None, True]},
}
each_kind = pytest.mark.parametrize("is_named", [True, False], ids=["named", "specific"])


async def channel_of(layer, is_named):
    return "work.queue-1" if is_named else await layer.new_channel()


async def rest_of(layer, channel, sender=None):
    """The numbers that it holds. A last message marks the end, once there is room for one."""
    numbers = [(await layer.receive(channel))["n"]]
    await (sender or layer).send(channel, {"n": None})
    while numbers[-1] is not None:
        numbers.append((await layer.receive(channel))["n"])
    return numbers[:-1]


@each_kind
async def test_a_message_arrives_whole_from_either_process(url, is_named):
    layer, other = ChannelLayer(url), ChannelLayer(url)
    channel = await channel_of(layer, is_named)
    for sender in (layer, other):
        await sender.send(channel, MESSAGE)
        assert await layer.receive(channel) == MESSAGE
        waiting = asyncio.ensure_future(layer.receive(channel))
        await asyncio.sleep(0.01)
        await sender.send(channel, {})
        assert await waiting == {}


async def test_bad_names_and_messages_are_refused(memory_url):
    layer = ChannelLayer(memory_url)
    calls = [
        layer.send("a b", {}),
        layer.receive("é" * 100),
        layer.group_add("a!", "c"),
        layer.group_send("", {}),
    ]
    for call in [*calls, layer.send("c", []), layer.group_send("g", {"when": time.gmtime})]:
        with pytest.raises(TypeError):
            await call
    with pytest.raises(ValueError, match="only the channel layer that made"):
        await layer.receive(await ChannelLayer(memory_url).new_channel())


async def test_a_name_from_another_kind_of_layer_is_refused(memory_url):
    with pytest.raises(ValueError, match="only the channel layer that made"):
        await asyncio.wait_for(ChannelLayer(memory_url).receive("specific.0123abcd!4567"), 2)


@each_kind
@pytest.mark.parametrize("close", ["close", "close_pools"])
async def test_a_closed_layer_loses_nothing_and_can_be_used_again(url, is_named, close):
    layer = ChannelLayer(url, protocol=3)
    await layer.group_add("room", channel := await channel_of(layer, is_named))
    await layer.send(channel, {"n": 1})
    await getattr(layer, close)()
    await ChannelLayer(url).group_send("room", {"n": 2})
    assert await rest_of(layer, channel) == [1, 2]


@each_kind
async def test_a_full_channel_refuses_a_send_and_misses_a_group_send(url, is_named):
    layer = ChannelLayer(url, capacity=1, channel_capacity={"work.*": 3, "specific.*": 3})
    channel = await channel_of(layer, is_named)
    await layer.group_add("g", channel)
    for number in range(3):
        await layer.send(channel, {"n": number})
    with pytest.raises(ChannelFull):
        await layer.send(channel, {"n": 3})
    await layer.group_send("g", {"n": 4})
    await layer.group_discard("g", channel)
    assert await rest_of(layer, channel) == [0, 1, 2]


@each_kind
async def test_messages_and_memberships_expire(url, is_named):
    brief = ChannelLayer(url, expiry=0.05, group_expiry=0.05, capacity=1)
    channel, lasting = await channel_of(brief, is_named), ChannelLayer(url, group_expiry=0.05)
    await brief.group_add("g", channel)
    await brief.send(channel, {"n": 1})
    await asyncio.sleep(0.15)
    await lasting.group_send("g", {"n": 2})
    await lasting.send(channel, {"n": 3})
    assert await brief.receive(channel) == {"n": 3}


@pytest.mark.parametrize("adders", ["o", "x", "ox"])
@pytest.mark.parametrize("remover", "ox")
@each_kind
async def test_any_process_adds_and_discards_a_member_and_it_hears_once(url, is_named, adders, remover):
    layers = {"o": ChannelLayer(url), "x": ChannelLayer(url)}
    channel, sender = await channel_of(layers["o"], is_named), layers["x"]
    await sender.group_send("g", {"n": 0})
    for adder in adders * 2:
        await layers[adder].group_add("g", channel)
    await sender.group_send("g", {"n": 1})
    await layers[remover].group_discard("g", channel)
    await layers[remover].group_discard("never", channel)
    await sender.group_send("g", {"n": 2})
    assert await rest_of(layers["o"], channel, sender) == [1]


async def test_each_message_of_a_named_channel_goes_to_one_receiver_though_receives_are_cancelled(url):
    sender, received = ChannelLayer(url), []

    async def work(layer):
        while len(received) < 60:
            read = asyncio.ensure_future(layer.receive("jobs"))
            await asyncio.wait([read], timeout=len(received) % 4 * 0.001 + 0.0001)
            read.cancel()
            await asyncio.wait([read])
            received.extend([] if read.cancelled() else [read.result()["n"]])

    workers = asyncio.gather(*(work(ChannelLayer(url)) for _ in range(3)))
    for number in range(60):
        await sender.send("jobs", {"n": number})
    await asyncio.wait_for(workers, PATIENCE)
    assert sorted(received) == [*range(60)]


async def test_a_message_that_a_cancelled_receive_took_goes_to_the_next(url):
    layer = ChannelLayer(url)
    for turns in range(12):
        await layer.send("jobs", {"n": turns})
        first = asyncio.ensure_future(layer.receive("jobs"))
        for _ in range(turns):
            await asyncio.sleep(0)
        first.cancel()
        message = first.result() if first.done() else await asyncio.wait_for(layer.receive("jobs"), PATIENCE)
        assert message == {"n": turns}


async def test_a_burst_far_past_capacity_reaches_a_reading_consumer_beside_a_stuck_one(url, caplog):
    layer, sender = ChannelLayer(url, capacity=10), ChannelLayer(url)
    reading, stuck = await layer.new_channel(), await layer.new_channel()
    for channel in (reading, stuck):
        await layer.group_add("g", channel)

    async def read():
        return [(await layer.receive(reading))["n"] for _ in range(2_000)]

    reader = asyncio.ensure_future(read())
    await asyncio.sleep(0)
    for number in range(2_000):
        await sender.group_send("g", {"n": number})
    assert await reader == [*range(2_000)]
    assert await rest_of(layer, stuck) == [*range(10)]
    assert caplog.text.count("is full") == 1


async def test_flush_empties_every_process(url):
    layer, other = ChannelLayer(url), ChannelLayer(url)
    channels = [await layer.new_channel(), await other.new_channel(), "named"]
    for channel in channels:
        await other.group_add("g", channel)
    await layer.group_send("g", {"n": 1})
    await layer.flush()
    await layer.group_send("g", {"n": 2})
    for owner, channel in zip([layer, other, layer], channels, strict=True):
        await layer.send(channel, {"n": 3})
        assert await owner.receive(channel) == {"n": 3}


async def test_a_consumer_that_has_left_leaves_no_subscription(url):
    layer, client = ChannelLayer(url), nearcast.from_url(url)
    await layer.group_add("g", channel := await layer.new_channel())
    assert client.pubsub_channels("*:group:*") == [b"asgi:group:g"]
    await layer.group_discard("g", channel)
    assert (client.pubsub_channels("*:group:*"), client.keys()) == ([], [])
    await layer.send(channel, {})
    assert await layer.receive(channel) == {} and "asgi:group:g" not in layer._own.pubsub.channels


def test_each_call_may_come_from_a_loop_and_a_thread_of_its_own(url):
    layer = ChannelLayer(url)
    channels = [async_to_sync(layer.new_channel)() for _ in range(2)]
    for channel in channels:
        async_to_sync(layer.group_add)("g", channel)
    for number in range(20):
        reads = [in_thread(async_to_sync(layer.receive), channel) for channel in channels]
        time.sleep(number % 2 * 0.01)
        async_to_sync(layer.group_send)("g", {"n": number})
        assert [read() for read in reads] == [{"n": number}] * 2
