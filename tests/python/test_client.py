"""Publishing, commands and pipelines."""

import array
import enum
import pickle

import nearcast
import pytest
import redis
from tools.servers import PATIENCE

from .support import in_thread, next_data, subscribed


class Colour(str, enum.Enum):
    RED = "red"


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (b"\x00\xff", b"\x00\xff"),
        ("", b""),
        ("é€😀", "é€😀".encode()),
        (Colour.RED, b"red"),
        (-(10**30), b"-1" + b"0" * 30),
        (0.1, b"0.1"),
        (bytearray(b"abc"), b"abc"),
        (memoryview(b"abcdef")[::2], b"ace"),
        (memoryview(array.array("H", [0x0101])), b"\x01\x01"),
    ],
)
def test_values_are_sent_as_redis_py_sends_them(memory_url, value, sent):
    client = nearcast.from_url(memory_url)
    pubsub = subscribed(client, "c")
    assert client.publish(channel="c", message=value) == 1
    assert next_data(pubsub) == sent


@pytest.mark.parametrize("value", [None, True, {}, [b"a"], object()])
def test_other_types_are_refused_by_name(value):
    client = nearcast.Redis()
    refusal = f"Invalid input of type: '{type(value).__name__}'"
    for call in (
        lambda: client.publish("c", value),
        lambda: client.spublish(value, "m"),
        lambda: client.echo(value),
    ):
        with pytest.raises(nearcast.DataError, match=refusal):
            call()


def test_encoding_options_apply_in_both_directions(memory_url):
    latin = nearcast.from_url(memory_url, encoding="Latin-1", decode_responses=True)
    escaping = nearcast.from_url(memory_url, encoding_errors="surrogateescape", decode_responses=True)
    as_latin, as_escapes = subscribed(latin, "é"), subscribed(escaping, b"\xe9")
    assert latin.publish("é", "ü") == escaping.publish("\udce9", "\udcfc") == 2
    assert [next_data(as_latin), next_data(as_latin)] == ["ü", "ü"]
    assert as_escapes.get_message() == {
        "type": "message",
        "pattern": None,
        "channel": "\udce9",
        "data": "\udcfc",
    }
    with pytest.raises(UnicodeEncodeError):
        nearcast.Redis().publish("c", "\udce9")


def test_the_largest_payload_arrives_and_one_more_byte_is_refused(embedded_url):
    client = nearcast.from_url(embedded_url)
    pubsub = subscribed(client, "c")
    payload = bytes(range(256)) * (128 << 10)
    assert client.publish("c", payload) == 1
    assert next_data(pubsub) == payload
    with pytest.raises(nearcast.DataError, match="32 MiB"):
        client.publish("c", payload + b"!")


def test_a_missing_command_is_named(client):
    with pytest.raises(nearcast.ResponseError, match=r"^unknown command 'NOSUCH'") as caught:
        client.execute_command("NOSUCH", "x")
    assert caught.value.status_code == "ERR"
    with pytest.raises(AttributeError, match="hset"):
        client.hset("hash", "a", 1)
    with pytest.raises(nearcast.DataError, match="needs a name"):
        client.execute_command()


def test_wait_for_subscribers_returns_the_count_or_times_out(client):
    with pytest.raises(nearcast.TimeoutError, match="0 of 1 subscribers"):
        client.wait_for_subscribers("c", timeout=0.02)
    waiting = in_thread(client.wait_for_subscribers, "c", 2)
    with subscribed(client, "c"), subscribed(client, "c"):
        assert waiting() == 2
        assert client.wait_for_subscribers("c", count=1, timeout=PATIENCE) == 2


@pytest.mark.parametrize("transaction", [True, False])
def test_a_pipeline_runs_in_order_and_can_be_used_again(client, transaction):
    pubsub = subscribed(client, "c")
    with client.pipeline(transaction) as pipeline:
        assert pipeline.execute() == []
        for number in range(5000):
            pipeline.publish("c", number)
        assert len(pipeline) == 5000
        assert pubsub.get_message() is None
        assert pipeline.execute() == [1] * 5000
        assert pipeline.ping().pubsub_numsub("c").execute() == [True, [(b"c", 1)]]
    assert [int(next_data(pubsub)) for _ in range(5000)] == list(range(5000))


def test_a_bad_value_in_a_pipeline_sends_nothing(client):
    pubsub = subscribed(client, "c")
    with pytest.raises(nearcast.DataError):
        client.pipeline(transaction=False).publish("c", "first").publish("c", None).execute()
    client.publish("c", "later")
    assert next_data(pubsub) == b"later"


def test_a_refused_command_in_a_pipeline_is_placed_and_costs_no_other(client):
    pipeline = client.pipeline(transaction=False)
    first, refusal, last = pipeline.ping().execute_command("NOSUCH").echo("x").execute(raise_on_error=False)
    assert (first, type(refusal), last) == (True, nearcast.ResponseError, b"x")
    with pytest.raises(
        nearcast.ResponseError, match=r"^Command # 2 \(NOSUCH \\x1b\) of pipeline caused error"
    ):
        pipeline.ping().execute_command("NOSUCH", "\x1b").execute()


def test_exceptions_are_redis_pys_too():
    ours = {name: value for name, value in vars(nearcast.exceptions).items() if name.endswith("Error")}
    assert ours.pop("ConfigurationError").__bases__ == (nearcast.DataError, ValueError)
    assert ours.pop("_BadValueError").__bases__ == (nearcast.ConfigurationError, TypeError)
    for name in ("NoResponderError", "ResponderError"):
        assert ours.pop(name).__bases__ == (nearcast.RedisError,)
    assert len(ours) > 10
    for name, value in ours.items():
        assert issubclass(value, getattr(redis.exceptions, name))
        assert issubclass(value, nearcast.RedisError)
        assert repr(pickle.loads(pickle.dumps(value("why")))) == f"{name}('why')"


def test_a_subclass_can_wrap_publish(memory_url):
    class Prefixed(nearcast.Redis):
        def __init__(self, prefix):
            super().__init__(memory_url)
            self.prefix = prefix

        def publish(self, channel, message):
            return super().publish(self.prefix + channel, message)

    client = Prefixed("app:")
    with subscribed(client, "app:c"):
        assert client.publish("c", "m") == 1
