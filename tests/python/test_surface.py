"""Each public name of redis-py's client, pipeline and subscriber is present here, or refused by name."""

import inspect

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio

from .support import every_library, libraries, settled

each_pair = pytest.mark.parametrize(
    ("stock", "ours"), [(redis, nearcast), (redis.asyncio, nearcast.asyncio)], ids=["blocking", "asyncio"]
)
each_class = pytest.mark.parametrize(
    "make",
    [lambda client: client, lambda client: client.pipeline(), lambda client: client.pubsub()],
    ids=["Redis", "Pipeline", "PubSub"],
)
SUBSCRIPTS = {"__contains__", "__delitem__", "__getitem__", "__setitem__"}
OPERATORS = {*SUBSCRIPTS, "__len__", "__enter__", "__aenter__"}


def public_names(value):
    return [name for name in dir(value) if not name.startswith("_") or name in OPERATORS]


@each_pair
@each_class
def test_each_name_is_present_or_refused(redis_url, stock, ours, make):
    theirs, mine, unexplained = make(stock.from_url(redis_url)), make(ours.from_url(redis_url)), []
    # Python itself refuses asyncio's subscripts, as another test shows.
    for name in set(public_names(theirs)) - (SUBSCRIPTS if stock is redis.asyncio else set()):
        try:
            getattr(mine, name)
        except AttributeError as error:
            if not str(error).startswith(f"nearcast has no {name}"):
                unexplained.append(name)
    assert unexplained == []


def positional(method):
    parameters = inspect.signature(method).parameters.values()
    return [(each.name, each.default) for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


@each_pair
@each_class
def test_arguments_have_the_same_names_order_and_defaults(redis_url, stock, ours, make):
    """Ours may stop short, since Python then refuses the later ones by name."""
    theirs, mine = make(stock.from_url(redis_url)), make(ours.from_url(redis_url))
    for name in public_names(theirs):
        if inspect.isroutine(method := getattr(mine, name, None)) and name not in OPERATORS:
            expected = positional(getattr(theirs, name))
            assert positional(method)[: len(expected)] == expected[: len(positional(method))], name


@each_pair
def test_each_option_is_known(memory_url, stock, ours):
    for name in inspect.signature(stock.Redis).parameters.keys() - {"host", "port", "unix_socket_path"}:
        try:
            ours.from_url(memory_url, **{name: None})
        except TypeError as error:
            assert "unexpected keyword" not in str(error)


@pytest.mark.parametrize("name", ["RedisCluster", "Sentinel"])
@libraries(nearcast, nearcast.asyncio)
def test_other_kinds_of_client_say_what_to_use(library, name):
    with pytest.raises(AttributeError, match=f"nearcast has no {name}. Use from_url"):
        getattr(library, name)


@libraries(redis, nearcast)
def test_a_client_and_a_pipeline_take_subscripts(library, redis_url):
    client = library.from_url(redis_url)
    client["a"], client["empty"] = 1, ""
    assert (client["a"], client["empty"], "a" in client, "b" in client) == (b"1", b"", True, False)
    del client["a"], client["b"]
    with pytest.raises(KeyError, match="a"):
        client["a"]
    pipeline = client.pipeline()
    pipeline["a"] = 2
    assert pipeline["a"] is pipeline
    del pipeline["a"]
    assert pipeline.execute() == [True, b"2", 1]


@libraries(redis.asyncio, nearcast.asyncio)
@pytest.mark.parametrize("code", ["r['a']", "r['a'] = 1", "del r['a']", "'a' in r"])
def test_asyncio_refuses_subscripts(library, redis_url, code):
    client = library.from_url(redis_url)
    for target in (client, client.pipeline()):
        with pytest.raises(TypeError):
            exec(code, {"r": target})


@libraries(nearcast, nearcast.asyncio)
async def test_discard_drops_the_commands_so_far(library, url):
    client = library.from_url(url)
    pipeline = client.pipeline().set("a", 1)
    await settled(pipeline.discard())
    assert await settled(pipeline.get("a").execute()) == [None]


ENTRY = (b"1-0", {b"n": b"1"})


@every_library
@pytest.mark.parametrize(
    ("query", "options", "shape"),
    [
        ("", {"protocol": 2}, [[b"s", [ENTRY]]]),
        ("", {"protocol": 3}, {b"s": [[ENTRY]]}),
        ("?protocol=3", {}, {b"s": [[ENTRY]]}),
        ("", {"legacy_responses": False}, {b"s": [ENTRY]}),
        ("?legacy_responses=false&protocol=3", {}, {b"s": [ENTRY]}),
    ],
)
async def test_reads_have_the_shape_that_the_options_ask_for(library, redis_url, query, options, shape):
    client = library.from_url(redis_url + query, **options)
    pipeline = client.pipeline().xadd("s", {"n": 1}, "1-0").xgroup_create("s", "g", "0")
    assert (await settled(pipeline.xreadgroup("g", "c", {"s": ">"}).execute()))[-1] == shape
    assert await settled(client.xread({"s": "0"})) == shape
    assert await settled(client.xread({"s": "1"})) == type(shape)()
