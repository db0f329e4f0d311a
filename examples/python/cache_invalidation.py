"""Worker processes each keep a cache. When one key changes, all of them drop it."""

from concurrent.futures import ProcessPoolExecutor

import nearcast as redis

WORKERS = 3
r = redis.Redis(decode_responses=True)


def work() -> list[str]:
    cache = {"user:1": "free plan", "user:2": "team plan"}
    # After a lost message, any key may be stale.
    with r.pubsub(ignore_subscribe_messages=True, on_gap=lambda lost: cache.clear()) as pubsub:
        pubsub.subscribe("shutdown", invalidate=lambda message: cache.pop(message["data"], None))
        next(pubsub.listen())  # Runs the handler until a message comes that has none.
    return sorted(cache)


if __name__ == "__main__":
    with ProcessPoolExecutor(WORKERS) as pool:
        workers = [pool.submit(work) for _ in range(WORKERS)]
        r.wait_for_subscribers("invalidate", count=WORKERS, timeout=60)
        r.publish("invalidate", "user:1")
        r.publish("shutdown", "")
        for worker in workers:
            print("Still cached:", worker.result())
