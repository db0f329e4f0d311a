"""Sends payloads from one of the programs in tests/interop/peers to others, on the default address.

`peer publish FILE...` sends each file to a binary channel, then a line of text from its own source to
a non-ASCII channel, and prints each count. `peer subscribe` prints `ready`, then each binary message
in hex, then the text, which it hears by pattern.
"""

import random
from contextlib import ExitStack

from tools.programs import ROOT, run, started
from tools.servers import PATIENCE

PEERS = ROOT / "tests" / "interop" / "peers"
PAYLOADS = [b"", b"\0", bytes(range(256)), b"\xc3\x28\r\n\xed\xa0\x80", random.Random(1).randbytes(1 << 20)]


def exchange(publisher, subscribers, folder):
    files = [folder / f"payload-{number}" for number in range(len(PAYLOADS))]
    for file, payload in zip(files, PAYLOADS, strict=True):
        file.write_bytes(payload)
    expected = [f"62696e00ff {payload.hex()}" for payload in PAYLOADS] + ["grü* grüße héllo 世界 🌍"]

    with ExitStack() as stack:
        readers = [stack.enter_context(started(*command, "subscribe", cwd=folder)) for command in subscribers]
        for reader in readers:
            assert reader.stdout.readline() == "ready\n"
        counts = run(*publisher, "publish", *files, cwd=folder).split()
        assert counts == [str(len(readers))] * len(expected)
        for reader in readers:
            assert reader.communicate(timeout=PATIENCE)[0].splitlines() == expected
            assert reader.returncode == 0
