"""One seeded script of stream and key methods runs on redis-py with a real Redis, and on nearcast."""

import random
from datetime import timedelta

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio

from .support import on_the_bus, reset_server, settled

# What depends on a clock, on Redis's own data structure, or on a Redis newer than 7.4.
UNCOMPARED = (
    "idle",
    "inactive",
    "time_since",
    "seen-time",
    "active-time",
    "radix",
    "idmp",
    "pids",
    "iids",
    "nacked",
)


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if not str(key).startswith(UNCOMPARED)}
    if isinstance(value, list | tuple):
        return type(value)(map(comparable, value))
    if isinstance(value, Exception):
        return type(value).__name__, "" if isinstance(value, redis.DataError) else str(value)
    return "a time" if isinstance(value, int) and value > 10**12 else value


def random_call(chance, clock):
    def some(**options):
        return dict(chance.sample(sorted(options.items()), chance.randint(0, min(2, len(options)))))

    key, text = chance.choice(["s", "s", "s", b"t", "text"]), chance.choice(["text", "other", "s"])
    group, member = chance.choice(["g", "g", "é"]), chance.choice(["ann", b"bob"])
    ids = [f"{max(1, clock - chance.randrange(60))}-0" for _ in range(8)]
    count, fields = chance.choice([1, 2, 2, 50, 0]), chance.choice([{"a": 1.5, b"": "é"}] * 9 + [{}])
    trimming = some(maxlen=chance.choice([9, 30]), minid=max(0, clock - 200))
    return chance.choice(
        [
            *[("xadd", (key, fields, f"{clock}-*"), some(nomkstream=True))] * 8,
            ("xadd", (key, fields, f"{clock}-*"), {**trimming, "approximate": False}),
            ("xadd", (key, fields, f"{clock}-*"), {"maxlen": 9999, "limit": 5}),
            ("xtrim", (key,), {**trimming, "approximate": False}),
            ("xlen", (key,), {}),
            ("xdel", (key, *ids), {}),
            (chance.choice(["xrange", "xrevrange"]), (key,), some(min=ids[0], max=ids[1], count=count)),
            ("xread", ({key: ids[0], b"t": "0"},), some(count=count, block=1)),
            *[("xreadgroup", (group, member, {key: ">"}), some(count=count, noack=True))] * 2,
            ("xreadgroup", (group, member, {key: "0"}), some(count=count)),
            ("xack", (key, group, *ids), {}),
            ("xgroup_create", (key, group), some(id="0", mkstream=True, entries_read=0)),
            ("xgroup_setid", (key, group, ids[0]), some(entries_read=0)),
            (chance.choice(["xgroup_createconsumer", "xgroup_delconsumer"]), (key, group, member), {}),
            ("xgroup_destroy", (key, "é"), {}),
            ("xpending", (key, group), {}),
            ("xpending_range", (key, group, "-", "+", count), some(consumername=member, idle=0)),
            ("xpending_range", (key, group, None, None, chance.choice([None, 1])), {}),
            ("xclaim", (key, group, member, 0, ids), some(idle=0, retrycount=3, force=True, justid=True)),
            ("xautoclaim", (key, group, member, 0), some(start_id=ids[0], count=count, justid=True)),
            ("xinfo_stream", (key,), some(full=True)),
            ("xinfo_groups", (key,), {}),
            ("xinfo_consumers", (key, group), {}),
            ("mget", chance.choice([([text, key],), (text, "other"), ([],)]), {}),
            ("mset", ({"text": 1, "other": "é"},), {}),
            ("setnx", (text, 2), {}),
            ("psetex", ("other", timedelta(days=9), 3), {}),
            ("getex", (text,), some(ex=99999, px=timedelta(days=1), persist=True)),
            (chance.choice(["getdel", "type"]), (text,), {}),
            ("unlink", ("text", "other"), {}),
            ("scan", (), {"match": "s", "count": 100, **some(_type="stream")}),
            ("dbsize", (), {}),
        ]
    )


async def run_script(library, url, seed):
    chance, log = random.Random(seed), []
    client = library.from_url(url, decode_responses=seed % 2 == 1)
    for clock in range(1, 900):
        pipeline = client.pipeline(transaction=chance.random() < 0.5) if chance.random() < 0.2 else None
        calls = [random_call(chance, clock) for _ in range(3 if pipeline else 1)]
        try:
            outcomes = [getattr(pipeline or client, name)(*args, **options) for name, args, options in calls]
            outcome = await settled(pipeline.execute(False) if pipeline else outcomes[0])
        except redis.RedisError as error:
            outcome = error
        log.append((calls, comparable(outcome)))
    keys = client.scan_iter(count=1)
    log.append(sorted([key async for key in keys] if hasattr(keys, "__aiter__") else keys))
    log.append([await settled(client.flushall()), await settled(client.dbsize())])
    await settled(client.aclose() if hasattr(client, "aclose") else client.close())
    return log


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("stock", "ours"), [(redis, nearcast), (redis.asyncio, nearcast.asyncio)])
async def test_streams_answer_as_redis_py_does(stock, ours, seed, redis_url, url):
    expected = await run_script(stock, redis_url, seed)
    reset_server(redis_url)
    for step, theirs in zip(await run_script(ours, url, seed), expected, strict=True):
        assert step == theirs
    assert sum(isinstance(outcome, list) and len(outcome) > 1 for _, outcome in expected[:-2]) > 100


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("library", [redis, redis.asyncio])
async def test_redis_py_gets_the_same_from_our_connection_class(library, seed, redis_url, local_url):
    expected = await run_script(library, redis_url, seed)
    for step, theirs in zip(await run_script(on_the_bus(library), local_url, seed), expected, strict=True):
        assert step == theirs
