"""Redis's own tools and the common client libraries, with default settings."""

import asyncio
import os
import select
import subprocess
from pathlib import Path

import pytest
import redis
from tools.programs import compile_c, run, started
from tools.servers import PATIENCE

CLIENTS = Path(__file__).parent / "clients"


def subscribed(client, channel):
    pubsub = client.pubsub()
    pubsub.subscribe(channel)
    assert pubsub.get_message(timeout=PATIENCE)["type"] == "subscribe"
    return pubsub


def next_data(pubsub):
    return pubsub.get_message(timeout=PATIENCE)["data"]


def check_echo(command, embedded):
    """The program subscribes to `ask`, and publishes what it hears to `answer`."""
    answers = subscribed(embedded, "answer")
    with started(*command) as program:
        embedded.wait_for_subscribers("ask", timeout=PATIENCE)
        assert embedded.publish("ask", b"\0\xff\r\n") == 1
        assert next_data(answers) == b"\0\xff\r\n"
        assert program.stdout.read() == "1\n"
        assert program.wait(PATIENCE) == 0


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_redis_cli_one_shot(port, embedded, protocol):
    answers = subscribed(embedded, "answer")
    assert run("redis-cli", protocol, "-p", port, "publish", "answer", "hello") == "1\n"
    assert next_data(answers) == b"hello"
    with started("redis-cli", protocol, "-p", port, "subscribe", "ask") as cli:
        assert [cli.stdout.readline() for _ in range(3)] == ["subscribe\n", "ask\n", "1\n"]
        assert embedded.publish("ask", "hi") == 1
        assert [cli.stdout.readline() for _ in range(3)] == ["message\n", "ask\n", "hi\n"]


def test_redis_cli_pipe(port, embedded):
    answers = subscribed(embedded, "answer")
    commands = "".join(f"PUBLISH answer {number}\r\n" for number in range(10_000))
    assert "errors: 0, replies: 10000" in run("redis-cli", "-p", port, "--pipe", input=commands)
    assert [int(next_data(answers)) for _ in range(10_000)] == list(range(10_000))


def test_redis_cli_interactive(port, embedded):
    answers = subscribed(embedded, "answer")
    keyboard, terminal = os.openpty()
    environment = {**os.environ, "TERM": "dumb", "REDISCLI_HISTFILE": os.devnull}
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}

    def expect(text):
        screen = b""
        while text.encode() not in screen:
            assert select.select([keyboard], [], [], PATIENCE)[0], screen
            screen += os.read(keyboard, 1)

    with subprocess.Popen(["redis-cli", "-p", str(port)], env=environment, **streams) as cli:
        try:
            expect(f"127.0.0.1:{port}> ")
            os.write(keyboard, b"publish answer typed\n")
            expect("(integer) 1")
            assert next_data(answers) == b"typed"
            os.write(keyboard, b"subscribe ask\n")
            expect("(integer) 1")
            assert embedded.publish("ask", "shown") == 1
            expect('3) "shown"')
        finally:
            cli.kill()
            os.close(keyboard)
            os.close(terminal)


@pytest.mark.parametrize("pipeline", [1, 20])
def test_redis_benchmark(port, embedded, pipeline):
    answers = subscribed(embedded, "answer")
    benchmark = ["redis-benchmark", "-p", port, "-q", "-n", 2000, "-P", pipeline]
    printed = run(*benchmark, "publish", "answer", "x") + run(*benchmark, "-t", "ping")
    assert printed.count("requests per second") == 3
    assert [next_data(answers) for _ in range(2000)] == [b"x"] * 2000


@pytest.mark.parametrize("settings", [{}, {"protocol": 2}, {"protocol": 3}])
def test_redis_py(port, embedded, settings):
    client = redis.Redis("127.0.0.1", port, **settings)
    questions, answers = subscribed(client, "ask"), subscribed(embedded, "answer")
    assert embedded.publish("ask", b"\0\xff") == 1
    assert next_data(questions) == b"\0\xff"
    assert client.pipeline().publish("answer", "one").publish("nobody", "two").execute() == [1, 0]
    assert next_data(answers) == b"one"

    assert client.pubsub_numsub("ask") == [(b"ask", 1)]
    assert client.info()["pubsub_clients"] == 1
    assert [row["sub"] for row in client.client_list("pubsub")] == ["1"]
    assert client.command()["publish"]["arity"] == 3
    assert client.set("key", "value") and embedded.get("key") == b"value"
    assert redis.Redis("127.0.0.1", port, db=1, **settings).get("key") is None
    with pytest.raises(redis.ResponseError, match="unknown command 'LPUSH'"):
        client.lpush("list", "item")


async def test_redis_py_asyncio(port, embedded):
    answers = subscribed(embedded, "answer")
    async with redis.asyncio.Redis(host="127.0.0.1", port=port) as client, client.pubsub() as questions:
        await questions.psubscribe("a*k")
        assert (await questions.get_message(timeout=PATIENCE))["type"] == "psubscribe"
        assert embedded.publish("ask", "hi") == 1
        assert (await questions.get_message(timeout=PATIENCE))["data"] == b"hi"
        assert await asyncio.gather(*[client.publish("answer", "x") for _ in range(5)]) == [1] * 5
    assert next_data(answers) == b"x"


@pytest.mark.parametrize("package", ["ioredis5", "ioredis", "redis"])
def test_node_clients(port, embedded, package):
    check_echo(["node", CLIENTS / "echo.mjs", package, port], embedded)


def test_hiredis(port, embedded, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "hiredis").replace("-I", "-isystem").split()
    check_echo([compile_c(CLIENTS / "echo.c", tmp_path, flags), port], embedded)
