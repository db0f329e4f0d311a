"""Scripts, locks and the commands that came with them, beside redis-py's own."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from itertools import pairwise
from random import Random

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio
import redis.asyncio.lock
import redis.lock
from nearcast.redis_py import AsyncConnection, Connection
from redis.exceptions import LockError, LockNotOwnedError, NoScriptError

from .support import WITHOUT_REDIS_PY, in_thread, settled, wait_until

# The last two are the stock clients on a real server, which shows that the tests expect the right thing.
CLIENTS = {
    "blocking": nearcast.from_url,
    "asyncio": nearcast.asyncio.from_url,
    "stock blocking": lambda url, **options: redis.from_url(
        "redis://", connection_class=Connection.at(url), **options
    ),
    "stock asyncio": lambda url, **options: redis.asyncio.from_url(
        "redis://", connection_class=AsyncConnection.at(url), **options
    ),
    "redis-py": redis.from_url,
    "redis-py asyncio": redis.asyncio.from_url,
}
PLACES = [(name, "redis" if "redis-py" in name else "local") for name in CLIENTS]
PLACES += [("blocking", "memory"), ("blocking", "redis"), ("asyncio", "redis")]


@pytest.fixture(params=PLACES, ids=" on ".join)
async def connect(request):
    name, kind = request.param
    url, made = request.getfixturevalue(f"{kind}_url"), []
    yield lambda **options: made.append(CLIENTS[name](url, **options)) or made[-1]
    for client in made:
        await settled(getattr(client, "aclose", client.close)())


async def test_the_script_commands(connect):
    r, source = connect(), "return {KEYS[1], ARGV[1], redis.call('exists', KEYS[1])}"
    assert await settled(r.script_flush()) is True
    assert await settled(r.eval(source, 1, "k", 2)) == [b"k", b"2", 0]
    sha = await settled(r.script_load(source))
    assert await settled(r.script_exists(sha, "0" * 40)) == [True, False]
    assert (
        await settled(r.evalsha(sha, 1, "k", "v"))
        == await settled(r.evalsha_ro(sha, 1, "k", "v"))
        == [b"k", b"v", 0]
    )
    with pytest.raises(NoScriptError, match=r"^No matching script"):
        await settled(r.evalsha("0" * 40, 0))
    with pytest.raises(redis.ResponseError, match=r"^Write commands are not allowed"):
        await settled(r.eval_ro("redis.call('del', 'k')", 0))


async def test_a_registered_script_is_loaded_when_it_has_to_be(connect):
    r = connect(decode_responses=True)
    add = r.register_script("return 'é' .. redis.call('incrby', KEYS[1], ARGV[1])")
    assert await settled(add(["n"], [2])) == "é2"
    assert await settled(r.script_exists(add.sha)) == [True]
    await settled(r.script_flush())
    assert await settled(add(keys=["n"], args=iter([3]))) == "é5"
    await settled(r.script_flush())
    pipeline = r.pipeline()
    assert await settled(add(["n"], [1], client=pipeline)) is pipeline
    assert await settled(pipeline.get("n").execute()) == ["é6", "6"]


async def test_the_commands_that_edit_move_and_date_keys(connect):
    pipeline, later = connect().pipeline(), datetime.fromtimestamp(4e9)
    calls = [
        (pipeline.msetnx({"a": "x", "b": 1}), True),
        (pipeline.append("a", "yz"), 3),
        (pipeline.setrange("a", 1, "Y"), 3),
        (pipeline.getrange("a", 1, -1), b"Yz"),
        (pipeline.strlen("a"), 3),
        (pipeline.getset("a", "new"), b"xYz"),
        (pipeline.incrbyfloat("b", 0.5), 1.5),
        (pipeline.expireat("a", later), True),
        (pipeline.pexpireat("a", later, gt=True), False),
        (pipeline.copy("a", "b", replace=True), True),
        (pipeline.copy("a", "a", destination_db=1), True),
        (pipeline.renamenx("a", "b"), False),
        (pipeline.rename("b", "c"), True),
        (pipeline.expiretime("c"), 4_000_000_000),
        (pipeline.pexpiretime("b"), -2),
        (pipeline.touch("a", "b", "c"), 2),
    ]
    *replies, (seconds, _) = await settled(pipeline.time().execute())
    assert [(type(reply), reply) for reply in replies] == [(type(reply), reply) for _, reply in calls]
    assert abs(seconds - time.time()) < 600


async def test_conditions_on_a_value(embedded_url):
    r = nearcast.from_url(embedded_url)
    assert [r.set("a", 1, ifeq=0), r.set("a", 1, ifne=0), r.set("a", 2, ifeq=1, get=True)] == [
        None,
        True,
        b"1",
    ]
    assert [r.delex("a", ifeq=1), r.delex("a", ifne=2), r.delex("a", ifeq=2)] == [0, 0, 1]
    with pytest.raises(nearcast.DataError, match="mutually exclusive"):
        r.set("a", 1, nx=True, ifeq=1)


async def test_claiming_and_deleting_only_what_groups_have_finished(embedded_url):
    r = nearcast.from_url(embedded_url, decode_responses=True)
    r.xgroup_create("s", "g", "0", mkstream=True)
    for number in range(1, 5):
        r.xadd("s", {"n": number}, id=number, maxlen=1, ref_policy="ACKED")
    assert r.xreadgroup("g", "ann", {"s": ">"}, 1, claim_min_idle_time=0) == [
        ["s", [("1-0", {"n": "1"}, 0, 0)]]
    ]
    [(_, entries)] = r.xreadgroup("g", "bob", {"s": ">"}, 3, claim_min_idle_time=0)
    assert [(id, deliveries) for id, _, _, deliveries in entries] == [("1-0", 1), ("2-0", 0), ("3-0", 0)]
    assert r.xackdel("s", "g", 1, 4, ref_policy="ACKED") == [1, -1]
    assert r.xdelex("s", 2, 4, ref_policy="ACKED") == [2, 2]
    assert r.xtrim("s", 2, ref_policy="DELREF") == 1
    assert r.xpending("s", "g")["pending"] == 1


async def test_a_lock_is_held_by_one_and_released_only_by_its_holder(connect):
    r = connect(decode_responses=True)
    mine, other = r.lock("cron", timeout=100), connect().lock("cron", timeout=100, sleep=0.01)
    assert await settled(mine.acquire(token="é")) is True
    assert await settled(other.acquire(blocking=False)) is False
    assert await settled(other.acquire(blocking_timeout=0.05)) is False
    assert [await settled(ask()) for ask in (mine.owned, other.owned, other.locked)] == [True, False, True]
    for misuse in (other.release, other.reacquire, lambda: other.extend(1)):
        with pytest.raises(LockError, match="unlocked") as raised:
            await settled(misuse())
        assert raised.value.lock_name == "cron"

    for prolong, seconds in [
        (lambda: mine.extend(900), 1000),
        (lambda: mine.extend(500, True), 500),
        (mine.reacquire, 100),
    ]:
        assert await settled(prolong()) is True
        assert seconds - 90 < await settled(r.ttl("cron")) <= seconds
    await settled(r.pexpire("cron", 1))
    assert await settled(other.acquire()) is True
    for too_late in (mine.reacquire, lambda: mine.extend(1), mine.release):
        with pytest.raises(LockNotOwnedError, match="no longer owned"):
            await settled(too_late())
    assert await settled(other.owned()) is True
    await settled(other.release())
    assert await settled(other.locked()) is False


async def hold(lock, inside):
    if hasattr(lock, "__aenter__"):
        async with lock:
            await inside()
    else:
        with lock:
            inside()


async def test_a_lock_as_a_context_manager(connect, caplog):
    r = connect()
    await hold(r.lock("cron"), lambda: r.rename("cron", "cron"))
    assert await settled(r.exists("cron")) == 0
    with pytest.raises(LockNotOwnedError):
        await hold(r.lock("cron"), lambda: r.delete("cron"))
    await hold(r.lock("cron", raise_on_release_error=False), lambda: r.set("cron", "another's"))
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    with pytest.raises(LockError, match="Unable to acquire"):
        await hold(r.lock("cron", blocking=False), pytest.fail)
    forever = r.lock("other")
    await settled(forever.acquire())
    with pytest.raises(LockError, match="no timeout"):
        await settled(forever.extend(1))


@pytest.mark.parametrize("kind", ["durable", "redis"])
async def test_a_task_that_is_cancelled_at_any_step_leaves_its_lock_free(kind, redis_url, tmp_path):
    url = redis_url if kind == "redis" else f"local://{tmp_path}/bus?durable=true"
    async with nearcast.asyncio.from_url(url) as r:
        for step in range(60):
            await r.script_flush()
            task = asyncio.create_task(hold(r.lock(f"cron:{step}"), lambda: asyncio.sleep(0)))
            for _ in range(step % 20):
                await asyncio.sleep(step // 20 * 0.0001)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() or task.result() is None
        with nearcast.from_url(url) as other:
            await asyncio.to_thread(wait_until, lambda: other.keys("cron:*") == [])


async def test_a_lock_on_a_pipeline_queues_its_commands(connect):
    pipeline = connect().pipeline()
    await hold(pipeline.lock("cron"), lambda: pipeline.exists("cron"))
    assert await settled(pipeline.exists("cron").execute()) == [True, 1, 1, 0]


@pytest.mark.parametrize(
    ("library", "stock"), [(nearcast, redis.lock.Lock), (nearcast.asyncio, redis.asyncio.lock.Lock)]
)
@pytest.mark.parametrize("order", [1, -1])
async def test_the_stock_lock_class_works_on_either_client_whichever_came_first(
    library, stock, order, local_url, redis_url
):
    fresh = type("Lock", (stock,), dict.fromkeys(["lua_release", "lua_extend", "lua_reacquire"]))
    theirs = (redis.asyncio if library is nearcast.asyncio else redis).from_url(redis_url)
    for r in [library.from_url(local_url, decode_responses=True), theirs][::order]:
        await settled(r.script_flush())
        await hold(lock := r.lock("cron", lock_class=fresh), lock.owned)
        assert await settled(r.exists("cron")) == 0


def test_only_the_thread_that_acquired_a_lock_releases_it_unless_it_is_shared(client):
    own, shared = client.lock("own"), client.lock("shared", thread_local=False)
    assert own.acquire() and shared.acquire()
    with pytest.raises(LockError):
        in_thread(own.release)()
    in_thread(shared.release)()
    assert (own.owned(), shared.locked()) == (True, False)


def test_a_lock_needs_no_redis_py_and_is_not_imported_until_it_is_used():
    program = """
import nearcast
r = nearcast.Redis()
assert "nearcast.lock" not in sys.modules and "hashlib" not in sys.modules
with r.lock("cron"):
    assert not r.lock("cron").acquire(blocking=False)
assert issubclass(nearcast.exceptions.LockNotOwnedError, ValueError) and not r.exists("cron")
"""
    subprocess.run([sys.executable, "-c", WITHOUT_REDIS_PY + program], check=True)


def test_a_script_has_a_decimal_point_whatever_the_locale_of_its_program(tmp_path):
    (tmp_path / "map").write_text("<escape_char> /\nCHARMAP\n<U0000>..<U007F> /x00\nEND CHARMAP\n")
    (tmp_path / "source").write_text('LC_NUMERIC\ndecimal_point ","\ngrouping -1\nEND LC_NUMERIC\n')
    # It writes the locale, and exits with an error for the categories that are missing.
    subprocess.run(
        ["localedef", "--quiet", "-c", "-f./map", "-i./source", "./comma"], cwd=tmp_path, check=False
    )
    program = """
import locale, nearcast
locale.setlocale(locale.LC_NUMERIC, "comma")
assert nearcast.from_url("memory://").eval("return tostring(ARGV[1] + 0.25)", 0, "1.5") == b"1.75"
assert locale.localeconv()["decimal_point"] == ","
"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"LOCPATH": str(tmp_path)}, check=True)


TIMEOUT = 0.25
# A turn logs the times before and after the try that won it, and then the time before its release.
CONTENDER = f"""
import os, sys, time
url, kind, log = sys.argv[1], sys.argv[2], os.open(sys.argv[3], os.O_WRONLY | os.O_APPEND)
if kind == "stock":
    import redis, nearcast.redis_py
    r = redis.from_url("redis://", connection_class=nearcast.redis_py.Connection.at(url))
else:
    import nearcast
    r = nearcast.from_url(url)
lock = r.lock("cron", timeout={TIMEOUT})
while True:
    asked = time.time()
    if lock.acquire(blocking=False):
        token = lock.local.token.decode()
        os.write(log, f"{{token}} {{os.getpid()}} {{asked}} {{time.time()}}\\n".encode())
        time.sleep(0.0005)
        os.write(log, f"{{token}} {{time.time()}}\\n".encode())
        try:
            lock.release()
        except ValueError:
            pass
    time.sleep(0.0002)
"""


def test_processes_that_are_killed_and_paused_never_both_hold_a_lock_within_its_timeout(local_url, tmp_path):
    log, random = tmp_path / "turns", Random(1)
    log.touch()

    def start(kind):
        return subprocess.Popen([sys.executable, "-c", CONTENDER, local_url, kind, log])

    def wait_for_a_turn(process):
        seen = log.stat().st_size
        with log.open() as turns:
            turns.seek(seen)
            wait_until(lambda: process.poll() is not None or f" {process.pid} " in turns.read())
        assert process.poll() is None

    kinds = ["ours", "ours", "ours", "stock"]
    processes = [*map(start, kinds)]
    try:
        for turn in range(int(os.environ.get("NEARCAST_TEST_LOCK_FAULTS", 16))):
            wait_for_a_turn(victim := processes[index := random.randrange(len(kinds))])
            if turn % 2:
                victim.kill()
                victim.wait()
                processes[index] = start(kinds[index])
            else:
                victim.send_signal(signal.SIGSTOP)
                time.sleep(random.choice([0.02, 1.5 * TIMEOUT]))
                victim.send_signal(signal.SIGCONT)
        for process in processes:
            wait_for_a_turn(process)
    finally:
        for process in processes:
            process.kill()
            process.wait()

    lines = [line.split() for line in log.read_text().splitlines()]
    released = {line[0]: float(line[1]) for line in lines if len(line) == 2}
    # A deadline is in whole milliseconds, so it may come one sooner.
    held = [
        (float(got), min(float(asked) + TIMEOUT - 0.001, released.get(token, float("inf"))))
        for token, _, asked, got in (line for line in lines if len(line) == 4)
    ]
    held = sorted((start, end) for start, end in held if start < end)
    assert len(held) > 50
    assert [(one, other) for one, other in pairwise(held) if other[0] < one[1]] == []
