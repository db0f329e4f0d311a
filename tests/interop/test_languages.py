"""The three bindings understand each other, and are one product."""

import itertools
import json
import sys

import nearcast
import pytest
from tools.exchange import PEERS, exchange
from tools.programs import PREFIX, ROOT, compile_c, run


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    return {
        "python": [sys.executable, PEERS / "peer.py"],
        "node": ["node", PEERS / "peer.mjs"],
        "c": [compile_c(PEERS / "peer.c", tmp_path_factory.mktemp("peer"))],
    }


@pytest.mark.parametrize(
    ("publisher", "subscriber"), list(itertools.product(["python", "node", "c"], repeat=2))
)
def test_binary_and_text_cross_unchanged(peers, publisher, subscriber, private_bus, tmp_path):
    exchange(peers[publisher], [peers[subscriber]], tmp_path)


def test_the_demo_shows_each_language_hearing_another():
    lines = run(sys.executable, ROOT / "examples" / "demo" / "run.py").splitlines()
    assert [line for line in lines if "hears" in line] == [
        "Node    hears orders:new by pattern orders:*: 3 teapots",
        "C       hears invoices:paid by pattern invoices:*: 3 teapots",
        "Node    hears orders:shipped by pattern orders:*: 3 teapots",
        "Python  hears receipts by channel: 3 teapots",
    ]


def test_there_is_one_version_number():
    crates = json.loads(run("cargo", "metadata", "--no-deps", "--format-version=1", cwd=ROOT))["packages"]
    [version] = {crate["version"] for crate in crates}
    assert nearcast.__version__ == version
    assert json.loads((ROOT / "package.json").read_text())["version"] == version
    assert json.loads((ROOT / "package-lock.json").read_text())["version"] == version
    assert f'#define NEARCAST_VERSION "{version}"\n' in (ROOT / "include" / "nearcast.h").read_text()
    assert f"\nVersion: {version}\n" in (PREFIX / "lib" / "pkgconfig" / "nearcast.pc").read_text()
    assert run(PREFIX / "bin" / "nearcast", "--version").split() == ["nearcast", version]
