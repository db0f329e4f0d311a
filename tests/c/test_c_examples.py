"""Runs the programs in examples/c."""

import subprocess

from tools.programs import ROOT, compile_c, run, started

EXAMPLES = ROOT / "examples" / "c"


def test_the_price_feed_reads_every_price(tmp_path, private_bus):
    printed = run(compile_c(EXAMPLES / "price_feed.c", tmp_path))
    assert printed == "prices:tea = 4.20\nprices:rice = 1.15\nprices:tea = 4.25\n"


def test_one_chat_hears_another(tmp_path, private_bus):
    chat = compile_c(EXAMPLES / "chat.c", tmp_path)
    with started(chat, stdin=subprocess.PIPE) as first:
        print("anyone there?", file=first.stdin, flush=True)
        assert first.stdout.readline() == "anyone there?\n"
        run(chat, input="hello\n")
        assert first.stdout.readline() == "hello\n"
        first.stdin.close()
        assert first.wait() == 0
