"""Greenlets, and gunicorn's workers forked from a preloaded application."""

import textwrap
from urllib.request import ProxyHandler, build_opener

import nearcast
import pytest
from tools.servers import PATIENCE, answers, free_port

from .support import in_thread, python, run_script, wait_until

PATCHED = """
from gevent import monkey
monkey.patch_all()
import gevent, nearcast, os
r = nearcast.Redis(decode_responses=True)

def subscribed(channel):
    p = r.pubsub(ignore_subscribe_messages=True, on_gap=repr)
    p.subscribe(channel)
    return p
"""


def run_patched(source, url):
    return run_script(PATCHED + textwrap.dedent(source), url=url)


def test_blocked_greenlets_let_others_run_and_leave_the_hub_free_to_end(url):
    source = """
        subscribers = [subscribed("c") for _ in range(3)]
        readers = [gevent.spawn(lambda p: [m["data"] for m in p.listen()], p) for p in subscribers]
        waiter = gevent.spawn(r.wait_for_subscribers, "late")
        gevent.sleep(0.02)
        late = subscribed("late")
        print(waiter.get(), late.get_message(timeout=1), late.get_message(timeout=0.01))
        r.publish("c", "m")
        for p in subscribers:
            p.unsubscribe()
        print([reader.get() for reader in readers])
        closed = gevent.spawn(list, late.listen())
        gevent.spawn_later(0.01, late.close)
        print(closed.get(), gevent.wait())
    """
    assert run_patched(source, url).splitlines() == ["1 None None", "[['m'], ['m'], ['m']]", "[] True"]


def test_a_paced_publisher_lets_a_reader_greenlet_catch_up(embedded_url):
    source = """
        p = subscribed("c")
        reader = gevent.spawn(lambda: sum(1 for _ in p.listen()))
        gevent.sleep(0.01)
        for _ in range(2000):
            r.publish("c", "x" * 40_000)
        p.unsubscribe()
        print(reader.get())
    """
    assert run_patched(source, embedded_url) == "2000"


def test_a_timeout_leaves_the_subscriber_whole_and_a_worker_stops(url):
    source = """
        p = subscribed("c")
        with gevent.Timeout(0.01, False):
            list(p.listen())
        heard = gevent.event.AsyncResult()
        p.subscribe(c=heard.set)
        worker = p.run_in_thread()
        r.publish("c", "m")
        print(heard.get()["data"])
        worker.stop()
    """
    assert run_patched(source, url) == "m"


def test_a_greenlet_that_waits_across_a_fork_hears_in_both_processes(shared_url):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        reader = gevent.spawn(next, subscribed("c").listen())
        gevent.sleep(0.02)
        if (child := os.fork()) == 0:
            os._exit(int(reader.get()["data"]))
        r.wait_for_subscribers("c", 2)
        r.publish("c", 7)
        print(reader.get()["data"], os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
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
