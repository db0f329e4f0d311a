"""The key store under many clients: pipelines on the listener, idle workers, and a large removal."""

import csv
import multiprocessing
import subprocess
import time
from contextlib import ExitStack

from python.links import connect
from servers import cpu_seconds

VALUE = "x" * 64
COMMANDS = {
    "GET": ["GET", "user:__rand_int__"],
    "SET": ["SET", "user:__rand_int__", VALUE],
    "XADD": ["XADD", "bench", "MAXLEN", "~", "10000", "*", "kind", "order", "body", VALUE],
}
FORK = multiprocessing.get_context("fork")


def client_of(contender):
    return connect(contender.library.removesuffix("-py"), contender.address)


def redis_benchmark(contender, seconds, command):
    """Commands a second from 50 clients that each send 16 at a time, on 10,000 keys."""

    def run(words, count):
        options = ["-p", contender.server.port, "-c", 50, "-P", 16, "-r", 10_000, "-n", count, "--csv"]
        output = subprocess.check_output(["redis-benchmark", *map(str, options), *words], text=True)
        return float(next(csv.DictReader(output.splitlines()))["rps"])

    run(COMMANDS["SET"], 100_000)
    rate = run(COMMANDS[command], int(seconds * 1e6))
    client_of(contender).flushdb()
    return {"value": rate}


def start(stack, work, *arguments):
    process = FORK.Process(target=work, args=arguments)
    process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    return process


def wait_until(holds):
    while not holds():
        time.sleep(0.01)


def work_on_jobs(contender, name):
    client = client_of(contender)
    while True:
        [(_, [(id, _)])] = client.xreadgroup("workers", name, {"bench": ">"}, count=1, block=0)
        client.xack("bench", "workers", id)


def job_among_idle_workers(contender, seconds, workers):
    """The processor time of the producer, the workers and any server, at 500 jobs a second."""
    client, jobs = client_of(contender), int(500 * seconds)
    client.xgroup_create("bench", "workers", mkstream=True)

    def add_jobs(count):
        for _ in range(count):
            client.xadd("bench", {"body": VALUE})
            time.sleep(0.002)

    def is_done():
        [group] = client.xinfo_groups("bench")
        return group["lag"] == group["pending"] == 0

    with ExitStack() as stack:
        pids = [start(stack, work_on_jobs, contender, str(name)).pid for name in range(workers)]
        pids += [contender.server.pid] if contender.server else []
        wait_until(lambda: client.xinfo_groups("bench")[0]["consumers"] == workers)
        add_jobs(2 * workers)
        before = sum(map(cpu_seconds, pids)) + time.process_time()
        add_jobs(jobs)
        wait_until(is_done)
        spent = time.process_time() + sum(map(cpu_seconds, pids)) - before
    client.flushdb()
    return {"value": 1e6 * spent / jobs}


def wait_beside_removal(contender, seconds, removal, entries=3_000_000):
    """The longest that another process's `GET` takes, from the removal until its room has been freed."""
    client = client_of(contender)
    limit = client.config_get("maxmemory")["maxmemory"]
    client.config_set("maxmemory", 0)
    fill = ["-p", contender.server.port, "-P", 100, "-n", entries, "-q", "XADD", "bench", "*", "n", 1]
    subprocess.run(["redis-benchmark", *map(str, fill)], check=True, stdout=subprocess.DEVNULL)
    removed = FORK.Event()

    def remove():
        time.sleep(0.1)
        client_of(contender).execute_command(*removal.split())
        removed.set()
        time.sleep(60)

    with ExitStack() as stack:
        start(stack, remove)
        longest, end = 0, time.perf_counter() + max(seconds, 3)
        while (began := time.perf_counter()) < end or not removed.is_set():
            client.get("other")
            longest = max(longest, time.perf_counter() - began)
            time.sleep(0.0005)
    client.flushdb()
    client.config_set("maxmemory", limit)
    return {"value": 1e6 * longest}
