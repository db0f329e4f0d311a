"""Runs each program in examples/streams, and the samples of docs/streams.md."""

import sys
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import nearcast
import pytest
from tools.programs import ROOT
from tools.servers import PATIENCE, answers, free_port

from .support import line_of, output_of, python, run_script, samples_in, wait_until

EXAMPLES = ROOT / "examples" / "streams"


def web_worker(stack, url):
    port = free_port()
    arguments = ("-m", "uvicorn", "--app-dir", EXAMPLES, "events:app", "--port", port, "--log-level", "error")
    worker = stack.enter_context(python(*arguments, url=url))
    wait_until(lambda: answers(port))

    def call(data=None, **headers):
        request = Request(f"http://127.0.0.1:{port}/events", data, headers)
        return stack.enter_context(build_opener(ProxyHandler({})).open(request, timeout=PATIENCE))

    return worker, call


def next_frame(response):
    return [line.decode().strip() for line in iter(response.readline, b"\n")]


def test_server_sent_events_resume_on_another_worker(shared_url):
    with ExitStack() as stack:
        (first, on_first), (_, on_second) = web_worker(stack, shared_url), web_worker(stack, shared_url)
        events = on_first()
        assert next_frame(events) == [f": worker {first.pid}"]
        on_second(b"one")
        id_line, data = next_frame(events)
        assert data == "data: one"
        first.kill()
        on_second(b"two\nlines")
        seen = {"Last-Event-ID": id_line.removeprefix("id: ")}
        events = on_second(**seen)
        on_second(b"three")
        frames = [next_frame(events)[1:] for _ in range(3)]
        assert frames == [[], ["data: two", "data: lines"], ["data: three"]]

        nearcast.from_url(shared_url).xtrim("events", 1, approximate=False)
        events = on_second(**{"Last-Event-ID": "1-0"})
        assert [next_frame(events)[-1] for _ in range(3)][1:] == ["data:", "data: three"]
        with pytest.raises(HTTPError, match="400"):
            on_second(**{"Last-Event-ID": "nonsense"})


def test_a_job_outlives_its_worker_and_a_worker_finishes_its_job(shared_url):
    def jobs(*arguments):
        return python(EXAMPLES / "jobs.py", *arguments, url=shared_url)

    with jobs("add", "slow", 1) as producer:
        assert output_of(producer) == ""
    with jobs("work") as killed:
        assert line_of(killed) == "started slow"
    with jobs("work") as survivor:
        assert [line_of(survivor), line_of(survivor)] == ["started slow", "finished slow"]
        client = nearcast.from_url(shared_url)
        assert client.xlen("jobs") == 0
        client.xadd("jobs", {"name": "bad", "seconds": "some"})
        assert [line_of(survivor), line_of(survivor)[:16]] == ["started bad", "attempt 1 failed"]
        if sys.platform != "win32":
            client.xadd("jobs", {"name": "last", "seconds": 0.3})
            while line_of(survivor) != "started last":
                pass
            survivor.terminate()
            assert output_of(survivor).startswith("finished last")


def test_the_manuals_sample_prints_the_last_value(local_url):
    assert run_script(samples_in("streams.md")[0], url=local_url) == "{'price': '43'}"
