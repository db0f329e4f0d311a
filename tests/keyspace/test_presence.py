"""The presence example, run as its docstring says."""

import subprocess
import sys
import time
from pathlib import Path

import nearcast
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/presence/presence.py"


@pytest.fixture
def start_worker(private_bus):
    workers = []

    def start(name, lifetime):
        command = [sys.executable, EXAMPLE, name, f"--lifetime={lifetime}"]
        workers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        read_until(workers[-1], f"'{name}' is here")
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.communicate()


def read_until(worker, wanted):
    """The lines before `wanted`."""
    lines = []
    while (line := worker.stdout.readline().strip()) != wanted:
        assert line, f"the worker ended after {lines}"
        lines.append(line)
    return lines


def test_the_others_hear_of_a_killed_worker(start_worker):
    others = [start_worker(name, lifetime=100) for name in ("ada", "bo")]
    bus = nearcast.Redis(decode_responses=True)
    victim = start_worker("cy", lifetime=2)
    for other in others:
        read_until(other, "'cy' is here")

    # A deadline that is cleared comes back only with a refresh.
    for _ in range(2):
        assert bus.persist("presence:cy")
        while bus.ttl("presence:cy") == -1:
            time.sleep(0.02)

    victim.kill()
    for other in others:
        assert read_until(other, "'cy' is gone") == []
    assert sorted(bus.keys()) == ["presence:ada", "presence:bo"]
