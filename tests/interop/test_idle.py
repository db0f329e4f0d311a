"""In every host, a process that waits wakes only for its check of the bus, once in two seconds."""

import socket
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import nearcast
from tools.programs import PREFIX, ROOT, compile_c, started
from tools.servers import PATIENCE

PYTHON_WAITS = {
    "read": "r.xread({'s': '$'}, block=0)",
    "follow": "next(r.follow('s'))",
    "member": "next(r.follow('s', group=sys.argv[1]))",
    "subscribers": "r.wait_for_subscribers('c')",
}
PYTHON_HOSTS = {
    "blocking": "import nearcast; r = nearcast.Redis(); {}",
    "gevent": "import gevent.monkey; gevent.monkey.patch_all(); import nearcast; r = nearcast.Redis(); {}",
    "eventlet": "import eventlet; eventlet.monkey_patch(); import nearcast; r = nearcast.Redis(); {}",
    "asyncio": "import asyncio, nearcast.asyncio; r = nearcast.asyncio.Redis(); next = anext\n"
    "async def main(): await {}\nasyncio.run(main())",
}
NODE_WAITS = {
    "read": "xread('BLOCK', 0, 'STREAMS', 's', '$')",
    "follow": "follow('s').next()",
    "member": "follow('s', { group: 'node' }).next()",
    "subscribers": "waitForSubscribers('c')",
}
QUIET_SECONDS = 4.1


def commands(folder):
    for host, template in PYTHON_HOSTS.items():
        for name, wait in PYTHON_WAITS.items():
            source = "import sys; print('waiting', flush=True)\n" + template.format(wait)
            yield f"{host} {name}", (sys.executable, "-c", source, host)
    for name, wait in NODE_WAITS.items():
        source = f"new (require('nearcast'))().{wait}; console.log('waiting')"
        # V8 would otherwise wake to collect the garbage of its start.
        yield f"Node {name}", ("node", "--no-memory-reducer", "--eval", source)
    program = compile_c(Path(__file__).parent / "peers" / "blocked.c", folder)
    yield "C read", (program,)
    yield "C subscribers", (program, "subscribers")


def sleeps(process):
    """How often any of its threads has gone to sleep."""
    lines = (line for task in Path(f"/proc/{process.pid}/task").glob("*/status") for line in task.open())
    return sum(int(line.split()[1]) for line in lines if line.startswith("voluntary_ctxt_switches"))


def too_wakeful(processes):
    began, before = time.monotonic(), {name: sleeps(process) for name, process in processes.items()}
    time.sleep(QUIET_SECONDS)
    wakes = {name: sleeps(process) - before[name] for name, process in processes.items()}
    return {name: count for name, count in wakes.items() if count > (time.monotonic() - began) // 2 + 1}


def test_no_host_wakes_while_it_waits_and_each_wait_ends_with_its_news(tmp_path, private_bus, monkeypatch):
    monkeypatch.delenv("NEARCAST_PASSWORD", raising=False)
    with ExitStack() as stack:
        waiting = {name: stack.enter_context(started(*words, cwd=ROOT)) for name, words in commands(tmp_path)}
        listener = stack.enter_context(started(PREFIX / "bin" / "nearcast", "serve", "--port", 0))
        port = int(listener.stdout.readline().rsplit(":", 1)[1])
        session = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
        session.sendall(b"XREAD BLOCK 0 STREAMS s $\r\n")
        assert {process.stdout.readline() for process in waiting.values()} == {"waiting\n"}

        # A group's members read for a few seconds after one has joined, so the first counts may be higher.
        deadline = time.monotonic() + PATIENCE
        while wakeful := too_wakeful({**waiting, "listener": listener}):
            assert time.monotonic() < deadline, wakeful

        assert [name for name, process in waiting.items() if process.poll() is not None] == []
        client = nearcast.Redis()
        client.xadd("s", {"a": "b"})
        pubsub = client.pubsub()
        pubsub.subscribe("c")
        assert {name: process.wait(PATIENCE) for name, process in waiting.items()} == dict.fromkeys(
            waiting, 0
        )
        assert session.recv(4) == b"*1\r\n"
