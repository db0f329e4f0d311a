"""Addresses and constructor options."""

import inspect
import ssl

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio


def test_no_address_means_the_environments(monkeypatch, local_url):
    monkeypatch.setenv("NEARCAST_URL", f" {local_url}\r\n")
    assert nearcast.Redis().address == nearcast.asyncio.Redis().address == local_url


@pytest.mark.parametrize(("theirs", "ours"), [(redis, nearcast), (redis.asyncio, nearcast.asyncio)])
def test_each_of_redis_pys_options_is_accepted_at_its_default(theirs, ours, memory_url):
    defaults = {name: option.default for name, option in inspect.signature(theirs.Redis).parameters.items()}
    assert len(defaults) > 30
    assert ours.from_url(memory_url, **defaults).address == memory_url


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="decode_response"):
        nearcast.Redis(decode_response=True)


def test_options_in_the_url_win(memory_url):
    url = f" {memory_url.upper()}?decode_responses=True&socket_timeout=1.5&protocol=3&db=2\n"
    assert nearcast.from_url(url, decode_responses=False).echo("é") == "é"


@pytest.mark.parametrize(
    "query", ["mailbox_limit=1mb&keep_latest=1", " Mailbox_Limit = 1 MB&KEEP_LATEST=1\r\n"]
)
def test_the_environments_address_holds_settings(monkeypatch, memory_url, query):
    monkeypatch.setenv("NEARCAST_URL", f"{memory_url}?Decode_Responses=true&{query}")
    client = nearcast.Redis(mailbox_limit=1)
    with client.pubsub(ignore_subscribe_messages=True) as pubsub:
        pubsub.subscribe("c")
        for message in "abc":
            client.publish("c", message)
        assert next(pubsub.listen())["data"] == "c"


def test_a_size_may_have_a_unit(memory_url):
    client = nearcast.from_url(memory_url, mailbox_limit="1kb", pacing=False)
    with client.pubsub() as pubsub:
        pubsub.subscribe("c")
        pubsub.get_message()
        for _ in range(10):
            client.publish("c", bytes(400))
        assert pubsub.backlog().messages == 3


def test_parse_url_keeps_every_setting(redis_url):
    query = "mailbox_limit=1mb&memory_limit=1gb&pacing=off&keep_latest=1&durable=no&socket_timeout=60"
    assert nearcast.Redis(**nearcast.connection.parse_url(f"{redis_url}?{query}")).ping()


@pytest.mark.parametrize("name", ["keepLatest", "mailbox_limt", "ssl_ca_cert"])
@pytest.mark.parametrize("value", [1, None])
def test_a_misspelt_setting_is_named(memory_url, name, value):
    with pytest.raises(TypeError, match=name):
        nearcast.from_url(memory_url, **{name: value})


def test_a_connection_pool_carries_options(memory_url):
    pool = nearcast.ConnectionPool.from_url(memory_url, decode_responses=True, max_connections=5)
    for client in (nearcast.Redis(connection_pool=pool), nearcast.StrictRedis.from_pool(pool)):
        assert (client.address, client.echo("é")) == (memory_url, "é")


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("amqp://host", {}, "unknown scheme 'amqp'"),
        ("redis://app:1?hunter2@127.0.0.1:1", {}, "%3F"),
        ("memory://?colour=red", {}, "colour"),
        ("memory://?mailbox_limit=lots", {}, "mailbox_limit"),
        ("memory://", {"mailbox_limit": 0}, "above zero"),
        ("memory://", {"password": "hunter2"}, "cannot use a username, password or TLS"),
        ("memory://?password=hunter2", {}, "cannot use a username, password or TLS"),
        ("memory://", {"username": b"app"}, "cannot use a username, password or TLS"),
        ("memory://", {"ssl": True}, "cannot use a username, password or TLS"),
        ("memory://", {"ssl_ca_certs": "ca.pem"}, "ssl_ca_certs needs ssl=True"),
        ("memory://", {"credential_provider": object()}, "credential_provider"),
        ("memory://", {"connection_pool": redis.ConnectionPool()}, "connection_pool"),
        ("rediss://127.0.0.1:1", {"ssl_ciphers": "NULL"}, "ssl_ciphers"),
        ("rediss://127.0.0.1:1?ssl_validate_ocsp=true", {}, "ssl_validate_ocsp"),
        ("rediss://127.0.0.1:1?ssl_password=no", {}, "ssl_password"),
        ("rediss://127.0.0.1:1", {"ssl_check_hostname": False}, "ssl_check_hostname"),
        ("rediss://127.0.0.1:1", {"ssl_min_version": ssl.TLSVersion.TLSv1_3}, "ssl_min_version"),
        ("rediss://127.0.0.1:1", {"ssl_cert_reqs": "maybe"}, "ssl_cert_reqs"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_cause(url, options, cause):
    with pytest.raises(nearcast.ConfigurationError, match=cause) as caught:
        nearcast.from_url(url, **options)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        (None, {}, "must be a str"),
        (b"memory://", {}, "must be a str"),
        ("memory://", {"mailbox_limit": -1}, "mailbox_limit"),
        ("memory://", {"socket_timeout": "soon"}, "socket_timeout"),
    ],
)
def test_a_wrong_type_is_named(url, options, cause):
    with pytest.raises(TypeError, match=cause):
        nearcast.from_url(url, **options)


def test_a_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(nearcast.ConnectionError, match=str(tmp_path / "file")):
        nearcast.from_url(f"local://{tmp_path}/file/bus")
