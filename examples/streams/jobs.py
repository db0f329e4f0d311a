"""A job queue. Each job goes to one worker, and to another if that one dies first.

python jobs.py work              # in as many terminals as you like
python jobs.py add resize 0.2    # a name, and the seconds that it takes
"""

import sys
import time

import nearcast as redis

r = redis.Redis(decode_responses=True)


def add(name: str, seconds: str) -> None:
    r.xadd("jobs", {"name": name, "seconds": seconds}, maxlen=100_000)


def work() -> None:
    # A job can run twice, so make `claim_after` longer than the longest, and make a second run harmless.
    for _, job in r.follow("jobs", after="0", group="workers", claim_after=3):
        print("started", job["name"], flush=True)
        time.sleep(float(job["seconds"]))
        print("finished", job["name"], flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["add", name, seconds]:
            add(name, seconds)
        case ["work"]:
            work()
        case _:
            sys.exit(__doc__)
