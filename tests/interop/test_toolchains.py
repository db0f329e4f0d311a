"""A missing toolchain stops make at once, and installing a tool leaves a build's output alone."""

import shutil
import subprocess
from pathlib import Path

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


def write_program(path: Path, script: str) -> None:
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("target", ["x86_64-pc-windows-gnu", "aarch64-unknown-linux-gnu"])
def test_installers_write_nothing_into_cargos_output(target, tmp_path):
    checkout, programs = tmp_path / "checkout", tmp_path / "bin"
    for script in ["tests/platforms/cargo-for.sh", "tests/tools/provide.sh"]:
        (checkout / script).parent.mkdir(parents=True)
        shutil.copy(ROOT / script, checkout / script)
    programs.mkdir()
    for program in ["cut", "dirname", "mkdir", "tee"]:
        (programs / program).symlink_to(shutil.which(program))
    write_program(programs / "id", "echo 0")
    write_program(programs / "rustc", f"echo {tmp_path} 1.0.0")
    write_program(programs / "cargo", "echo '{}'")
    for installer in ["apt-get", "micromamba"]:
        write_program(programs / installer, f"echo {installer} is at work")
    done = subprocess.run(
        [checkout / "tests/platforms/cargo-for.sh", target, "build"],
        env={"PATH": str(programs)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "{}\n")
    assert "apt-get is at work" in done.stderr and "micromamba is at work" in done.stderr
