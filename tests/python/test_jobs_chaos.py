"""A seeded run of handlers that fail in every way, under workers that are killed, paused and stopped.

NEARCAST_CHAOS_JOBS sets its length, and NEARCAST_CHAOS_SEED its choices.
Each worker appends what it does to a file, which a kill does not undo.
"""

import os
import random
import signal
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise

import nearcast
import pytest
import redis
from tools.servers import free_port, redis_server

from .support import output_of, script, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")

JOBS = int(os.environ.get("NEARCAST_CHAOS_JOBS", 6000))
SEED = int(os.environ.get("NEARCAST_CHAOS_SEED", 2))
LEASE = 2
BACKLOG = 1000
ODD_KINDS = ["long", "gil", "crash", "hopeless", "hopeless", *["flaky"] * 5]

WORKER = f"""
import ctypes, nearcast, os, signal, sys, time
journal = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
note = lambda event: os.write(journal, f"{{job.fields['n']}} {{event}} {{time.monotonic()}}\\n".encode())
jobs = nearcast.Redis(decode_responses=True).jobs("q", claim_after={LEASE}, max_attempts=3)
signal.signal(signal.SIGTERM, lambda *_: jobs.close())
print("ready")
for job in jobs:
    note("started")
    try:
        with job:
            match job.fields["kind"], job.attempt:
                case "long", _: time.sleep({LEASE} * 1.2)
                case "gil", _: ctypes.PyDLL(None).usleep({LEASE} * 1_200_000)
                case "crash", _: os.kill(os.getpid(), signal.SIGKILL)
                case ("flaky", 1) | ("hopeless", _):
                    note("failed")
                    raise ValueError
            note("done")
    except ValueError:
        pass
"""


@dataclass
class Worker:
    process: object
    journal: object
    # The times in which it was dead, or paused for longer than its lease.
    absences: list = field(default_factory=list)
    resumes: float | None = None

    def was_absent(self, start, end):
        return any(began <= end and start <= ended for began, ended in self.absences)


@dataclass
class Run:
    worker: Worker
    start: float
    outcome: str = "unfinished"
    end: float = float("inf")


class Crew:
    """Four workers, each replaced when it ends."""

    def __init__(self, stack, url, folder):
        self.stack, self.url, self.folder, self.all = stack, url, folder, []
        self.last_look = time.monotonic()
        self.live = [self.start() for _ in range(4)]

    def start(self):
        journal = self.folder / f"journal-{len(self.all)}"
        self.all.append(Worker(self.stack.enter_context(script(WORKER, journal, url=self.url)), journal))
        assert self.all[-1].process.stdout.readline() == "ready\n"
        return self.all[-1]

    def tend(self):
        now = time.monotonic()
        for place, worker in enumerate(self.live):
            if worker.resumes is not None and worker.resumes <= now:
                worker.process.send_signal(signal.SIGCONT)
                worker.absences[-1][1], worker.resumes = time.monotonic(), None
            if worker.process.poll() is not None:
                if worker.process.returncode == -signal.SIGKILL:
                    worker.absences.append([self.last_look, time.monotonic()])
                else:
                    assert output_of(worker.process) == ""
                self.live[place] = self.start()
        self.last_look = now

    def harass(self, worker, how):
        if worker.resumes is not None:
            return
        if how == "long pause":
            worker.absences.append([time.monotonic(), float("inf")])
            worker.process.send_signal(signal.SIGSTOP)
            worker.resumes = time.monotonic() + LEASE * 1.5
        elif how == "short pause":
            worker.process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            worker.process.send_signal(signal.SIGCONT)
        else:
            worker.process.send_signal(signal.Signals[how])

    def runs(self):
        runs = defaultdict(list)
        for worker in self.all:
            for line in worker.journal.read_text().splitlines():
                number, event, when = line.split()
                if event == "started":
                    runs[int(number)].append(run := Run(worker, float(when)))
                else:
                    run.outcome, run.end = event, float(when)
        return runs


def may_follow(earlier, later):
    """A job runs again only after it has failed, or when one of the two workers was absent."""
    has_failed = earlier.outcome == "failed" and earlier.end <= later.start
    # Acknowledging takes a moment after the handler's end, and so does starting after the job is taken.
    last_held = min(earlier.end + LEASE, later.start)
    return (
        has_failed
        or earlier.worker.was_absent(earlier.start - LEASE, last_held)
        or later.worker.was_absent(earlier.start, later.start)
    )


def work_through(url, folder, halfway=lambda: None):
    chance, client = random.Random(SEED), nearcast.from_url(url, decode_responses=True)
    rounds = 1 + JOBS // 100_000
    kinds = dict(zip(chance.sample(range(JOBS), len(ODD_KINDS) * rounds), ODD_KINDS * rounds, strict=True))
    troubles = ["SIGKILL", "SIGTERM", "short pause", "long pause"] * 3 * rounds
    moments = dict(zip(chance.sample(range(0, JOBS, 100), len(troubles)), troubles, strict=True))

    def has_read(id, most_pending=JOBS):
        """The group's `lag` would not do: Redis 7.0 loses count of it in a failover."""
        crew.tend()
        [group] = client.xinfo_groups("q")
        wanted, last = ([*map(int, each.split("-"))] for each in (id, group["last-delivered-id"]))
        return wanted <= last and group["pending"] <= most_pending

    with ExitStack() as stack:
        crew, largest, ends = Crew(stack, url, folder), 0, ["0-0"] * (BACKLOG // 100)
        for first in range(0, JOBS, 100):
            wait_until(lambda: has_read(ends[-(BACKLOG // 100)]))
            batch = client.pipeline(transaction=False)
            for number in range(first, first + 100):
                batch.xadd("q", {"n": number, "kind": kinds.get(number, "quick"), "body": "x" * 1000})
            *_, last_id, length = batch.xlen("q").execute()
            ends.append(last_id)
            largest = max(largest, length)
            if first in moments:
                crew.harass(chance.choice(crew.live), moments[first])
            if first == JOBS // 200 * 100:
                halfway()
        wait_until(lambda: has_read(ends[-1], most_pending=0))
        wait_until(lambda: crew.tend() or all(worker.resumes is None for worker in crew.live))
        # What a killed worker had finished and not yet removed goes with the next job.
        client.xadd("q", {"n": JOBS, "kind": "quick"})
        wait_until(lambda: crew.tend() or client.xlen("q") == 0)

    runs, dead = crew.runs(), {int(fields["n"]) for _, fields in client.xrange("q:dead")}
    done = {number for number, its in runs.items() if any(run.outcome == "done" for run in its)}
    assert done | dead == set(range(JOBS + 1))
    assert dead >= {number for number, kind in kinds.items() if kind in ("crash", "hopeless")}
    for number, its in runs.items():
        its.sort(key=lambda run: run.start)
        assert all(may_follow(*pair) for pair in pairwise(its)), (number, its)
    assert largest < 4 * BACKLOG
    again = sum(len(its) > 1 for its in runs.values())
    print(f"{len(done)} done, {len(dead)} dead, {again} run again, {largest} entries at most")


def test_on_a_host_bus(local_url, tmp_path):
    # Even the short run's jobs are more than this holds.
    nearcast.from_url(local_url).config_set("maxmemory", "5mb")
    work_through(local_url, tmp_path)


def test_through_a_clusters_failover(tmp_path):
    settings, bus_port = ("--repl-diskless-sync-delay", 0, "--cluster-enabled", "yes"), free_port()
    with (
        redis_server(*settings, "--cluster-port", bus_port) as first,
        redis_server(*settings, "--cluster-port", free_port()) as second,
    ):
        old, new = (redis.from_url(server.url, decode_responses=True) for server in (first, second))
        primary = old.execute_command("CLUSTER", "MYID")
        old.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        new.execute_command("CLUSTER", "MEET", "127.0.0.1", first.port, bus_port)
        wait_until(lambda: primary in new.execute_command("CLUSTER", "NODES"))
        new.execute_command("CLUSTER", "REPLICATE", primary)
        wait_until(lambda: "cluster_state:ok" in old.execute_command("CLUSTER", "INFO"))
        wait_until(lambda: "slave" in old.execute_command("CLUSTER", "NODES"))
        wait_until(lambda: new.info("replication").get("master_link_status") == "up")

        # This kind of failover loses no write, so it is no excuse for a second run.
        work_through(first.url, tmp_path, lambda: new.execute_command("CLUSTER", "FAILOVER"))
        assert new.info("replication")["role"] == "master"
