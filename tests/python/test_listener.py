"""The ways in for other clients: redis-py's connection classes, `serve`, and the command line."""

import signal

import nearcast
import pytest
import redis
import redis.asyncio
from nearcast.redis_py import AsyncConnection, Connection
from tools.servers import PATIENCE, answers

from .support import line_of, next_data, output_of, python, run_script, settled, subscribed


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize(("module", "connection"), [(redis, Connection), (redis.asyncio, AsyncConnection)])
async def test_real_redis_py_meets_an_embedded_client_with_no_port(
    embedded_url, module, connection, protocol
):
    ours = nearcast.from_url(embedded_url)
    theirs = module.from_url(
        "redis://127.0.0.1:1/2", connection_class=connection.at(embedded_url), protocol=protocol
    )
    our_pubsub, their_pubsub = subscribed(ours, "c"), theirs.pubsub()
    await settled(their_pubsub.subscribe("c"))
    assert (await settled(their_pubsub.get_message(timeout=PATIENCE)))["type"] == "subscribe"
    assert [ours.publish("c", b"\xffours"), await settled(theirs.publish("c", "theirs"))] == [2, 2]
    for data in (b"\xffours", b"theirs"):
        assert (
            next_data(our_pubsub)
            == (await settled(their_pubsub.get_message(timeout=PATIENCE)))["data"]
            == data
        )
    assert await settled(theirs.set("key", "value"))
    assert nearcast.from_url(embedded_url, db=2).get("key") == b"value"
    await settled(theirs.connection_pool.disconnect())


def test_a_connection_keeps_its_order_and_its_state_whichever_way_a_command_goes(embedded_url):
    connection = Connection.at(embedded_url)(protocol=2)
    commands = ["SET k 1", "KEYS *", "INCR k", "SELECT 2", "GET k", "MULTI", "INCR k", "EXEC"]
    replies = [b"OK", [b"k"], 2, b"OK", None, b"OK", b"QUEUED", [1]]
    connection.connect()
    for command in commands:
        connection.send_command(*command.split())
    assert [connection.read_response() for _ in commands] == replies
    connection.send_command("GET", "k")
    assert connection.read_response() == b"1"
    connection.disconnect()


@pytest.mark.parametrize(("module", "connection"), [(redis, Connection), (redis.asyncio, AsyncConnection)])
async def test_simple_commands_skip_the_session_and_a_refusal_reads_as_in_redis(
    embedded_url, module, connection
):
    client = module.from_url("redis://127.0.0.1:1", connection_class=connection.at(embedded_url))

    async def commands_so_far():
        return (await settled(client.info("stats")))["total_commands_processed"]

    before = await commands_so_far()
    assert await settled(client.set("k", "é")) and await settled(client.publish("c", "m")) == 0
    assert await settled(client.pipeline().get("k").incr("n").execute()) == ["é".encode(), 1]
    with pytest.raises(redis.ResponseError, match="not an integer"):
        await settled(client.incr("k"))
    assert await commands_so_far() == before + 1
    with pytest.raises(redis.ResponseError, match=r"Command # 2 \(GET\) .* wrong number"):
        await settled(client.pipeline().incr("n").execute_command("GET").execute())
    assert await settled(client.get("n")) == b"1"
    await settled(client.connection_pool.disconnect())


def test_the_plain_connection_class_is_on_the_default_address_in_a_forked_child_too(local_url):
    source = """
        import nearcast, os, redis, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        r = redis.Redis(connection_pool=redis.ConnectionPool(connection_class=nearcast.redis_py.Connection))
        r.publish("c", "parent")
        if os.fork() == 0:
            os._exit(r.publish("c", "child"))
        print(os.waitstatus_to_exitcode(os.wait()[1]), r.publish("c", "parent again"))
    """
    pubsub = subscribed(nearcast.from_url(local_url), "c")
    assert run_script(source, url=local_url) == "1 1"
    assert [next_data(pubsub) for _ in range(3)] == [b"parent", b"child", b"parent again"]


def test_at_refuses_a_bad_address_at_once():
    with pytest.raises(nearcast.ConfigurationError, match="unknown scheme"):
        Connection.at("amqp://host")


def test_serve_lets_a_stock_client_in_until_it_is_closed():
    pubsub = subscribed(nearcast.Redis(), "c")
    with nearcast.serve(port=0, password="hunter2") as listener:
        assert listener.address == f"redis://127.0.0.1:{listener.port}"
        with pytest.raises(redis.AuthenticationError):
            redis.from_url(listener.address).ping()
        assert redis.from_url(listener.address, password="hunter2").publish("c", "m") == 1
    assert next_data(pubsub) == b"m"
    assert not answers(listener.port)


def test_a_listener_that_nothing_refers_to_serves_until_exit(tmp_path):
    source = """
        import gc, nearcast, redis, sys
        address = nearcast.serve(nearcast.Redis(), unix_socket=sys.argv[1]).address
        gc.collect()
        print(redis.from_url(address).ping())
    """
    assert run_script(source, tmp_path / "s") == "True"
    assert not (tmp_path / "s").exists()


def test_serve_names_what_it_refuses():
    with pytest.raises(nearcast.ConfigurationError, match="password is empty"):
        nearcast.serve(port=0, password="")
    with nearcast.serve(port=0) as first, pytest.raises(nearcast.ConnectionError, match=str(first.port)):
        nearcast.serve(port=first.port)


def test_the_command_line_publishes_subscribes_and_stops_at_ctrl_c(local_url, children_take_ctrl_c):
    with python("-m", "nearcast", "subscribe", "c", "--json", url=local_url) as subscriber:
        nearcast.from_url(local_url).wait_for_subscribers("c", timeout=PATIENCE)
        with python("-m", "nearcast", "publish", "c", "héllo", url=local_url) as publisher:
            assert output_of(publisher) == "1"
        assert "héllo" in line_of(subscriber)
        subscriber.send_signal(signal.SIGINT)
        assert subscriber.wait(PATIENCE) == -signal.SIGINT
    with python("-m", "nearcast", "no-such-command") as mistaken:
        assert mistaken.wait(PATIENCE) == 2
