"""A job queue. Each job goes to one worker, and to another if that one dies first.

python jobs.py work              # in as many terminals as you like
python jobs.py add resize 0.2    # a name, and the seconds that it takes
"""

import signal
import sys
import time

import nearcast as redis

r = redis.Redis(decode_responses=True)


def work() -> None:
    jobs = r.jobs("jobs", claim_after=3)
    signal.signal(signal.SIGTERM, lambda *_: jobs.close())  # Finish the job in hand, and then stop.
    for job in jobs:
        try:
            with job:
                print("started", job.fields["name"], flush=True)
                time.sleep(float(job.fields["seconds"]))
            print("finished", job.fields["name"], flush=True)
        except Exception as error:
            print(f"attempt {job.attempt} failed: {error}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["add", name, seconds]:
            r.xadd("jobs", {"name": name, "seconds": seconds})
        case ["work"]:
            work()
        case _:
            sys.exit(__doc__)
