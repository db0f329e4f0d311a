"""A missing toolchain stops make at once, with a message that names it."""

import shutil
import subprocess

import pytest
from tools.programs import ROOT

NAMES = {
    "cargo": "Rust (cargo)",
    "cc": "The compiler cc",
    "python3": "Python (python3)",
    "node": "Node.js (node)",
}


@pytest.mark.parametrize("absent", NAMES)
def test_make_names_what_is_missing(absent, tmp_path):
    for program in {"make", "dirname", "uname", "npm", *NAMES} - {absent}:
        (tmp_path / program).symlink_to(shutil.which(program))
    done = subprocess.run(
        ["make", "demo"], cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert done.stderr.startswith(f"error: {NAMES[absent]} is missing. Install")
