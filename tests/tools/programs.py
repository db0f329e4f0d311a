"""Compiles and runs programs against what `make build` made."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tools.servers import PATIENCE

ROOT = Path(__file__).resolve().parents[2]
PREFIX = ROOT / "build" / "prefix"
LIB = PREFIX / "lib"
SHARED = [f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lnearcast", "-pthread"]
STATIC = [LIB / "libnearcast.a", "-lm", "-ldl", "-pthread"]


def run(*command, timeout=PATIENCE, **options):
    """Returns what the command printed. It must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", timeout=timeout, **options
    )
    assert done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextmanager
def started(*command, **options):
    """Yields a process whose output can be read, and which does not outlive the block."""
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, encoding="utf-8", **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def compile_c(source, folder, libraries=SHARED):
    """Compiles as C99 or C++11 with warnings as errors, and returns the program."""
    program = folder / source.stem
    compiler = (
        ["c++", "-std=c++11"] if source.suffix == ".cc" else ["cc", "-std=c99", "-D_POSIX_C_SOURCE=200809L"]
    )
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run(*compiler, *warnings, "-g", f"-I{PREFIX / 'include'}", source, "-o", program, *libraries)
    return program
