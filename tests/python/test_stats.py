"""`stats()`, `nearcast top --json` and `nearcast metrics`."""

import json
import os

import nearcast
import nearcast.asyncio
import pytest
from prometheus_client.parser import text_string_to_metric_families

from .support import output_of, python, settled, subscribed

HOSTILE = ['a"} 1\nnearcast_fake{x="', "back\\slash\\", "\\n", "\n", "é€", "", "# HELP", "a,b=c"]
UNPRINTABLE = [b"\x1b[2J", b"\r", b"\xff", b"\x00", "\u2028".encode(), "\x9b".encode()]


@pytest.mark.parametrize("library", [nearcast, nearcast.asyncio])
async def test_stats_shows_channels_and_streams(library, client, url):
    _subscribers = subscribed(client, "a", b"\xff"), subscribed(client, "a")
    client.xadd("jobs", {"n": 1}), client.xadd("jobs", {"n": 2}), client.set("text", 1)
    client.xgroup_create("jobs", "workers", "0"), client.xreadgroup("workers", "me", {"jobs": ">"}, count=1)
    stats = await settled(library.from_url(url).stats())
    assert stats["address"] == client.address
    channels = [(one.get("name"), one.get("name_hex"), one["subscribers"]) for one in stats["channels"]]
    assert channels == [("a", None, 2), (None, "ff", 1)]
    jobs = {"waiting": 1, "running": 1, "retrying": 0, "dead": 0}
    groups = [{"name": "workers", "consumers": 1, "pending": 1, "lag": 1, "jobs": jobs}]
    assert (stats["streams"], stats["streams_partial"]) == (
        [{"name": "jobs", "length": 2, "groups": groups}],
        False,
    )
    pids = [] if url.startswith("redis") else [os.getpid()]
    assert [one["pid"] for one in stats["processes"]] == stats["channels"][0]["pids"] == pids


def test_publishes_are_counted_and_unheard_ones_named_with_no_store_made(local_url, tmp_path):
    client = nearcast.from_url(local_url)
    _subscriber = subscribed(client, "heard")
    for channel in ("heard", "unheard", "unheard", "long" * 100):
        client.publish(channel, "m")
    stats = client.stats()
    assert [(one["published"], one["unheard"]) for one in stats["processes"]] == [(4, 3)]
    assert stats["processes"][0]["messages_per_second"] is None
    unheard = {one["name"]: (one["name_is_cut_short"], one["pid"]) for one in stats["unheard"]}
    assert unheard == {"unheard": (False, os.getpid()), "long" * 40: (True, os.getpid())}
    assert not list(tmp_path.glob("bus/*.keys"))


def test_hostile_names_stay_data_in_each_format(shared_url):
    client = nearcast.from_url(shared_url)
    _subscriber = subscribed(client, *HOSTILE, *UNPRINTABLE)
    for name in [*HOSTILE, *UNPRINTABLE]:
        client.xgroup_create(name, name, mkstream=True)
    outputs = {}
    for arguments in ("metrics", "top --json", "top", "channels"):
        with python("-m", "nearcast", *arguments.split(), url=shared_url) as command:
            outputs[arguments] = output_of(command)
        assert not set(outputs[arguments]) & set("\x1b\r\x00\u2028\x9b")

    def name(labels, key):
        return bytes.fromhex(labels[f"{key}_hex"]) if f"{key}_hex" in labels else labels[key].encode()

    expected = sorted([*map(str.encode, HOSTILE), *UNPRINTABLE])
    families = {family.name: family.samples for family in text_string_to_metric_families(outputs["metrics"])}
    assert sorted(name(sample.labels, "name") for sample in families["nearcast_subscriptions"]) == expected
    assert sorted(name(sample.labels, "group") for sample in families["nearcast_group_lag"]) == expected
    assert "nearcast_fake" not in families
    assert len(families["nearcast_process_published"]) == shared_url.startswith("local")
    assert sorted(name(one, "name") for one in json.loads(outputs["top --json"])["channels"]) == expected


def test_a_missing_method_says_what_to_do(memory_url):
    class Hashes:
        def hget(self):
            return "mine"

    class Mine(nearcast.Redis, Hashes):
        pass

    client = Mine.from_url(memory_url)
    for target in (client, client.pipeline(), nearcast.asyncio.from_url(memory_url)):
        with pytest.raises(AttributeError, match=r"nearcast has no hset\(\)\. .*execute_command"):
            target.hset("hash", "a", 1)
    with pytest.raises(AttributeError, match=r"nearcast has no rpush\(\)\. .*jobs\(\)"):
        client.rpush("name")
    assert (client.hget(), hasattr(client, "lpush")) == ("mine", False)
