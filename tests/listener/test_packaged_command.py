"""The command as the pip and npm packages run it, inside an interpreter."""

import signal
import subprocess
import sys

import pytest
from tools.programs import ROOT, run, started
from tools.servers import PATIENCE

pytestmark = pytest.mark.parametrize(
    "command",
    [[sys.executable, "-m", "nearcast"], ["node", ROOT / "bindings-node" / "lib" / "cli.js"]],
    ids=["python", "node"],
)


def with_ctrl_c():
    """A test run that was started in the background would pass on that it ignores Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_lines_pass_through_and_ctrl_c_ends_it_quietly(private_bus, command):
    with started(*command, "subscribe", "a", stderr=subprocess.PIPE, preexec_fn=with_ctrl_c) as reader:
        assert reader.stderr.readline() == "nearcast: subscribed to a\n"
        assert run(*command, "publish", "a", input="one\r\n") == "1\n"
        assert reader.stdout.readline() == "a\tone\n"
        reader.send_signal(signal.SIGINT)
        assert reader.wait(PATIENCE) == -signal.SIGINT
        assert reader.stderr.read() == ""


def test_a_closed_output_ends_it_quietly(private_bus, command):
    with started(*command, "subscribe", "a", stderr=subprocess.PIPE) as reader:
        reader.stdout.close()
        assert reader.wait(PATIENCE) == 0
        assert reader.stderr.read() == "nearcast: subscribed to a\n"
