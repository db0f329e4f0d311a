"""The blocking subscriber, on one thread."""

import gc
import math
import weakref

import nearcast
import pytest
import redis.typing
from tools.servers import PATIENCE

from .support import next_data, subscribed, wait_until


def test_listen_gives_each_kind_of_item_and_ends_with_the_last_subscription(client):
    pubsub = client.pubsub()
    assert list(pubsub.listen()) == []
    pubsub.subscribe("a")
    pubsub.psubscribe("b*")
    pubsub.ssubscribe("s")
    assert [client.publish("a", 1), client.publish("b1", 2), client.spublish("s", 3)] == [1, 1, 1]
    pubsub.ping("hello")
    pubsub.unsubscribe()
    pubsub.sunsubscribe()
    pubsub.punsubscribe()
    assert pubsub.subscribed
    assert [tuple(message.values()) for message in pubsub.listen()] == [
        ("subscribe", None, b"a", 1),
        ("psubscribe", None, b"b*", 2),
        ("ssubscribe", None, b"s", 1),
        ("message", None, b"a", b"1"),
        ("pmessage", b"b*", b"b1", b"2"),
        ("smessage", None, b"s", b"3"),
        ("pong", None, None, b"hello"),
        ("unsubscribe", None, b"a", 1),
        ("sunsubscribe", None, b"s", 0),
        ("punsubscribe", None, b"b*", 0),
    ]
    assert not pubsub.subscribed


def test_changing_a_message_leaves_later_ones_alone(client):
    pubsub = subscribed(client, "c")
    client.publish("c", 1)
    client.publish("c", 2)
    next(pubsub.listen()).update(type="mine", pattern="mine", extra=1)
    assert next(pubsub.listen()) == {"type": "message", "pattern": None, "channel": b"c", "data": b"2"}


def test_handled_and_hidden_items_give_none_at_once(client):
    handled = []
    pubsub = client.pubsub(ignore_subscribe_messages=True)
    pubsub.subscribe(nearcast.Subscription("a:1", handled.append), "plain", self=handled.append)
    pubsub.psubscribe([redis.typing.Subscription("b*", handled.append)])
    for channel in ("a:1", "self", "b", "plain"):
        client.publish(channel, channel)
    assert [pubsub.get_message(timeout=None) for _ in range(7)] == [None] * 7
    assert [message["data"] for message in handled] == [b"a:1", b"self", b"b"]
    assert next(pubsub.listen())["data"] == b"plain"


def test_a_handler_added_inside_listen_takes_its_messages(client):
    handled = []
    pubsub = subscribed(client, "c", "end")
    client.publish("c", "before")
    messages = pubsub.listen()
    assert next(messages)["data"] == b"before"
    client.publish("c", "queued")
    pubsub.subscribe(c=handled.append)
    assert next(messages)["type"] == "subscribe"
    assert [message["data"] for message in handled] == [b"queued"]


def test_quick_unsubscribe_and_subscribe_keeps_the_new_handler(client):
    old, new = [], []
    pubsub = client.pubsub()
    pubsub.subscribe(c=old.append)
    pubsub.unsubscribe("c")
    pubsub.subscribe(c=new.append)
    client.publish("c", "m")
    for _ in range(4):
        pubsub.get_message(timeout=PATIENCE)
    assert (old, len(new), pubsub.channels) == ([], 1, {b"c": new.append})


@pytest.mark.parametrize("read", [lambda pubsub: next(pubsub.listen())["data"], next_data])
def test_undecodable_bytes_raise_for_that_message_alone(url, read):
    client = nearcast.from_url(url, decode_responses=True)
    pubsub = subscribed(client, "c")
    pubsub.psubscribe("p?")
    assert next_data(pubsub) == 2
    for channel, data in [("c", "é"), ("c", b"\xff"), (b"p\xff", "x"), ("c", "after")]:
        client.publish(channel, data)
    assert read(pubsub) == "é"
    for _ in range(2):
        with pytest.raises(UnicodeDecodeError):
            read(pubsub)
    assert read(pubsub) == "after"


def test_a_refused_subscription_leaves_the_record_as_it_was(client):
    pubsub = client.pubsub()
    with pytest.raises(nearcast.ResponseError, match="wrong number of arguments"):
        pubsub.subscribe()
    with pytest.raises(nearcast.DataError, match="64 KiB"):
        pubsub.subscribe("fine", "x" * 70_000)
    assert not pubsub.subscribed
    pubsub.subscribe(kept=print)
    with pytest.raises(nearcast.DataError):
        pubsub.subscribe("kept", "x" * 70_000)
    with pytest.raises(nearcast.DataError, match="NoneType"):
        pubsub.subscribe("fine", None)
    assert pubsub.channels == {b"kept": print}
    assert client.pubsub_channels() == [b"kept"]


def test_a_closed_subscriber_drops_what_is_unread_and_can_be_used_again(client):
    with subscribed(client, "old") as pubsub:
        client.publish("old", "unread")
    assert (pubsub.subscribed, pubsub.channels, pubsub.get_message()) == (False, {}, None)
    wait_until(lambda: client.publish("old", "m") == 0)
    pubsub.subscribe("new")
    assert pubsub.get_message(timeout=PATIENCE)["channel"] == b"new"


def test_a_collected_subscriber_unsubscribes_even_in_a_cycle(client):
    pubsub = client.pubsub()
    pubsub.subscribe(c=pubsub.close)
    gone = weakref.ref(pubsub)
    assert client.publish("c", "m") == 1
    del pubsub
    gc.collect()
    assert gone() is None
    wait_until(lambda: client.publish("c", "m") == 0)


@pytest.mark.parametrize("timeout", [0, -1, 0.001, 0.06])
def test_an_empty_read_gives_none(client, timeout):
    assert client.pubsub().get_message(timeout=timeout) is None
    assert subscribed(client, "c").get_message(timeout=timeout) is None


def test_a_timeout_may_be_infinite_but_not_nan(client):
    pubsub = subscribed(client, "c")
    with pytest.raises(ValueError, match="NaN"):
        pubsub.get_message(timeout=math.nan)
    client.publish("c", "m")
    assert pubsub.get_message(timeout=math.inf)["data"] == b"m"


def test_backlog_counts_what_is_unread(embedded_url):
    client = nearcast.from_url(embedded_url)
    assert client.pubsub().backlog() == (0, 0)
    pubsub = subscribed(client, "c")
    for _ in range(3):
        client.publish("c", "12345")
    pubsub.get_message()
    assert pubsub.backlog() == nearcast.Backlog(messages=2, bytes=10)


def overflowed(url, **options):
    client = nearcast.from_url(url, mailbox_limit=10_000, pacing=False)
    pubsub = subscribed(client, "c", **options)
    for number in range(100):
        client.publish("c", f"{number:1000}")
    return client, pubsub, pubsub.backlog().messages


def test_a_gap_is_reported_in_its_place_with_its_size(embedded_url):
    stream = []
    client, pubsub, kept = overflowed(embedded_url, on_gap=lambda lost: stream.append(f"lost {lost}"))
    for _ in range(kept):
        stream.append(int(next_data(pubsub)))
    client.publish("c", 100)
    stream.append(int(next_data(pubsub)))
    assert 0 < kept < 100
    assert stream == [*range(kept), f"lost {100 - kept}", 100]


def test_a_gap_is_logged_by_default(embedded_url, caplog):
    _, pubsub, kept = overflowed(embedded_url)
    pubsub.unsubscribe()
    assert len(list(pubsub.listen())) == kept + 1
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("nearcast", "WARNING")
    assert f"lost {100 - kept} " in record.message
