"""Runs the Python and shell samples of docs/recipes.md."""

import re
import subprocess
import sys

from tools.programs import ROOT
from tools.servers import PATIENCE

from .support import output_of, python, run_script, samples_in

FIXTURE, FRAMES = samples_in("recipes.md")
TESTS = """
import subprocess, sys
import nearcast, pytest

@pytest.mark.parametrize("name", ["a b", "#?%"])
def test_counts_from_zero(name):
    subprocess.run([sys.executable, "-c", "import nearcast; nearcast.Redis().incr('n')"], check=True)
    assert nearcast.Redis().incr("n") == 2
"""


def test_each_test_gets_a_bus_that_its_children_share(tmp_path):
    (tmp_path / "conftest.py").write_text(FIXTURE)
    (tmp_path / "test_app.py").write_text(TESTS)
    with python("-m", "pytest", "--basetemp", tmp_path / "a #b", cwd=tmp_path) as run:
        assert "2 passed" in output_of(run)


def test_a_viewer_gets_the_newest_frame(local_url):
    assert run_script(FRAMES, url=local_url) == "4"


def test_each_app_has_its_own_bus():
    (line,) = re.findall(r"```sh\n(.*?)\n```", (ROOT / "docs" / "recipes.md").read_text("utf-8"))
    # The address is shown without joining it, so the test leaves no bus behind.
    show = f"{line.replace('local://', 'memory://')}; \"$0\" -c 'import nearcast; print(nearcast.Redis().address)'"
    assert subprocess.check_output(["sh", "-c", show, sys.executable], timeout=PATIENCE) == b"memory://shop\n"
