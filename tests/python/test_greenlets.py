"""Greenlets of gevent and eventlet, and gunicorn's workers forked from a preloaded application."""

import textwrap
from urllib.request import ProxyHandler, build_opener

import nearcast
import pytest
from tools.servers import PATIENCE, answers, free_port

from .support import in_thread, python, run_script, wait_until

PATCHES = {
    "gevent": """
import gevent.monkey
gevent.monkey.patch_all()
from gevent import Timeout, sleep, spawn, spawn_later, wait as wait_for_all
result = gevent.Greenlet.get
""",
    "eventlet": """
import warnings
warnings.simplefilter("ignore")
import eventlet
eventlet.monkey_patch()
from eventlet import Timeout, sleep, spawn, spawn_after as spawn_later
result = eventlet.greenthread.GreenThread.wait
wait_for_all = lambda: not eventlet.hubs.get_hub().get_readers()
""",
}

PRELUDE = """
import nearcast, os, queue
r = nearcast.Redis(decode_responses=True)

def subscribed(channel):
    p = r.pubsub(ignore_subscribe_messages=True, on_gap=repr)
    p.subscribe(channel)
    return p
"""


@pytest.fixture(params=PATCHES)
def run_patched(request):
    return lambda source, url: run_script(PATCHES[request.param] + PRELUDE + textwrap.dedent(source), url=url)


def test_blocked_greenlets_let_others_run_and_leave_the_hub_free_to_end(run_patched, url):
    source = """
        subscribers = [subscribed("c") for _ in range(3)]
        readers = [spawn(lambda p: [m["data"] for m in p.listen()], p) for p in subscribers]
        waiter = spawn(r.wait_for_subscribers, "late")
        sleep(0.02)
        late = subscribed("late")
        print(result(waiter), late.get_message(timeout=float("inf")), late.get_message(timeout=0.01))
        r.publish("c", "m")
        for p in subscribers:
            p.unsubscribe()
        print([result(reader) for reader in readers])
        closed = spawn(list, late.listen())
        spawn_later(0.01, late.close)
        print(result(closed), wait_for_all())
    """
    assert run_patched(source, url).splitlines() == ["1 None None", "[['m'], ['m'], ['m']]", "[] True"]


def test_greenlets_that_wait_for_a_stream_let_others_run(run_patched, url):
    source = """
        waiters = [spawn(r.xread, {"s": "0"}, block=0), spawn(next, r.follow("s", group="g"))]
        sleep(0.02)
        r.xadd("s", {"n": 1}, id=1)
        print(*map(result, waiters))
    """
    assert run_patched(source, url) == "[['s', [('1-0', {'n': '1'})]]] ('1-0', {'n': '1'})"


def test_a_wait_for_the_first_subscription_lets_others_run(run_patched, url):
    source = """
        p = r.pubsub()
        waiters = [spawn(p.get_message, timeout=None), spawn(p.subscribed_event.wait)]
        sleep(0.01)
        p.subscribe("c")
        print(result(waiters[0])["type"], result(waiters[1]), p.get_message(timeout=-1))
    """
    assert run_patched(source, url) == "subscribe True None"


def test_a_wait_for_a_servers_reply_lets_others_run(run_patched, redis_url):
    source = """
        r.execute_command("CLIENT PAUSE", 3_600_000, "WRITE")
        other = nearcast.Redis(client_name="on-another-link")
        calls = [lambda: r.publish("c", "m"), lambda: r.set("k", 1), r.pipeline(False).incr("n").execute]
        held = [spawn(call) for call in calls]
        sleep(0.01)
        other.execute_command("CLIENT UNPAUSE")
        print(*map(result, held))
    """
    try:
        assert run_patched(source, redis_url) == "0 True [1]"
    finally:
        nearcast.from_url(redis_url).execute_command("CLIENT UNPAUSE")


def test_a_paced_publisher_lets_a_reader_greenlet_catch_up(run_patched, embedded_url):
    source = """
        p = subscribed("c")
        reader = spawn(lambda: sum(1 for _ in p.listen()))
        sleep(0.01)
        for _ in range(2000):
            r.publish("c", "x" * 40_000)
        p.unsubscribe()
        print(result(reader))
    """
    assert run_patched(source, embedded_url) == "2000"


def test_a_timeout_leaves_the_subscriber_whole_and_a_worker_stops(run_patched, url):
    source = """
        p = subscribed("c")
        with Timeout(0.01, False):
            list(p.listen())
        heard = queue.Queue()
        p.subscribe(c=heard.put)
        worker = p.run_in_thread()
        r.publish("c", "m")
        print(heard.get()["data"])
        worker.stop()
        p.subscribe(c=lambda message: worker.stop())
        worker = p.run_in_thread()
        r.publish("c", "stop yourself")
        worker.join()
    """
    assert run_patched(source, url) == "m"


def test_a_greenlet_that_waits_across_a_fork_hears_in_both_processes(run_patched, shared_url):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        reader = spawn(next, subscribed("c").listen())
        sleep(0.02)
        if (child := os.fork()) == 0:
            os._exit(int(result(reader)["data"]))
        r.wait_for_subscribers("c", 2)
        r.publish("c", 7)
        print(result(reader)["data"], os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_patched(source, shared_url) == "7 7"


APPLICATION = """
import nearcast
r = nearcast.Redis()
r.publish("preloaded", "m")

def application(environ, start_response):
    with r.pubsub(ignore_subscribe_messages=True) as p:
        p.subscribe("news")
        body = next(p.listen())["data"]
    start_response("200 OK", [])
    return [body]
"""


@pytest.mark.parametrize(
    ("worker", "workers", "requests"), [("sync", 1, 1), ("gthread", 2, 3), ("gevent", 2, 5)]
)
def test_preloaded_gunicorn_workers_hear_a_publish(shared_url, tmp_path, worker, workers, requests):
    (tmp_path / "site_under_test.py").write_text(APPLICATION)
    port, client = free_port(), nearcast.from_url(shared_url)
    options = f"--preload --bind 127.0.0.1:{port} -w {workers} -k {worker} --no-control-socket".split()
    threads = ["--threads", requests] if worker == "gthread" else []
    with python("-m", "gunicorn", *options, *threads, "site_under_test", url=shared_url, cwd=tmp_path):
        wait_until(lambda: answers(port))
        fetch = build_opener(ProxyHandler({})).open
        pages = [in_thread(lambda: fetch(f"http://127.0.0.1:{port}").read()) for _ in range(requests)]
        client.wait_for_subscribers("news", requests, PATIENCE)
        assert client.publish("news", "extra") == requests
        assert [page() for page in pages] == [b"extra"] * requests
