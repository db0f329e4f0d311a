"""Runs the demo's three processes on a bus of their own. `make demo` builds what they need."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
PREFIX = HERE.parents[1] / "build" / "prefix"

with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
    warehouse = f"{folder}/warehouse"
    library = [f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lnearcast"]
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", HERE / "warehouse.c", "-o", warehouse, *library], check=True
    )

    print("\nThree processes in three languages, and no server:\n", flush=True)
    environment = {**os.environ, "NEARCAST_URL": f"local://{folder}/bus"}
    commands = [[sys.executable, f"{HERE}/shop.py"], ["node", f"{HERE}/billing.mjs"], [warehouse]]
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    for process in processes:
        cleanup.callback(process.kill)
    sys.exit(any(process.wait(timeout=60) for process in processes))
