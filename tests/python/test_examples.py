"""Runs each program in examples/python."""

from contextlib import ExitStack, contextmanager

import pytest
from tools.programs import ROOT
from tools.servers import PATIENCE, answers, free_port
from websockets.sync.client import connect

from .support import WITHOUT_REDIS_PY, line_of, output_of, python, run_script, samples_in, wait_until

EXAMPLES = ROOT / "examples" / "python"


def test_sign_ups_cross_two_terminals(shared_url):
    with (
        python(EXAMPLES / "signup_publisher.py", url=shared_url) as publisher,
        python(EXAMPLES / "signup_listener.py", url=shared_url) as listener,
    ):
        assert line_of(listener) == "Welcome, user 1 on the free plan"
        assert line_of(listener) == "Welcome, user 2 on the team plan"
        assert output_of(publisher).count("announced to 1 listener") == 2


def test_a_request_gets_its_reply_whichever_side_starts_first(shared_url):
    with (
        python(EXAMPLES / "request_reply.py", "ask", "héllo", url=shared_url) as asker,
        python(EXAMPLES / "request_reply.py", "serve", url=shared_url),
    ):
        assert output_of(asker) == "HÉLLO"


def test_a_worker_hears_who_comes_and_who_is_killed(shared_url):
    example = EXAMPLES.parent / "presence" / "presence.py"
    with python(example, "ada", url=shared_url) as ada:
        assert line_of(ada) == "'ada' is here"
        with python(example, "bo", url=shared_url) as bo:
            assert [line_of(bo), line_of(bo), line_of(ada)] == ["'ada' is here"] + ["'bo' is here"] * 2
        assert line_of(ada) == "'bo' is gone"


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("price_feed.py", ["{'GOLD': 2651.0, 'OIL': 71.2}"]),
        ("order_patterns.py", ["orders:new A-100", "orders:shipped A-100"]),
        ("cache_invalidation.py", ["Still cached: ['user:2']"] * 3),
    ],
)
def test_an_example_prints_what_it_should(shared_url, name, lines):
    with python(EXAMPLES / name, url=shared_url) as example:
        assert output_of(example).splitlines() == lines


def test_the_manuals_samples_print_their_messages(local_url):
    blocking, asynchronous, retrying = (
        run_script(sample, url=local_url) for sample in samples_in("python.md")
    )
    assert retrying == ""
    assert blocking == "{'type': 'message', 'pattern': None, 'channel': 'prices', 'data': '42'}"
    assert asynchronous.endswith("'pattern': 'orders:*', 'channel': 'orders:new', 'data': 'A-100'}")


@contextmanager
def chat_server(url, workers, application="chat:app"):
    port = free_port()
    options = [
        "--port",
        port,
        "--workers",
        workers,
        "--log-level",
        "warning",
        "--timeout-worker-healthcheck",
        60,
    ]
    with python("-m", "uvicorn", "--app-dir", EXAMPLES, application, *options, url=url):
        yield port


def join(stack, port, room="lobby"):
    """A client, and the worker that it reached."""
    wait_until(lambda: answers(port))
    client = stack.enter_context(
        connect(f"ws://127.0.0.1:{port}/rooms/{room}", proxy=None, open_timeout=PATIENCE)
    )
    return client, client.recv(PATIENCE)


def assert_they_hear_each_other(one, other):
    for speaker, text in ((one, "héllo"), (other, "hi")):
        speaker.send(text)
        assert [one.recv(PATIENCE), other.recv(PATIENCE)] == [text, text]


def test_chat_clients_of_different_workers_hear_each_other(local_url):
    with chat_server(local_url, 4) as port, ExitStack() as stack:
        first, its_worker = join(stack, port)

        def client_of_another_worker():
            client, worker = join(stack, port)
            return client if worker != its_worker else client.close()

        assert_they_hear_each_other(first, wait_until(client_of_another_worker))


def test_chat_spans_two_groups_of_workers_joined_only_by_redis(redis_url):
    with chat_server(redis_url, 2) as east, chat_server(redis_url, 2) as west, ExitStack() as stack:
        assert_they_hear_each_other(join(stack, east)[0], join(stack, west)[0])


def test_channels_chat_spans_three_workers_with_no_redis_py(local_url, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_REDIS_PY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with chat_server(local_url, 3, "channels_chat:application") as port, ExitStack() as stack:
        clients = {}

        def has_one_on_each_worker():
            client, worker = join(stack, port)
            if clients.setdefault(worker, client) is not client:
                client.close()
            return len(clients) == 3

        wait_until(has_one_on_each_worker)
        for worker, speaker in clients.items():
            speaker.send(f"héllo: {worker}")
            assert [client.recv(PATIENCE) for client in clients.values()] == [f"héllo: {worker}"] * 3
