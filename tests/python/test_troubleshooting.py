"""Stages each mistake in docs/troubleshooting.md, and runs the command that the page gives for it.

Each test has a /dev/shm of its own, and so its own named buses. Its first user is root there.
"""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from tools.programs import ROOT
from tools.servers import PATIENCE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it mounts a file system")
PAGE = (ROOT / "docs" / "troubleshooting.md").read_text("utf-8")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


class Host:
    def __init__(self, stack):
        self.stack = stack
        mount = "mount -t tmpfs tmpfs /dev/shm && echo mounted && exec cat"
        holder = self.start(["unshare", "--map-root-user", "--mount", "sh", "-c", mount], "mounted")
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]

    def start(self, command, first_words):
        process = self.stack.enter_context(subprocess.Popen(command, **PIPES))
        self.stack.callback(process.kill)
        assert process.stdout.readline().startswith(first_words)
        return process

    def command(self, line, bus="shop", user=None):
        as_user = ["unshare", f"--map-user={user}"] if user else []
        program = ["env", f"NEARCAST_URL=local://{bus}", sys.executable, "-m"]
        return [*self.enter, *as_user, *program, *line.split()]

    def subscribe(self, line, **where):
        return self.start(self.command(f"nearcast {line}", **where), "nearcast: subscribed").pid

    def run(self, line, status=0, **where):
        ended = subprocess.run(self.command(line, **where), **PIPES, timeout=PATIENCE)
        assert ended.returncode == status, ended.stdout
        return ended.stdout

    def diagnose(self, suspect, **where):
        return self.run(re.search(rf"^\| {suspect} \| `(.*?)` \|", PAGE, re.MULTILINE)[1], **where)


@pytest.fixture
def host():
    with ExitStack() as stack:
        yield Host(stack)


def test_a_mistyped_bus(host):
    subscriber = host.subscribe("subscribe orders", bus="shpo")
    assert host.run("nearcast publish orders 1") == "0\n"
    listing = host.diagnose("A mistyped bus")
    assert re.fullmatch(
        rf"local://shop\tno process\nlocal://shpo\t1 process\n +{subscriber}  python.*\n", listing
    )
    for line in ("nearcast top", "nearcast channels", "nearcast metrics"):
        refusal = "nearcast: there is no bus local://shops; these exist: local://shop, local://shpo\n"
        assert host.run(line, 1, bus="shops") == refusal
    buses = json.loads(host.run("nearcast buses --json"))
    assert [(bus["address"], [one["pid"] for one in bus["processes"]]) for bus in buses] == [
        ("local://shop", []),
        ("local://shpo", [subscriber]),
    ]


def test_another_user(host):
    subscriber = host.subscribe("subscribe orders", user=1234)
    assert host.run("nearcast publish orders 1", user=5678) == "0\n"
    assert re.search(
        rf"local://shop \(of user 1234\)\t1 process\n +{subscriber} ", host.diagnose("Another user")
    )
    # To the kernel all these users are one, so the folder is closed to them by hand.
    subprocess.run([*host.enter, "chmod", "0", "/dev/shm/nearcast-1234"], check=True)
    listing = host.diagnose("Another user", user=5678)
    assert (
        listing.startswith("local://shop\tno process\n")
        and "those of user 1234 can be listed only" in listing
    )


@pytest.mark.parametrize(
    ("subscription", "hint"),
    [
        ("subscribe orders:new", ", but the channel 'orders:new' has one"),
        ("psubscribe Orders:*", ", but the pattern 'Orders:*' has one"),
        ("subscribe --shard order:new", ", but the shard 'order:new' has one"),
        ("subscribe prices", ""),
    ],
)
def test_a_mistyped_channel(host, subscription, hint):
    host.subscribe(subscription)
    assert host.run("nearcast publish order:new 1") == "0\n"
    assert f"'order:new': no subscriber{hint}\n" in host.diagnose("A mistyped channel")


def test_a_subscriber_that_came_late(host):
    assert host.run("nearcast publish orders 1") == "0\n"
    host.subscribe("subscribe orders")
    assert "'orders': its subscriber came later\n" in host.diagnose("A subscriber that came late")


def test_the_recipe_gives_an_app_a_bus_of_its_own(host):
    (export,) = re.findall(r"```sh\n(.*?)\n```", (ROOT / "docs" / "recipes.md").read_text("utf-8"))
    host.subscribe("subscribe orders", bus="shop")
    for setting, deliveries in [(export, "1\n"), ("unset NEARCAST_URL", "0\n")]:
        shell = ["sh", "-c", f'{setting}; "$0" -m nearcast publish orders 1', sys.executable]
        assert subprocess.check_output([*host.enter, *shell], text=True, timeout=PATIENCE) == deliveries
