"""Services under seeded kills, pauses and restarts, and their memory over many requests.

NEARCAST_SERVICE_STEPS, NEARCAST_SERVICE_SEED and NEARCAST_SERVICE_REQUESTS make a longer or another run.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from .support import line_of, output_of, script, wait_until

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it pauses processes and reads /proc"),
    pytest.mark.timeout(900),
]

STEPS = int(os.environ.get("NEARCAST_SERVICE_STEPS", "40"))
SEED = int(os.environ.get("NEARCAST_SERVICE_SEED", "1"))
REQUESTS = int(os.environ.get("NEARCAST_SERVICE_REQUESTS", "60000"))

# Each process notes what it does with one unbuffered write, so a kill loses no line.
RESPONDER = """
    import os, random, sys, threading, time, nearcast
    journal, choices = open(sys.argv[1], "ab", buffering=0), random.Random(sys.argv[2])
    requests = nearcast.Redis().requests("job")
    closer = threading.Thread(target=lambda: (sys.stdin.read(), requests.close()))
    closer.start()
    print("ready")
    for request in requests:
        journal.write(request.data + b"\\n")
        time.sleep(choices.choice([0, 0, 0.001, 0.02]))
        request.fail(request.data) if choices.random() < 0.05 else request.reply(b"re " + request.data)
"""
CALLER = """
    import random, sys, threading, time, nearcast
    journal, r, stop = open(sys.argv[1], "ab", buffering=0), nearcast.Redis(), threading.Event()
    def call(thread):
        choices, number = random.Random(sys.argv[2] + thread), 0
        while not stop.wait(0.001):
            number += 1
            data, timeout = f"{sys.argv[2]}.{thread}.{number}", choices.choice([None, None, 0.01])
            try:
                if choices.random() < 0.1:
                    outcome = r.dispatch("job", data) or "dispatched"
                else:
                    reply = r.request("job", data, timeout).decode()
                    outcome = "replied" if reply == f"re {data}" else "wrong"
            except nearcast.ResponderError as error:
                outcome = "failed" if str(error) == data else "died" if "died" in str(error) else "wrong"
            except nearcast.NoResponderError:
                outcome = "unsent"
            except nearcast.TimeoutError:
                outcome = "late"
            journal.write(f"{data} {outcome}\\n".encode())
    threads = [threading.Thread(target=call, args=[name]) for name in "abcd"]
    for thread in threads:
        thread.start()
    print("ready")
    sys.stdin.read()
    stop.set()
    for thread in threads:
        thread.join()
"""


def finish(process):
    process.stdin.close()
    assert output_of(process) == ""


def test_each_request_gets_its_own_reply_or_an_error_and_is_handled_once_at_most(shared_url, tmp_path):
    choices, journals = random.Random(SEED), {RESPONDER: tmp_path / "handled", CALLER: tmp_path / "outcomes"}
    with ExitStack() as stack:

        def start(source):
            process = stack.enter_context(
                script(source, journals[source], choices.getrandbits(48), url=shared_url)
            )
            assert line_of(process) == "ready"
            return process

        running = {source: [start(source) for _ in range(3)] for source in journals}
        for _ in range(STEPS):
            source = choices.choice([RESPONDER, RESPONDER, CALLER])
            victim = running[source].pop(choices.randrange(3))
            action = choices.choice(["pause", "pause and kill", "kill", "stop"])
            if "pause" in action:
                victim.send_signal(signal.SIGSTOP)
                time.sleep(choices.uniform(0, 0.3))
            if action == "pause":
                victim.send_signal(signal.SIGCONT)
            else:
                victim.kill() if "kill" in action else finish(victim)
                victim = start(source)
            running[source].append(victim)
        for responder in running[RESPONDER]:
            responder.kill()
        wait_until(lambda: "unsent" in journals[CALLER].read_text())
        # Most requests have no timeout, so a caller ends only if each of its own has had an outcome.
        for caller in running[CALLER]:
            finish(caller)

    handled = Counter(journals[RESPONDER].read_text().split())
    outcomes = dict(line.split() for line in journals[CALLER].read_text().splitlines())
    print(Counter(outcomes.values()))
    assert max(handled.values()) == 1
    assert set(outcomes.values()) == {"replied", "failed", "died", "late", "unsent", "dispatched"}
    assert all(handled[data] for data, outcome in outcomes.items() if outcome in ("replied", "failed"))
    assert not any(handled[data] for data, outcome in outcomes.items() if outcome == "unsent")


def test_memory_stays_level(local_url):
    responder = """
        import nearcast
        for request in nearcast.Redis().requests("job"):
            if request.data != b"drop":
                request.reply(request.data)
            del request
    """
    caller = """
        import contextlib, re, sys, nearcast
        r = nearcast.Redis()
        r.wait_for_responders("job")
        errors = nearcast.ResponderError, nearcast.NoResponderError, nearcast.TimeoutError
        def call(numbers):
            for number in numbers:
                with contextlib.suppress(*errors):
                    name = "job" if number % 20 else f"missing {number}"
                    r.request(name, "x" * 256 if number % 7 else "drop", None if number % 3 else 0)
            r.request("job", "last")
            for process in ("self", sys.argv[2]):
                print(re.search(r"RssAnon:\\s*(\\d+)", open(f"/proc/{process}/status").read())[1])
        call(range(10_000))
        call(range(10_000, int(sys.argv[1])))
    """
    with (
        script(responder, url=local_url) as serving,
        script(caller, REQUESTS, serving.pid, url=local_url) as calling,
    ):
        kibibytes = [int(line_of(calling)) for _ in range(4)]
    print(kibibytes)
    assert max(after - before for before, after in zip(kibibytes[:2], kibibytes[2:], strict=True)) < 512
