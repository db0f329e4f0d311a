"""Settling, cancelling and closing: `jobs`, and `follow` with a group."""

import asyncio
import math
import signal
import sys
import time
from datetime import timedelta
from itertools import islice

import nearcast
import nearcast.asyncio
import pytest
from tools.servers import redis_server

from .support import in_thread, line_of, output_of, run_script, script

# With this lease, a job that comes again has been given back.
HOUR = 3600


def add(client, *numbers):
    for number in numbers:
        client.xadd("q", {"n": number}, id=number)


def number(job):
    return int(job.fields[b"n"])


def pending(client):
    return [int(row["message_id"][:-2]) for row in client.xpending_range("q", "workers", "-", "+", 100)]


def follower(client):
    return client.follow("q", "0", group="workers", claim_after=HOUR)


def test_a_block_acknowledges_its_job_and_an_exception_has_it_tried_again(client):
    add(client, 1, 2)
    jobs = client.jobs("q", claim_after=HOUR)
    with pytest.raises(ZeroDivisionError), next(jobs) as job:
        print(1 / (1 - number(job)))
    seen = set()
    for job in islice(jobs, 2):
        with job:
            seen.add((job.id, number(job), job.attempt))
    assert seen == {(b"2-0", 2, 1), (b"1-0", 1, 2)}
    assert (pending(client), client.xlen("q")) == ([], 0)


def test_a_batch_is_settled_from_a_thread_after_the_close(client):
    add(client, 1, 2, 3)
    with client.jobs("q", claim_after=HOUR, keep=True) as jobs:
        first, second, third = islice(jobs, 3)
    assert (list(jobs), pending(client)) == ([], [1, 2, 3])
    in_thread(first.ack)()
    with second:
        second.retry(0)
    del third
    again = islice(client.jobs("q", keep=True), 2)
    assert [(number(job), job.attempt, job.ack()) for job in again] == [(2, 2, None), (3, 2, None)]
    assert client.xlen("q") == 3


def test_a_job_that_cannot_be_decoded_fails_inside_its_block(url):
    client = nearcast.from_url(url, decode_responses=True)
    client.xadd("q", {"n": b"\xff"})
    job = next(client.jobs("q", max_attempts=1))
    with pytest.raises(UnicodeDecodeError), job:
        print(job.fields)
    assert (client.xlen("q"), client.xlen("q:dead")) == (0, 1)


def test_an_entry_that_cannot_be_decoded_is_not_acknowledged(url):
    client = nearcast.from_url(url, decode_responses=True)
    client.xadd("q", {"n": b"\xff"}, id=1)
    entries = follower(client)
    for _ in range(2):
        with pytest.raises(UnicodeDecodeError):
            next(entries)
    assert pending(client) == [1]


@pytest.mark.parametrize("options", [{"max_attempts": 0}, {"max_attempts": -1}, {"claim_after": 0}])
def test_bad_options_are_refused_by_the_call(client, options):
    with pytest.raises(nearcast.DataError):
        client.jobs("q", **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [("max_attempts", None), ("max_attempts", 1.5), ("claim_after", "1"), ("keep", "no"), ("on_gap", 3)],
)
def test_an_option_of_the_wrong_type_is_named(name, value):
    with pytest.raises(TypeError, match=name):
        nearcast.Redis().jobs("q", **{name: value})


def test_times_may_be_timedeltas_but_not_negative():
    add(client := nearcast.Redis(), 1)
    jobs = client.jobs("q", claim_after=timedelta(hours=1), max_attempts=math.inf)
    job = next(jobs)
    with pytest.raises(nearcast.DataError, match="delay"):
        job.retry(-1)
    job.retry(timedelta(0))
    assert next(jobs).attempt == 2


def test_a_warning_names_the_queue_that_lost_jobs(caplog):
    add(client := nearcast.Redis(), 1, 2, 3)
    client.xtrim("q", 1, approximate=False)
    next(client.jobs("q")).ack()
    assert "2 job(s) were deleted from the queue 'q'" in caplog.text


def test_a_worker_that_stops_during_an_outage_says_that_its_job_may_run_again():
    with redis_server() as server:
        add(client := nearcast.from_url(server.url), 1)
        jobs = client.jobs("q", claim_after=1)
        job = next(jobs)
    job.ack()
    with pytest.raises(nearcast.ConnectionError, match=r"1 finished job.* of 'q' may run again"):
        jobs.close()


def test_a_loop_that_starts_again_does_not_acknowledge_what_failed_in_the_last(client):
    add(client, 1, 2, 3)
    entries, seen = follower(client), []
    while 3 not in seen:
        with pytest.raises(ZeroDivisionError):
            for _, fields in entries:
                seen.append(int(fields[b"n"]))
                print(1 / (seen[-1] == 2))
    assert seen[:2] == [1, 1]
    assert pending(client) == [1, 3]


async def test_tasks_that_share_a_follower_each_hold_their_own_entry(url):
    writer, taken = nearcast.from_url(url), asyncio.Queue()
    add(writer, 1, 2, 3, 4)
    entries = follower(nearcast.asyncio.from_url(url))

    async def work():
        async for entry in entries:
            taken.put_nowait(entry)
            await asyncio.Future()

    tasks = [asyncio.create_task(work()) for _ in range(4)]
    for _ in tasks:
        await taken.get()
    await entries.aclose()
    assert pending(writer) == [1, 2, 3, 4]
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert sorted(int(fields[b"n"]) for _, fields in islice(follower(writer), 4)) == [1, 2, 3, 4]


async def test_a_cancelled_job_is_tried_again_and_a_cancelled_wait_loses_none(url):
    client, writer = nearcast.asyncio.from_url(url), nearcast.from_url(url)
    async with client.jobs("q", claim_after=HOUR) as jobs:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(jobs), 0.05)
        add(writer, 1)
        job = await anext(client.jobs("q", claim_after=HOUR))
        assert job.attempt == 1

        async def work():
            async with job:
                await asyncio.Future()

        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(work(), 0.01)
        async with await anext(jobs) as again:
            assert (number(again), again.attempt) == (1, 2)
        waiting = asyncio.ensure_future(anext(jobs, "ended"))
        await asyncio.sleep(0.01)
    assert (await waiting, pending(writer), writer.xlen("q")) == ("ended", [], 0)


async def test_a_job_that_a_cancelled_read_gave_back_is_not_removed_with_later_ones(embedded_url):
    client, other = nearcast.from_url(embedded_url), nearcast.asyncio.from_url(embedded_url)
    jobs = client.jobs("q", claim_after=HOUR)
    read = asyncio.create_task(other.xreadgroup("workers", "other", {"q": ">"}, block=0))
    while not client.xinfo_consumers("q", "workers"):
        await asyncio.sleep(0.01)
    add(client, 1, 2)
    with next(jobs) as job:
        read.cancel()
        await asyncio.wait([read])
        assert (number(job), pending(client)) == (2, [2])
    assert client.xrange("q")[0][0] == b"1-0"
    assert number(next(jobs)) == 1


async def test_a_job_goes_to_another_worker_while_the_loop_that_waits_for_it_is_stuck(url):
    writer, jobs = nearcast.from_url(url), nearcast.asyncio.from_url(url).jobs("q", claim_after=HOUR)
    add(writer, 1)
    async with await anext(jobs):
        waiting = asyncio.ensure_future(anext(jobs, "ended"))
        await asyncio.sleep(0.1)
        add(writer, 2)
        with next(writer.jobs("q", claim_after=HOUR)) as job:
            assert (number(job), job.attempt) == (2, 1)
    await asyncio.sleep(0.05)
    await jobs.aclose()
    assert await waiting == "ended"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGTERM")
@pytest.mark.parametrize(
    "loop",
    [
        "for job in (work := r.jobs('q', claim_after=1.5)):\n with job: handle()",
        "for entry in (work := r.follow('q', '0', group='workers', claim_after=1.5)): handle()",
    ],
    ids=["jobs", "follow"],
)
def test_a_job_that_holds_the_gil_and_is_told_to_stop_runs_once(shared_url, loop):
    source = f"""
import ctypes, nearcast, signal, sys
r = nearcast.Redis()
signal.signal(signal.SIGTERM, lambda *_: work.close() or print("closed"))
def handle():
    print("started")
    sys.stdin.readline()
    ctypes.PyDLL(None).sleep(2)
{loop}
"""
    client = nearcast.from_url(shared_url)
    add(client, 1)
    with script(source, url=shared_url) as worker:
        assert line_of(worker) == "started"
        with client.jobs("q") as jobs:
            others = in_thread(list, jobs)
            worker.send_signal(signal.SIGTERM)
            assert line_of(worker) == "closed"
            print(file=worker.stdin, flush=True)
            assert output_of(worker) == ""
    assert (others(), pending(client)) == ([], [])


def test_a_program_that_fails_gives_its_entry_back_as_it_exits(local_url):
    client = nearcast.from_url(local_url)
    add(client, 1)
    source = f"""
        import nearcast, sys
        for entry in nearcast.Redis().follow("q", "0", group="workers", claim_after={HOUR}):
            sys.exit()
    """
    run_script(source, url=local_url)
    assert next(follower(client))[0] == b"1-0"


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_forked_child_neither_settles_nor_keeps_its_parents_job(shared_url):
    source = """
        import nearcast, os, sys, warnings
        warnings.simplefilter("ignore")
        jobs = nearcast.Redis().jobs("q", claim_after=2)
        job = next(jobs)
        if os.fork() == 0:
            for call in (job.ack, jobs.__next__):
                try:
                    call()
                except nearcast.DataError as error:
                    print("fork" in str(error))
            del call, job, jobs
            print(next(nearcast.Redis().jobs("q", claim_after=2)).attempt)
        sys.stdin.readline()
    """
    client = nearcast.from_url(shared_url)
    add(client, 1)
    with script(source, url=shared_url) as parent:
        assert [line_of(parent), line_of(parent)] == ["True", "True"]
        time.sleep(0.1)
        [row] = client.xpending_range("q", "workers", "-", "+", 1)
        assert row["consumer"].startswith(b"nearcast-%d-" % parent.pid)
        parent.kill()
        assert line_of(parent) == "2"
