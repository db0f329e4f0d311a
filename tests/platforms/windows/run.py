"""Runs the tests that Windows has, with Windows's Python: on Windows itself, or under Wine.

Usage: run.py CARGO_MESSAGES [PART...], where the file has what `cargo build --message-format=json` printed.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[3]
PYTHON = ["client", "pubsub", "asyncio", "buffers", "keep_latest", "threads", "streams", "scripts"]
# These fork, send signals or need glibc. check_programs.py has Ctrl-C as it comes on Windows.
WITHOUT_UNIX = (
    "not (a_child_keeps_its_view or ctrl_c_ends_a_wait or killed_and_paused or whatever_the_locale)"
)
NODE = ["ioredis", "node-redis", "keep-latest", "lifetime", "streams", "scripts"]


def rust(suite):
    messages = map(json.loads, Path(sys.argv[1]).read_text("utf-8").splitlines())
    [program] = [each["executable"] for each in messages if each.get("target", {}).get("name") == suite]
    return [Path(program).resolve(), "--quiet"]


def pytest(*files):
    return [sys.executable, "-m", "pytest", "--quiet", "--tb=short", "-rs", "-p", "no:cacheprovider", *files]


PARTS = {
    "conformance": lambda: rust("conformance"),
    "faults": lambda: rust("faults"),
    "python": lambda: pytest(*(f"tests/python/test_{name}.py" for name in PYTHON), "-k", WITHOUT_UNIX),
    "node": lambda: [
        "node",
        "--test",
        "--test-reporter=spec",
        *(f"tests/node/{name}.test.mjs" for name in NODE),
    ],
    "programs": lambda: pytest("tests/platforms/windows/check_programs.py"),
}

os.environ["PATH"] = f"{ROOT / 'build' / 'windows'};{os.environ['PATH']}"
os.environ["PYTHONPATH"] = str(ROOT / "bindings-python" / "python")
os.environ["PYTHONUTF8"] = "1"
failed = []
for name in sys.argv[2:] or PARTS:
    began = time.monotonic()
    # Under Wine, Node cannot use the streams that this process inherited from Linux.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(PARTS[name](), cwd=ROOT, **streams) as part:
        for line in part.stdout:
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
    if part.returncode != 0:
        failed.append(name)
    print(f"Windows: {name} took {time.monotonic() - began:.0f} s", flush=True)
sys.exit(f"Windows: {', '.join(failed)} failed" if failed else 0)
