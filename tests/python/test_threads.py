"""Threads that share a client or a subscriber."""

import queue
import threading
import time

import nearcast
import pytest
from tools.servers import PATIENCE

from .support import in_thread, subscribed, wait_until

# Time for another thread to block. The tests hold whether or not it has.
MOMENT = 0.06


@pytest.mark.parametrize("end", ["close", "unsubscribe"])
def test_another_thread_ends_every_blocked_listen(client, end):
    pubsub = subscribed(client, "c")
    listeners = [in_thread(list, pubsub.listen()) for _ in range(3)]
    time.sleep(MOMENT)
    getattr(pubsub, end)()
    heard = [message["type"] for listener in listeners for message in listener()]
    assert heard == ([] if end == "close" else ["unsubscribe"])


def test_a_read_waits_for_the_first_subscription(client):
    pubsub = client.pubsub()
    reading = in_thread(pubsub.get_message, False, None)
    time.sleep(MOMENT)
    pubsub.subscribe("c")
    assert reading()["type"] == "subscribe"


def test_eight_threads_share_a_client_and_a_subscriber(client):
    pubsub = subscribed(client, "c")

    def read():
        return [message["data"] for message in pubsub.listen() if message["type"] == "message"]

    def publish(thread):
        for number in range(1000):
            assert client.publish("c", f"{thread} {number:04}") == 1
            if number % 100 == 0:
                pubsub.subscribe(f"own {thread}")
                pubsub.unsubscribe(f"own {thread}")

    readers = [in_thread(read) for _ in range(8)]
    for publisher in [in_thread(publish, thread) for thread in range(8)]:
        publisher()
    pubsub.unsubscribe("c")
    shares = [reader() for reader in readers]
    sent = [f"{thread} {number:04}".encode() for thread in range(8) for number in range(1000)]
    assert sorted(data for share in shares for data in share) == sent
    for share in shares:
        by_publisher = sorted(share, key=lambda data: data[0])
        assert by_publisher == sorted(share)


def test_a_burst_far_past_the_mailbox_waits_for_a_reader_thread(embedded_url):
    client = nearcast.from_url(embedded_url, mailbox_limit=4 << 20)
    gaps = []
    pubsub = subscribed(client, "c", on_gap=gaps.append)
    reading = in_thread(lambda: sum(message["type"] == "message" for message in pubsub.listen()))
    for _ in range(2000):
        client.publish("c", bytes(16 << 10))
    pubsub.unsubscribe()
    assert (reading(), gaps) == (2000, [])


def test_run_in_thread_calls_handlers_until_it_is_stopped(client):
    handled = queue.Queue()
    pubsub = client.pubsub()
    pubsub.subscribe(c=handled.put)
    thread = pubsub.run_in_thread(sleep_time=3600, daemon=True)
    client.publish("c", "m")
    assert handled.get(timeout=PATIENCE)["data"] == b"m"
    thread.stop(PATIENCE)
    assert not thread.is_alive()
    assert not pubsub.subscribed


def test_a_worker_outlives_a_close_and_serves_later_subscriptions(client):
    handled = queue.Queue()
    pubsub = client.pubsub()
    thread = pubsub.run_in_thread(daemon=True)
    for _ in range(2):
        pubsub.subscribe(c=handled.put)
        client.publish("c", "m")
        assert handled.get(timeout=PATIENCE)["data"] == b"m"
        pubsub.close()
    thread.stop(PATIENCE)
    assert not thread.is_alive()


def test_an_exception_handler_hears_of_a_failure_and_may_stop_the_worker(client):
    failures = []

    def on_failure(error, pubsub, thread):
        failures.append((type(error), pubsub, thread is threading.current_thread()))
        if len(failures) == 2:
            thread.stop()

    pubsub = client.pubsub()
    pubsub.subscribe(c=lambda message: 1 / 0)
    thread = pubsub.run_in_thread(daemon=True, exception_handler=on_failure)
    for _ in range(3):
        client.publish("c", "m")
    wait_until(lambda: not thread.is_alive())
    assert failures == [(ZeroDivisionError, pubsub, True)] * 2


def test_run_in_thread_needs_a_handler_for_each_subscription(client):
    pubsub = client.pubsub()
    pubsub.psubscribe("orders:*")
    with pytest.raises(nearcast.PubSubError, match=r"Pattern: .*orders:\*.* has no handler"):
        pubsub.run_in_thread()
