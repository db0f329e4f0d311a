"""One worker on a queue of jobs that take no time: jobs.py LIBRARY ADDRESS. Prints the rate."""

import asyncio
import sys
import time
from itertools import islice

from links import connect

library, address = sys.argv[1:3]
client = connect("nearcast" if library == "nearcast" else "redis", address)
total = 50_000 if address.startswith("local") else 3_000
BODY = "x" * 64


def with_jobs():
    for job in islice(client.jobs("bench"), total):
        with job:
            assert len(job.fields[b"body"]) == len(BODY)


def with_a_plain_loop():
    for _ in range(total):
        [(_, [(id, fields)])] = client.xreadgroup("workers", "me", {"bench": ">"}, count=1, block=0)
        assert len(fields[b"body"]) == len(BODY)
        client.xack("bench", "workers", id)


def seconds_with_a_stream(work):
    client.xgroup_create("bench", "workers", mkstream=True)
    pipeline = client.pipeline(transaction=False)
    for _ in range(total):
        pipeline.xadd("bench", {"kind": "order", "body": BODY})
    pipeline.execute()
    start = time.perf_counter()
    work()
    spent = time.perf_counter() - start
    [group] = client.xinfo_groups("bench")
    assert group["lag"] == group["pending"] == 0
    return spent


async def seconds_with_bullmq():
    bullmq, done = __import__("bullmq"), asyncio.Semaphore(0)

    async def handle(job, _token):
        assert len(job.data["body"]) == len(BODY)

    queue = bullmq.Queue("bench", {"connection": address})
    await queue.addBulk(
        [{"name": "order", "data": {"body": BODY}, "opts": {"removeOnComplete": True}} for _ in range(total)]
    )
    start = time.perf_counter()
    worker = bullmq.Worker("bench", handle, {"connection": address})
    worker.on("completed", lambda *_: done.release())
    for _ in range(total):
        await done.acquire()
    spent = time.perf_counter() - start
    await worker.close(force=True)
    await queue.close()
    return spent


if library == "BullMQ":
    print(total / asyncio.run(seconds_with_bullmq()))
else:
    print(total / seconds_with_a_stream(with_jobs if library == "nearcast" else with_a_plain_loop))
client.flushdb()
