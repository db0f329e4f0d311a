"""Blocking reads and `follow`."""

import asyncio
import signal
import subprocess
import sys
import time
from itertools import islice

import nearcast
import nearcast.asyncio
import pytest
from tools.servers import PATIENCE

from .support import in_thread, line_of, output_of, script, wait_until


def add(client, *numbers):
    for number in numbers:
        client.xadd("s", {"n": number}, id=number)


def numbers(entries):
    return [int(fields[b"n"]) for _, fields in entries]


def test_a_follower_gives_history_then_live_entries_and_reports_a_gap(client):
    add(client, 1, 2, 3)
    gaps = []
    everything, live = client.follow("s", "0"), client.follow("s", on_gap=gaps.append)
    assert next(everything) == (b"1-0", {b"n": b"1"})
    rest = in_thread(lambda: numbers(islice(everything, 4)))
    add(client, 4, 5)
    assert rest() == [2, 3, 4, 5]
    client.xtrim("s", 1, approximate=False)
    assert (numbers([next(live)]), gaps) == ([5], [1])


def test_a_gap_with_no_handler_is_logged(client, caplog):
    add(client, 1, 2)
    client.xtrim("s", 1, approximate=False)
    assert numbers([next(client.follow("s", after=0))]) == [2]
    assert "lost 1 message" in caplog.text


@pytest.mark.parametrize(
    "options", [{"after": "soon"}, {"after": []}, {"consumer": "me"}, {"group": "g", "claim_after": 0}]
)
def test_bad_options_are_refused_by_the_call(client, options):
    with pytest.raises(nearcast.DataError):
        client.follow("s", **options)


def test_an_entry_whose_loop_raises_goes_to_the_next_member(client):
    add(client, 1, 2, 3)
    with pytest.raises(ZeroDivisionError):
        for _, fields in client.follow("s", "0", group="g"):
            print(1 / (2 - int(fields[b"n"])))
    with client.follow("s", group="g") as member:
        assert sorted(numbers(islice(member, 2))) == [2, 3]
    assert next(member, None) is None
    assert client.xpending("s", "g")["pending"] == 1


def test_closing_ends_a_wait_in_another_thread(client):
    follower = client.follow("s", group="g")
    entries = in_thread(list, follower)
    time.sleep(0.05)
    follower.close()
    assert entries() == []
    wait_until(lambda: client.xinfo_consumers("s", "g") == [])

    def has_ended(call):
        def attempt():
            with pytest.raises(nearcast.ConnectionError, match="closed while"):
                call()
            ended.append(True)

        ended = []
        outcome = in_thread(attempt)
        wait_until(lambda: client.close() or ended)
        outcome()

    has_ended(lambda: client.xread({"s": "$"}, block=0))
    has_ended(lambda: next(client.follow("s")))
    assert client.xlen("s") == 0


@pytest.mark.usefixtures("children_take_ctrl_c")
@pytest.mark.parametrize("call", ["r.xread({'s': '0'}, block=0)", "next(entries)"])
def test_ctrl_c_ends_a_wait_and_loses_nothing(url, call):
    source = f"""
        import nearcast
        r = nearcast.Redis()
        entries = r.follow("s", group="g")
        try:
            print("waiting")
            {call}
        except KeyboardInterrupt:
            r.xadd("s", {{"n": 1}}, id=1)
            print(next(entries))
    """
    with script(source, url=url) as child:
        assert line_of(child) == "waiting"
        time.sleep(0.05)
        child.send_signal(signal.SIGINT)
        assert output_of(child) == "(b'1-0', {b'n': b'1'})"


async def test_a_blocked_task_holds_up_no_other_call(url):
    client = nearcast.asyncio.from_url(url)
    reads = [asyncio.create_task(client.xread({"s": "0"}, block=0)) for _ in range(3)]
    await asyncio.sleep(0.02)
    assert (await client.incr("n"), await client.publish("c", "m")) == (1, 0)
    await client.xadd("s", {"n": 1}, id=1)
    assert await asyncio.gather(*reads) == [[[b"s", [(b"1-0", {b"n": b"1"})]]]] * 3
    blocked = asyncio.create_task(client.xread({"s": "$"}, block=0))
    await asyncio.sleep(0)
    await client.aclose()
    with pytest.raises(nearcast.ConnectionError):
        await blocked


@pytest.mark.parametrize("turns", range(5))
async def test_a_cancelled_read_takes_no_entry(embedded_url, turns):
    client, writer = nearcast.asyncio.from_url(embedded_url), nearcast.from_url(embedded_url)
    writer.xgroup_create("s", "g", mkstream=True)
    read = asyncio.create_task(client.xreadgroup("g", "me", {"s": ">"}, block=0))
    await asyncio.sleep(0)
    add(writer, 1)
    for _ in range(turns):
        await asyncio.sleep(0)
    read.cancel()
    await asyncio.wait([read])
    assert len(writer.xreadgroup("g", "other", {"s": ">"}) if read.cancelled() else read.result()) == 1


@pytest.mark.parametrize("group", [None, "g"])
async def test_an_async_follower_loses_nothing_to_timeouts(url, group):
    client, seen = nearcast.asyncio.from_url(url), []
    await client.xadd("s", {"n": 0}, id="0-1")
    follower = client.follow("s", group=group)
    await client.xadd("s", {"n": 1}, id=1)
    writer = in_thread(add, nearcast.from_url(url), *range(2, 400))
    deadline = time.monotonic() + PATIENCE
    while len(seen) < 399 and time.monotonic() < deadline:
        read = asyncio.ensure_future(anext(follower))
        await asyncio.wait([read], timeout=len(seen) % 3 * 0.0002 or 0.001)
        read.cancel()
        await asyncio.wait([read])
        seen += [] if read.cancelled() else numbers([read.result()])
    writer()
    assert seen == [*range(1, 400)]
    waiting = asyncio.ensure_future(anext(follower, "ended"))
    await asyncio.sleep(0.01)
    await follower.aclose()
    assert await waiting == "ended"


async def test_an_async_gap_handler_is_awaited(url):
    client, gaps = nearcast.asyncio.from_url(url), asyncio.Queue()
    add(nearcast.from_url(url), 1, 2, 3)
    await client.xtrim("s", 1, approximate=False)
    async with client.follow("s", "0", on_gap=gaps.put) as follower:
        assert (numbers([await anext(follower)]), gaps.get_nowait()) == ([3], 2)


def test_durability_is_an_option_and_a_part_of_the_address(memory_url):
    for make in (
        lambda: nearcast.from_url(memory_url, durable=True),
        lambda: nearcast.from_url(f"{memory_url}?durable=True"),
    ):
        with pytest.raises(nearcast.ConfigurationError, match="durable"):
            make()
    assert nearcast.from_url(f"{memory_url}?durable=false").ping()


SMALL_SHM = """
import nearcast, os, shutil, time
r, value = nearcast.from_url("local://"), b"x" * 10_000
free = lambda: shutil.disk_usage("/dev/shm").free
r.set("first", 1)
before = free()

def fill(write):
    try:
        for count in range(20_000):
            write(count)
    except nearcast.RedisError as refusal:
        return count, refusal

print(int(r.config_get("maxmemory")["maxmemory"]) >> 20)
count, refusal = fill(lambda _: r.xadd("s", {"v": value}))
assert isinstance(refusal, nearcast.OutOfMemoryError) and r.xlen("s") == count > 1_000, refusal
r.config_set("maxmemory", 0)
more, refusal = fill(lambda _: r.xadd("s", {"v": value}))
assert "space" in str(refusal) and r.xlen("s") == count + more > 1_500, refusal
assert free() > 32 << 20, "publishing keeps room for the largest payload"
with open("/dev/shm/rest", "wb", buffering=0) as rest:
    rest.write(bytes(free()))
assert free() == 0 and r.xread({"s": "$"}, block=20) == []
os.remove("/dev/shm/rest")
assert r.xtrim("s", 10, approximate=False) == count + more - 10
r.flushdb()
while before - free() >= 4 << 20:
    time.sleep(0.01)
r.config_set("maxmemory-policy", "allkeys-lru")
assert fill(lambda count: r.set(count, value)) is None
print(r.get(19_999) == value, r.get(0), r.publish("c", "m"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it mounts a file system")
def test_a_small_file_system_refuses_or_evicts_and_gets_its_space_back():
    mount = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        "-",
        sys.executable,
        "-c",
        SMALL_SHM,
    ]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.stderr, ended.stdout.split()) == ("", ["16", "True", "None", "0"])
