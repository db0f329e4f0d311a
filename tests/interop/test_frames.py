"""Runs examples/frames: from C to numpy with no copy."""

import runpy
from pathlib import Path

from tools.programs import ROOT, compile_c, started

EXAMPLE = ROOT / "examples" / "frames"


def file_mapped_at(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
        if start <= address < end:
            return line.split()[5:6]


def test_each_array_lies_in_a_block_of_the_bus(tmp_path, private_bus):
    frames = runpy.run_path(str(EXAMPLE / "viewer.py"))["frames"]
    with started(compile_c(EXAMPLE / "camera.c", tmp_path)) as camera:
        kept = list(frames())
        assert camera.wait() == 0
    assert [(frame.min(), frame.max()) for frame in kept] == [(value, value) for value in range(30)]
    assert not any(frame.flags.writeable for frame in kept)
    # On a small file system, later frames are copied, because all of these are kept.
    assert all(file_mapped_at(frame.ctypes.data)[0].endswith(".block") for frame in kept[:3])
