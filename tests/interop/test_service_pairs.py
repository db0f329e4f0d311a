"""Every language calls every language.

A peer that is told to `respond` prints "ready", and then reverses each request's bytes, or fails one that
is empty. One that is told to `call` prints a reply in hexadecimal, and then that failure's text.
"""

import shutil
import sys

import pytest
from test_samples import compile_rust
from tools.exchange import PEERS
from tools.programs import compile_c, run, started

LANGUAGES = ["python", "node", "c", "rust"]


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    return {
        "python": [sys.executable, PEERS / "service.py"],
        "node": ["node", PEERS / "service.mjs"],
        "c": [compile_c(PEERS / "service.c", tmp_path_factory.mktemp("c"))],
        "rust": [
            compile_rust(shutil.copy(PEERS / "service.rs", tmp_path_factory.mktemp("rust") / "service.rs"))
        ],
    }


@pytest.mark.timeout(900)  # Run alone, the Rust peer first builds the crate.
@pytest.mark.parametrize("responder", LANGUAGES)
def test_every_language_calls_a_responder(peers, responder, private_bus):
    with started(*peers[responder], "respond") as responding:
        assert responding.stdout.readline() == "ready\n"
        heard = {caller: run(*peers[caller], "call") for caller in LANGUAGES}
    assert heard == dict.fromkeys(LANGUAGES, "ff0a00\nnichts gehört\n")
