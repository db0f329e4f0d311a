"""Runs the Python samples of docs/recipes.md."""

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
    with python("-m", "pytest", "-pno:asyncio", "--basetemp", tmp_path / "a #b", cwd=tmp_path) as run:
        assert "2 passed" in output_of(run)


def test_a_viewer_gets_the_newest_frame(local_url):
    assert run_script(FRAMES, url=local_url) == "4"
