"""On Windows: every pair of languages, the C library, the command, the listener, and what only Windows has.

`run.py` runs it. Its name keeps it from being collected on other systems.
"""

import asyncio
import ctypes
import itertools
import os
import subprocess
import sys
import uuid
from pathlib import Path

import nearcast
import nearcast.asyncio
import nearcast.redis_py
import pytest
import redis
import redis.asyncio
from python.support import next_data, run_script, subscribed, wait_until
from tools.exchange import PEERS, exchange
from tools.programs import ROOT, run, started
from tools.servers import PATIENCE, redis_server

STAGE = ROOT / "build" / "windows"
LANGUAGES = {
    "python": [sys.executable, PEERS / "peer.py"],
    "node": ["node", PEERS / "peer.mjs"],
    "c": [STAGE / "peer.exe"],
}
COMMANDS = {
    "rust": [STAGE / "nearcast.exe"],
    "python": [sys.executable, "-m", "nearcast"],
    "node": ["node", ROOT / "bindings-node" / "lib" / "cli.js"],
}


@pytest.fixture(params=["memory", "local", "redis"])
def url(request, private_bus):
    if request.param == "redis":
        with redis_server() as server:
            yield server.url
    else:
        yield private_bus if request.param == "local" else "memory://"


@pytest.mark.parametrize(("publisher", "subscriber"), list(itertools.product(LANGUAGES, repeat=2)))
def test_binary_and_text_cross_unchanged(publisher, subscriber, private_bus, tmp_path):
    exchange(LANGUAGES[publisher], [LANGUAGES[subscriber]], tmp_path)


@pytest.mark.parametrize("program", ["pubsub", "polling", "commands", "loans"])
def test_c(program, url):
    run(STAGE / f"{program}.exe", url)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_the_command_of_each_package_hears_python_and_is_heard(command, private_bus):
    client = nearcast.Redis()
    with started(*command, "subscribe", "in", "--count", 1) as reader:
        client.wait_for_subscribers("in", timeout=PATIENCE)
        client.publish("in", "grüße")
        assert reader.communicate(timeout=PATIENCE)[0] == "in\tgrüße\n"
    pubsub = subscribed(client, "out")
    assert run(*command, "publish", "out", input="世界\r\nsecond\r\n") == "2\n"
    assert [next_data(pubsub), next_data(pubsub)] == ["世界".encode(), b"second"]


def test_top_gets_an_answer_from_a_subscriber(private_bus):
    with subscribed(nearcast.Redis(), "watched"):
        screen = run(*COMMANDS["rust"], "top", "--once")
    assert str(os.getpid()) in screen and "watched" in screen and "paused" not in screen


def test_a_stock_client_joins_through_the_listener(private_bus):
    with started(*COMMANDS["rust"], "serve", "--port", 0) as listener:
        stock = redis.from_url(listener.stdout.readline().split()[-1])
        ours, theirs = subscribed(nearcast.Redis(), "c"), subscribed(stock, "c")
        for payload in [b"small", os.urandom(4 << 20)]:
            assert stock.publish("c", payload) == 2
            assert [next_data(ours), next_data(theirs)] == [payload] * 2
        assert stock.info()["used_memory_rss"] > 0


async def test_redis_py_runs_with_no_server(private_bus):
    blocking = redis.from_url("redis://", connection_class=nearcast.redis_py.Connection)
    waiting = redis.asyncio.from_url("redis://", connection_class=nearcast.redis_py.AsyncConnection)
    blocking.set("k", "v")
    assert await waiting.get("k") == b"v"
    await waiting.aclose()


@pytest.mark.parametrize("loop", ["ProactorEventLoop", "SelectorEventLoop"])
def test_either_of_asyncios_loops_is_woken_and_closes_quietly(loop, private_bus):
    source = """
        import asyncio, sys, threading, warnings
        import nearcast, nearcast.asyncio
        warnings.simplefilter("error")

        async def main():
            async with nearcast.asyncio.Redis().pubsub(ignore_subscribe_messages=True) as pubsub:
                await pubsub.subscribe("c")
                threading.Timer(0.2, nearcast.Redis().publish, ["c", "woken"]).start()
                print((await anext(pubsub.listen()))["data"], len(asyncio.all_tasks()))

        for _ in range(2):
            asyncio.run(main(), loop_factory=getattr(asyncio, sys.argv[1]))
    """
    assert run_script(source, loop, url=private_bus).split() == ["b'woken'", "1"] * 2


async def test_a_killed_subscriber_leaves_the_count(private_bus):
    client = nearcast.asyncio.Redis()
    with started(*COMMANDS["rust"], "subscribe", "c"):
        await asyncio.wait_for(client.wait_for_subscribers("c"), PATIENCE)
    assert await client.pubsub_numsub("c") == [(b"c", 0)]


def test_a_blocked_read_notices_ctrl_c(private_bus):
    source = """
        import _thread, threading, nearcast
        pubsub = nearcast.Redis().pubsub(ignore_subscribe_messages=True)
        pubsub.subscribe("c")
        try:
            threading.Timer(0.5, _thread.interrupt_main).start()
            next(pubsub.listen())
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_script(source, url=private_bus) == "interrupted"


def test_every_spelling_of_a_folder_is_one_bus(tmp_path):
    folder = tmp_path / "bü s" / ("long" * 50) / ("longer" * 30)
    client = nearcast.from_url(f"local://{folder}")
    with subscribed(client, "c"):
        for url in [client.address, f"local:///{folder.as_posix()}", f"LOCAL://{str(folder).swapcase()}\\"]:
            assert nearcast.from_url(url).publish("c", "x") == 1, url


def test_a_folder_with_no_drive_and_a_unix_socket_are_refused_with_the_cause(tmp_path):
    with pytest.raises(ValueError, match="a folder needs its drive"):
        nearcast.from_url("local:///tmp/bus").ping()
    with pytest.raises(Exception, match="no Unix sockets on Windows"):
        nearcast.serve("memory://", unix_socket=tmp_path / "socket")


def test_a_named_bus_lies_in_the_profile_whatever_the_variables_say(monkeypatch, tmp_path):
    name, profile = uuid.uuid4().hex, Path.home()
    with subscribed(nearcast.from_url(f"local://{name}"), "c"):
        for variable in ["USERPROFILE", "LOCALAPPDATA", "TEMP", "TMP"]:
            monkeypatch.setenv(variable, str(tmp_path))
        assert run(*COMMANDS["rust"], "--url", f"local://{name}", "publish", "c", "x") == "1\n"
        assert f"local://{name}\t1 process" in run(*COMMANDS["rust"], "buses").splitlines()
        assert (profile / ".nearcast" / name / "arena").exists()


def access_list(path):
    """In the security descriptor definition language."""
    security, needed, text = ctypes.windll.advapi32, ctypes.c_ulong(), ctypes.c_wchar_p()
    descriptor, list_only = ctypes.create_string_buffer(4096), 4
    assert security.GetFileSecurityW(str(path), list_only, descriptor, 4096, ctypes.byref(needed))
    assert security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, list_only, ctypes.byref(text), None
    )
    return text.value


def grant_everyone(path, rights):
    security, descriptor = ctypes.windll.advapi32, ctypes.c_void_p()
    text = f"{access_list(path)}(A;OICI;{rights};;;WD)"
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        text, 1, ctypes.byref(descriptor), None
    )
    assert security.SetFileSecurityW(str(path), 4, descriptor)


def test_files_are_private_even_in_a_folder_that_others_can_read(private_bus, tmp_path):
    (tmp_path / "bus").mkdir()
    grant_everyone(tmp_path / "bus", "FR")
    client = nearcast.Redis()
    with subscribed(client, "c"):
        client.set("k", "v")
        client.publish("c", bytes(1 << 20))
        lists = {file.suffix: access_list(file) for file in (tmp_path / "bus").iterdir()}
    assert {".keys", ".block", ".subscriptions", ""} <= lists.keys()
    # The user, and the system.
    assert all(text.count("(A;") == 2 and ";WD)" not in text for text in lists.values()), lists


def test_a_folder_that_others_can_write_to_is_refused(private_bus, tmp_path):
    (tmp_path / "bus").mkdir()
    grant_everyone(tmp_path / "bus", "FA")
    refused = subprocess.run([*COMMANDS["rust"], "publish", "c", "x"], capture_output=True, text=True)
    assert refused.returncode == 1 and "other users can write to it (S-1-1-0)" in refused.stderr


def test_a_store_that_another_process_has_open_gives_its_space_back(private_bus, tmp_path):
    def store_bytes():
        return sum(file.stat().st_size for file in (tmp_path / "bus").glob("*.keys"))

    client = nearcast.Redis()
    with started(*COMMANDS["rust"], "serve", "--port", 0) as listener:
        other = redis.from_url(listener.stdout.readline().split()[-1])
        names = [f"large:{number}" for number in range(40)]
        for name in ["kept", *names]:
            client.set(name, name if name == "kept" else bytes(200_000))
        assert other.get("kept") == b"kept" and store_bytes() > 8_000_000
        client.delete(*names)
        wait_until(lambda: store_bytes() < 1_000_000)
        other.set("later", "also")
        assert [other.get("kept"), client.get("later")] == [b"kept", b"also"]


def test_a_durable_stream_outlasts_its_writer(private_bus):
    source = "import nearcast; print(nearcast.Redis().xadd('log', {'n': 1}).decode())"
    ids = [run_script(source, url=f"{private_bus}?durable=true").encode() for _ in range(2)]
    assert nearcast.Redis().xrange("log") == [(each, {b"n": b"1"}) for each in ids]
