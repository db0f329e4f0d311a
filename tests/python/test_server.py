"""What only a server has: hosts and ports, passwords, TLS, restarts and commands that pass through."""

import asyncio
import ssl
import sys

import nearcast
import nearcast.asyncio
import pytest
import redis
from tools.programs import run
from tools.servers import PATIENCE, free_port, redis_server, sentinel, tls_server

from .support import libraries, next_data, settled, subscribed


def test_stock_redis_py_and_nearcast_hear_each_other(server, redis_url):
    stock, ours = redis.from_url(redis_url), nearcast.Redis(" 127.0.0.1 ", str(server.port))
    with subscribed(stock, "c") as their_pubsub, subscribed(ours, "c") as our_pubsub:
        assert [stock.publish("c", b"\xfftheirs"), ours.publish("c", b"\xffours")] == [2, 2]
        for data in (b"\xfftheirs", b"\xffours"):
            assert next_data(their_pubsub) == next_data(our_pubsub) == data


def test_other_commands_pass_through_to_the_chosen_database(server, redis_url):
    client = nearcast.Redis(
        host="127.0.0.1", port=server.port, db=3, client_name="ours", decode_responses=True
    )
    assert client.execute_command("RPUSH", "list", "a", 2) == 2
    assert client.execute_command("LRANGE", "list", 0, -1) == ["a", "2"]
    assert client.execute_command("CLIENT GETNAME") == "ours"
    assert redis.from_url(redis_url, db=3).llen("list") == 2
    with pytest.raises(redis.ResponseError, match=r"^WRONGTYPE "):
        client.get("list")


def test_a_unix_socket_path_names_a_server(tmp_path):
    with redis_server("--unixsocket", path := tmp_path / "a b?"):
        assert nearcast.Redis(unix_socket_path=path).ping()


async def test_a_refused_connection_is_a_connection_error_everywhere():
    address = {"host": "127.0.0.1", "port": free_port()}
    client, twin = nearcast.Redis(**address), nearcast.asyncio.Redis(**address)
    pubsub, twin_pubsub = client.pubsub(), twin.pubsub()
    for call in (
        lambda: client.publish("c", "m"),
        lambda: pubsub.subscribe("c"),
        client.pipeline().ping().execute,
    ):
        with pytest.raises(redis.ConnectionError, match="no server"):
            call()
    for failure in await asyncio.gather(
        twin.publish("c", "m"), twin_pubsub.subscribe("c"), return_exceptions=True
    ):
        assert isinstance(failure, redis.ConnectionError)
    assert not pubsub.subscribed
    assert not twin_pubsub.subscribed


def test_passwords_and_acls_give_redis_pys_errors_and_are_never_shown():
    with redis_server("--requirepass", "hunter2", "--user", "app", "on", ">p@ss", "&open", "+@all") as server:
        for password in (None, "hunter3"):
            with pytest.raises(redis.AuthenticationError) as caught:
                nearcast.from_url(server.url, password=password).ping()
            assert "hunter" not in str(caught.value)
        admin = nearcast.from_url(f"redis://:hunter2@127.0.0.1:{server.port}")
        assert admin.ping()
        assert repr(admin) == f"<nearcast.client.Redis {server.url}>"
        pubsub = subscribed(nearcast.from_url(f"{server.url}?username=app&password=p%40ss"), "open")
        with pytest.raises(redis.exceptions.NoPermissionError):
            pubsub.subscribe("secret")
        assert list(pubsub.channels) == [b"open"]
        assert admin.publish("open", "m") == 1
        assert next_data(pubsub) == b"m"


def make_certificate(folder, name, *extensions):
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    run(*request.split(), "-subj", f"/CN={name}", "-keyout", key, "-out", certificate, *extensions)
    return key, certificate


def test_tls_options_are_honoured(tmp_path):
    ca_key, ca = make_certificate(tmp_path, "ca")
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    key, certificate = make_certificate(tmp_path, "leaf", "-CA", ca, "-CAkey", ca_key, *leaf)
    port = free_port()
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", ca]
    identity = {"ssl_certfile": certificate, "ssl_keyfile": str(key)}

    def ping(**options):
        return nearcast.Redis("127.0.0.1", port, ssl=True, **options).ping()

    with redis_server("--tls-port", port, *files):
        assert ping(ssl_ca_certs=ca, **identity)
        assert ping(ssl_ca_data=ca.read_text(), **identity)
        assert ping(ssl_cert_reqs=ssl.CERT_NONE, ssl_check_hostname=False, **identity)
        assert nearcast.from_url(f"rediss://127.0.0.1:{port}?ssl_cert_reqs=None", **identity).ping()
        assert nearcast.from_url(url := f"redis://127.0.0.1:{port}?ssl_ca_certs={ca}", **identity).ping()
        assert nearcast.Redis(connection_pool=nearcast.ConnectionPool.from_url(url, **identity)).ping()
        assert nearcast.from_url(f"redis://127.0.0.1:{port}?ssl_cert_reqs=none", **identity).ping()
        for incomplete in (identity, {"ssl_ca_certs": ca}):
            with pytest.raises(redis.ConnectionError):
                ping(**incomplete)


@libraries(nearcast, nearcast.asyncio)
async def test_tls_carries_replies_and_messages_of_any_length(library, tmp_path):
    edges = [2**power + offset for power in range(10, 21) for offset in (-12, -1, 0, 1)]
    with tls_server(tmp_path) as address:
        pubsub = library.from_url(address).pubsub()
        await settled(pubsub.subscribe("c"))
        await settled(pubsub.get_message(timeout=PATIENCE))
        for length in [*range(1, 64), *range(64, 70_000, 499), *edges]:
            data = bytes([length % 256]) * length
            # The buffers of a new connection are the smallest.
            client = library.from_url(address, client_name=f"n{length}")
            assert await settled(client.execute_command("ECHO", data)) == data
            assert await settled(client.publish("c", data)) == 1
            assert (await settled(pubsub.get_message(timeout=PATIENCE)))["data"] == data


@libraries(nearcast, nearcast.asyncio)
async def test_a_subscriber_that_is_locked_out_raises_the_cause_and_comes_back(library):
    gaps = []
    with redis_server("--user", "app", "on", ">old", "&*", "+@pubsub") as server:
        admin = redis.from_url(server.url)
        pubsub = library.from_url(server.url, username="app", password="old").pubsub(on_gap=gaps.append)
        await settled(pubsub.subscribe("c"))
        await settled(pubsub.get_message(timeout=PATIENCE))
        for change, error in [("<old", redis.AuthenticationError), ("resetchannels", redis.ResponseError)]:
            admin.execute_command("ACL SETUSER app", change)
            admin.client_kill_filter(user="app")
            with pytest.raises(error, match=r"(?i)password|permission"):
                await settled(pubsub.get_message(timeout=PATIENCE))
            admin.execute_command("ACL SETUSER app >old &*")
            nearcast.from_url(server.url).wait_for_subscribers("c", timeout=PATIENCE)
            admin.publish("c", "back")
            # The read that reports the gap returns nothing if the message has not come yet.
            message = await settled(pubsub.get_message(timeout=PATIENCE))
            message = message or await settled(pubsub.get_message(timeout=PATIENCE))
            assert message["data"] == b"back"
    assert gaps == [None, None]


def test_an_address_may_name_sentinels():
    with redis_server() as primary, sentinel(primary, "Main", "--requirepass", "hunter2") as watcher:
        shown = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{watcher.port}/Main/2"
        url = f"{shown}?sentinel_password=hunter2&decode_responses=true"
        pool = nearcast.ConnectionPool.from_url(url)
        for client in (nearcast.from_url(url), nearcast.Redis(connection_pool=pool)):
            assert (client.address, client.set("k", "v"), client.get("k")) == (shown, True, "v")
            assert redis.from_url(primary.url, db=2).delete("k") == 1
            assert "hunter2" not in repr(client) + repr(pool)


SILENT_NAME_SERVER = """
import fcntl, nearcast, socket, struct, subprocess

for name, text in [("resolv.conf", "nameserver 127.0.0.1\\n"), ("nsswitch.conf", "hosts: dns\\n")]:
    with open(name, "w") as file:
        file.write(text)
    subprocess.run(["mount", "--bind", name, f"/etc/{name}"], check=True)
with socket.socket(type=socket.SOCK_DGRAM) as name_server:
    SET_FLAGS, UP = 0x8914, 1
    fcntl.ioctl(name_server, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    name_server.bind(("127.0.0.1", 53))
    try:
        nearcast.Redis("cache.invalid", 1, socket_connect_timeout=1).ping()
    except nearcast.TimeoutError as error:
        print(error, b"cache" in name_server.recv(512))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a network namespace")
def test_the_connect_timeout_covers_a_silent_name_server(tmp_path):
    alone = ["unshare", "--map-root-user", "--mount", "--net"]
    output = run(*alone, sys.executable, "-c", SILENT_NAME_SERVER, cwd=tmp_path)
    assert output.strip() == "cannot connect to cache.invalid:1: the name server did not answer in time True"


def test_socket_timeout_bounds_the_wait_for_a_reply():
    with redis_server() as server:
        redis.from_url(server.url).client_pause(PATIENCE * 1000, all=False)
        with pytest.raises(redis.TimeoutError):
            nearcast.from_url(server.url, socket_timeout=0.2).publish("c", "m")


def test_a_subscriber_outlives_a_restart_and_reports_one_gap():
    gaps = []
    with redis_server() as first:
        client = nearcast.from_url(first.url)
        pubsub = subscribed(client, b"\xff", on_gap=gaps.append)
    with redis_server(port=first.port):
        client.wait_for_subscribers(b"\xff", timeout=PATIENCE)
        client.publish(b"\xff", "after")
        assert (next(pubsub.listen())["data"], gaps) == (b"after", [None])
