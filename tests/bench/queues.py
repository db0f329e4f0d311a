"""Job queues: one worker that works off jobs which take no time."""

import subprocess
import sys

from workers import DEADLINE_SECONDS, HERE

PROGRAMS = {
    "Python": [sys.executable, HERE / "python" / "jobs.py"],
    "Node": ["node", HERE / "node" / "jobs.js"],
}


def quick_jobs(contender, _seconds):
    command = [*PROGRAMS[contender.language], contender.library, contender.address]
    return {"value": float(subprocess.check_output(command, timeout=DEADLINE_SECONDS))}
