"""Services and watchers, as Python's clients convert and wait for them. Core's tests have the rules."""

import asyncio
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import nearcast
import nearcast.asyncio
import pytest
import redis
from tools.servers import PATIENCE

from .support import in_thread, line_of, output_of, run_script, samples_in, script, subscribed, wait_until

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")


@contextmanager
def responding(url, name="upper"):
    with nearcast.from_url(url).requests(name) as requests:
        served = in_thread(lambda: [request.reply(request.data.upper()) for request in requests])
        yield
    served()


def test_a_blocking_client_calls_and_responds(url):
    r = nearcast.from_url(url, decode_responses=True)
    with pytest.raises(nearcast.NoResponderError, match="'job' has no responder"):
        r.request("job", "x")
    with pytest.raises(nearcast.TimeoutError, match="responders"):
        r.wait_for_responders("job", timeout=0)
    with r.requests("job") as requests:
        assert r.wait_for_responders("job") == 1
        reply = in_thread(r.request, "job", "é")
        request = next(requests)
        request.reply(request.data * 2)
        assert reply() == "éé"
        with pytest.raises(nearcast.DataError, match="answered already"):
            request.reply("again")

        reply = in_thread(r.request, "job", "x")
        next(requests).fail(KeyError())
        with pytest.raises(nearcast.ResponderError, match=r"^KeyError$"):
            reply()
        with pytest.raises(ValueError, match="negative"):
            r.request("job", "x", timeout=-1)

        reply = in_thread(r.request, "job", "x")
        request = next(requests)
        with pytest.raises(nearcast.DataError, match="NoneType"):
            request.reply(None)
        request.fail(ValueError("no reply"))
        with pytest.raises(nearcast.ResponderError, match=r"^no reply$"):
            reply()

        reply = in_thread(r.request, "job", "x")
        next(requests)
        with pytest.raises(nearcast.ResponderError, match="dropped"):
            reply()

        assert r.dispatch("job", 7) is None
        assert next(requests).data == "7"
        with pytest.raises(nearcast.TimeoutError, match="'job'"):
            r.request("job", "x", timeout=0.01)
    assert list(requests) == []
    r.close()
    wait_until(lambda: not r.pubsub_shardchannels())


def test_a_request_that_cannot_be_decoded_fails_and_the_loop_goes_on(url, caplog):
    r = nearcast.from_url(url, decode_responses=True)
    with r.requests("job") as requests:
        taken = in_thread(next, requests)
        with pytest.raises(nearcast.ResponderError, match="could not decode a request: UnicodeDecodeError"):
            r.request("job", b"\xff")
        r.dispatch("job", "good")
        assert taken().data == "good"
    assert "could not decode" in caplog.text


def test_threads_share_a_client_and_a_responder(client):
    def respond():
        for request in requests:
            request.reply(request.data)

    with ThreadPoolExecutor(12) as pool, client.requests("echo") as requests:
        responders = [pool.submit(respond) for _ in range(4)]
        replies = list(pool.map(lambda number: int(client.request("echo", number)), range(2000)))
    assert replies == list(range(2000))
    assert [responder.result() for responder in responders] == [None] * 4


def test_closing_the_client_ends_a_request(client, url):
    with nearcast.from_url(url).requests("job") as requests:
        reply = in_thread(client.request, "job", "x", None)
        _held = next(requests)
        client.close()
        with pytest.raises(nearcast.ConnectionError, match="closed"):
            reply()


async def test_closing_the_client_closes_the_responders_whose_loops_it_ends(client, url):
    blocking, r = nearcast.from_url(url), nearcast.asyncio.from_url(url)
    responders = blocking.requests("job"), await r.requests("job")
    reads = [
        asyncio.ensure_future(asyncio.to_thread(next, responders[0])),
        asyncio.ensure_future(anext(responders[1])),
    ]
    # A close ends only a read that has begun.
    while (await asyncio.wait(reads, timeout=0.05))[1]:
        blocking.close()
        await r.aclose()
    assert [type(read.exception()) for read in reads] == [nearcast.ConnectionError] * 2
    with pytest.raises(nearcast.NoResponderError):
        client.dispatch("job", "x")


async def test_tasks_call_and_respond_and_may_be_cancelled(url):
    r = nearcast.asyncio.from_url(url)
    async with r.requests("job") as requests:
        assert await r.wait_for_responders("job") == 1
        calls = [asyncio.create_task(r.request("job", number)) for number in range(300)]
        taken = [await anext(requests) for _ in calls]
        for call in calls[::3]:
            call.cancel()
        for request in taken[::3]:
            await request.reply("late")
        for request in taken[1::3]:
            request.reply(request.data)
        await asyncio.to_thread(lambda: [request.reply(request.data) for request in taken[2::3]])
        answered = {int(request.data) for request in taken[1::3] + taken[2::3]}
        for number, call in enumerate(calls):
            if number % 3:
                assert await call == (b"%d" % number if number in answered else b"late")

        call = asyncio.create_task(r.request("job", "x"))
        await asyncio.create_task((await anext(requests)).fail("no"))
        with pytest.raises(nearcast.asyncio.ResponderError, match=r"^no$"):
            await call
        await r.dispatch("job", "once")
        assert (await anext(requests)).data == b"once"
    await r.aclose()
    wait_until(lambda: not nearcast.from_url(url).pubsub_shardchannels())


async def test_watchers_hear_of_subscribers(url):
    r = nearcast.from_url(url, decode_responses=True)
    ann = subscribed(r, "online:ann")
    with r.watch_channels("online:*") as blocking:
        async with nearcast.asyncio.from_url(url).watch_channels("online:*") as watcher:
            assert (next(blocking), await anext(watcher)) == (("online:ann", 1), (b"online:ann", 1))
            ann.close()
            assert (await anext(watcher), next(blocking)) == ((b"online:ann", 0), ("online:ann", 0))


def test_a_death_fails_the_request_and_reaches_a_watcher(shared_url):
    source = """
        import sys, nearcast
        r = nearcast.Redis()
        online, requests = r.pubsub(), r.requests("job")
        online.subscribe("online:worker")
        request = next(requests)
        print("taken")
        sys.stdin.read()
    """
    r = nearcast.from_url(shared_url)
    with script(source, url=shared_url) as worker, r.watch_channels("online:*") as watcher:
        assert next(watcher) == (b"online:worker", 1)
        reply = in_thread(r.request, "job", "x", None)
        assert line_of(worker) == "taken"
        worker.kill()
        with pytest.raises(nearcast.ResponderError, match="died"):
            reply()
        assert next(watcher) == (b"online:worker", 0)


@pytest.mark.parametrize("size", [6_000_000, 6 << 20])
@pytest.mark.parametrize("method", ["dispatch", "request"])
def test_a_loan_is_not_copied(local_url, method, size):
    numpy = pytest.importorskip("numpy")
    r = nearcast.from_url(local_url)
    with r.requests("detect", copy=False) as requests:
        frame = r.loan(size)
        pixels = numpy.frombuffer(frame, "u1")
        pixels[:] = 7
        written_at = pixels.ctypes.data
        del pixels
        sent = in_thread(getattr(r, method), "detect", frame)
        request = next(requests)
        assert request.data.readonly and request.data == b"\7" * size
        request.reply("seen")
        sent()
        assert file_behind(numpy.frombuffer(request.data, "u1").ctypes.data) == file_behind(written_at)


def file_behind(address):
    with open("/proc/self/maps") as mappings:
        for start, end, path in re.findall(r"^(\w+)-(\w+) .* (/\S+)$", mappings.read(), re.MULTILINE):
            if int(start, 16) <= address < int(end, 16):
                return path
    pytest.fail("the bytes are not in shared memory")


@needs_fork
def test_after_a_fork_each_process_gets_its_own_replies(shared_url):
    source = """
        import os, nearcast
        r = nearcast.Redis(decode_responses=True)
        mine, other = r.requests("mine"), nearcast.Redis()
        r.request("upper", "first")
        child = os.fork()
        for number in range(500):
            assert r.request("upper", f"p{child} n{number}") == f"P{child} N{number}"
        if child == 0:
            try:
                next(mine)
            except nearcast.DataError as error:
                print(error, flush=True)
            del mine
            os._exit(0)
        assert os.wait()[1] == 0
        other.dispatch("mine", "still the parent's")
        print(next(mine).data)
    """
    with responding(shared_url):
        refusal, data = run_script(source, url=shared_url).splitlines()
    assert "fork" in refusal and data == "still the parent's"


@pytest.mark.parametrize("patch", ["gevent.monkey.patch_all", "eventlet.monkey_patch"])
def test_greenlets_call_each_other(url, patch):
    source = f"""
        import warnings; warnings.simplefilter("ignore")
        import {patch.rpartition(".")[0]}; {patch}()
        import threading, nearcast
        r, replies = nearcast.Redis(), {{}}
        requests = r.requests("echo")
        def ask(number):
            replies[number] = int(r.request("echo", number))
        callers = [threading.Thread(target=ask, args=[number]) for number in range(50)]
        for caller in callers:
            caller.start()
        for request in [next(requests) for _ in callers]:
            request.reply(request.data)
        for caller in callers:
            caller.join()
        print(replies == {{number: number for number in range(50)}})
    """
    with script(source, url=url) as child:
        assert line_of(child) == "True"


@pytest.fixture(params=["listener", "redis"])
def stock(request, local_url):
    """A bus's address for nearcast, and for redis-py."""
    if request.param == "redis":
        yield (request.getfixturevalue("redis_url"),) * 2
    else:
        with nearcast.serve(local_url, port=0) as listener:
            yield local_url, listener.address


def test_redis_py_calls_a_responder_as_the_manual_shows(stock, monkeypatch):
    monkeypatch.setenv("REDIS_URL", stock[1])
    (sample,) = (sample for sample in samples_in("services.md") if "import redis" in sample)
    with responding(stock[0]), nearcast.from_url(stock[0]).requests("upper:v2"), script(sample) as caller:
        assert output_of(caller) == "HELLO reply 1"


def test_redis_py_responds(stock):
    theirs = redis.from_url(stock[1])
    with theirs.pubsub() as requests:
        requests.ssubscribe("nearcast:service:upper:stock")
        assert requests.get_message(timeout=PATIENCE)["type"] == "ssubscribe"
        reply = in_thread(nearcast.from_url(stock[0]).request, "upper", "a\nb")
        data, _, envelope = requests.get_message(timeout=PATIENCE)["data"].rpartition(b"\n")
        _, caller, number = envelope.split()
        theirs.spublish(b"nearcast:caller:" + caller, data.upper() + b"\nreply " + number)
        assert reply() == b"A\nB"


def test_a_malformed_request_is_logged_and_skipped(client, caplog):
    with client.requests("job") as requests:
        client.spublish(*client.pubsub_shardchannels(), "no envelope")
        client.dispatch("job", "good")
        assert next(requests).data == b"good"
    assert "skipped a malformed message" in caplog.text
