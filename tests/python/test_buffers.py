"""Loans, views, and payloads that are not `bytes`."""

import array
import ctypes
import io
import os
import socket
import tracemalloc

import nearcast
import nearcast.asyncio
import numpy
import pytest
from tools.servers import PATIENCE

from .support import libraries, run_script, samples_in, settled, subscribed

LARGE = 1 << 20


def data_of(subscriber):
    return subscriber.get_message(timeout=PATIENCE)["data"]


@libraries(nearcast, nearcast.asyncio)
@pytest.mark.parametrize("size", [0, 5, 20_000, LARGE])
async def test_a_loan_arrives_as_a_read_only_aligned_view(library, url, size):
    client = library.from_url(url, decode_responses=True)
    subscriber = client.pubsub(copy=False)
    await settled(subscriber.subscribe("frames"))
    assert (await settled(subscriber.get_message(timeout=PATIENCE)))["data"] == 1
    loan, sent = client.loan(size), os.urandom(size)
    assert len(loan) == io.BytesIO(sent).readinto(loan) == size
    assert await settled(client.publish("frames", loan)) == 1
    message = await settled(subscriber.get_message(timeout=PATIENCE))
    assert (message["channel"], type(message["data"]), message["data"].readonly) == (
        "frames",
        memoryview,
        True,
    )
    assert message["data"] == sent
    assert numpy.frombuffer(message["data"], "u1").ctypes.data % 8 == 0
    with pytest.raises(TypeError):
        io.BytesIO(sent).readinto(message["data"].obj)


@pytest.mark.parametrize("keeps_its_view", [False, True])
def test_a_write_after_the_publish_changes_no_message(client, keeps_its_view):
    subscriber, loan = subscribed(client, "frames", copy=False), client.loan(LARGE)
    kept = numpy.frombuffer(loan, "u1") if keeps_its_view else None
    for value in (1, 2, 3):
        (kept if keeps_its_view else numpy.frombuffer(loan, "u1"))[:] = value
        client.publish("frames", loan)
    assert [set(data_of(subscriber)) for _ in range(3)] == [{1}, {2}, {3}]


class KeepsNoExport:
    """As some extensions do, it keeps the object and its address, and releases the buffer at once."""

    def __init__(self, owner):
        start, length = ctypes.c_void_p(), ctypes.c_ssize_t()
        ctypes.pythonapi.PyObject_AsWriteBuffer(ctypes.py_object(owner), *map(ctypes.byref, (start, length)))
        self.owner = owner
        self.__array_interface__ = {"data": (start.value, False), "shape": (length.value,), "typestr": "u1"}


WRITERS = {
    "ndarray": lambda loan: numpy.ndarray(LARGE, "u1", buffer=loan),
    "ndarray of a memoryview": lambda loan: numpy.ndarray(LARGE, "u1", buffer=memoryview(loan)),
    "slice of an ndarray": lambda loan: numpy.ndarray((2, LARGE // 2), "u1", buffer=loan)[:].ravel(),
    "asarray": numpy.asarray,
    "ctypes": lambda loan: numpy.asarray((ctypes.c_uint8 * LARGE).from_buffer(loan)),
    "cast and slice": lambda loan: numpy.frombuffer(memoryview(loan).cast("I")[:], "u1"),
    "extension": lambda loan: numpy.asarray(KeepsNoExport(loan)),
}


@libraries(nearcast, nearcast.asyncio)
@pytest.mark.parametrize("writer", WRITERS)
async def test_whatever_points_at_a_loan_changes_no_message(library, local_url, writer):
    client, subscriber = (
        library.from_url(local_url),
        subscribed(nearcast.from_url(local_url), "a", copy=False),
    )
    loan = client.loan(LARGE)
    pixels = WRITERS[writer](loan)
    for value in (1, 2, 3):
        pixels[:] = value
        await settled(client.publish("a", loan))
        assert memoryview(loan)[0] == value
    del loan
    await settled(client.publish("a", b"\4" * LARGE))
    pixels[:] = 5
    assert [set(numpy.unique(data_of(subscriber))) for _ in range(4)] == [{1}, {2}, {3}, {4}]


@pytest.mark.parametrize("writer", ["ndarray", "ndarray of a memoryview"])
def test_a_loan_that_only_its_array_keeps_changes_no_message(local_url, writer):
    client = nearcast.from_url(local_url)
    subscriber, pixels = subscribed(client, "frames", copy=False), WRITERS[writer](client.loan(LARGE))
    pixels[:] = 1
    client.publish("frames", pixels.base)
    pixels[:] = 2
    assert set(data_of(subscriber)) == {1}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_child_keeps_its_view_of_a_loan_however_it_was_made(local_url, writer):
    loan = nearcast.from_url(local_url).loan(LARGE)
    pixels = WRITERS[writer](loan)
    if (child := os.fork()) == 0:
        view = memoryview(loan)
        pixels[:] = 2
        # After a fork, only a loan that is known to have a writer stays in place.
        os._exit(view[0] != 2 and writer != "extension")
    assert os.waitpid(child, 0)[1] == 0


def receive_into(loan):
    near, far = socket.socketpair()
    with near, far:
        near.send(b"x")
        far.recv_into(loan)


@libraries(nearcast, nearcast.asyncio)
@pytest.mark.parametrize(
    "fill",
    [
        lambda loan: numpy.frombuffer(loan, "u1").fill(7),
        lambda loan: WRITERS["ndarray of a memoryview"](loan).fill(7),
        lambda loan: io.BytesIO(b"x").readinto(loan),
        receive_into,
    ],
    ids=["frombuffer", "memoryview", "readinto", "recv_into"],
)
async def test_a_filled_loan_is_published_where_it_lies(library, local_url, fill):
    client, subscriber = (
        library.from_url(local_url),
        subscribed(nearcast.from_url(local_url), "a", copy=False),
    )
    loan = client.loan(LARGE)
    fill(loan)
    address = numpy.frombuffer(loan, "u1").ctypes.data
    await settled(client.publish("a", loan))
    # Only a bare address can show that the reader has the same memory.
    ctypes.memset(address, 9, 1)
    assert data_of(subscriber)[0] == 9


def test_a_view_outlasts_its_subscriber_its_client_and_later_messages(url):
    client = nearcast.from_url(url)
    subscriber = subscribed(client, "frames", copy=False)
    client.publish("frames", b"a" * LARGE)
    part = data_of(subscriber)[10:20]
    subscriber.close()
    client.close()
    subscriber = subscribed(client, "frames")
    for _ in range(20):
        client.publish("frames", b"b" * LARGE)
        assert data_of(subscriber)[0] == ord("b")
    assert part == b"a" * 10


def test_a_child_keeps_its_view_and_has_a_loan_of_its_own(local_url):
    client = nearcast.from_url(local_url)
    subscriber, loan = subscribed(client, "frames", copy=False), client.loan(LARGE)
    client.publish("frames", b"a" * LARGE)
    view = data_of(subscriber)
    io.BytesIO(b"p" * LARGE).readinto(loan)
    from_parent, to_child = os.pipe()
    if (child := os.fork()) == 0:
        os.read(from_parent, 1)
        memoryview(loan)[:] = b"c" * LARGE
        os._exit(set(view) != {ord("a")})
    del view
    for _ in range(5):
        client.publish("frames", b"b" * LARGE)
        data_of(subscriber)
    os.write(to_child, b".")
    assert os.waitpid(child, 0)[1] == 0
    client.publish("frames", loan)
    assert set(data_of(subscriber)) == {ord("p")}


def test_buffers_of_any_shape_are_published_as_their_bytes(client):
    subscriber = subscribed(client, "frames")
    numbers, grid = array.array("i", range(9)), numpy.arange(12).reshape(3, 4)
    views = [memoryview(each) for each in (numbers, grid, grid.T, b"", numpy.float32(2))]
    records = numpy.zeros(2, [("Odd", "u1"), ("x", "f4")])
    for payload in [bytearray(b"abc"), bytearray(), views[0][::2], *views, numbers, grid, grid.T, records]:
        client.publish("frames", payload)
        assert data_of(subscriber) == bytes(payload)


@pytest.mark.parametrize(
    "value", [numpy.int64(5), numpy.array(5), numpy.array([None]), numpy.zeros(1, "M8[s]")], ids=repr
)
def test_a_buffer_whose_bytes_are_not_its_value_is_refused(memory_url, value):
    with pytest.raises(nearcast.DataError, match=type(value).__name__):
        nearcast.from_url(memory_url).publish("frames", value)


def test_a_buffer_is_published_with_no_copy_in_python(local_url):
    client, payload = nearcast.from_url(local_url), bytearray(LARGE)
    subscriber = subscribed(client, "frames")
    tracemalloc.start()
    client.publish("frames", payload)
    client.publish("frames", memoryview(payload))
    client.publish("frames", numpy.frombuffer(payload, "f4"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < LARGE // 10
    payload += b"it can be resized again"
    assert subscriber.backlog() == (3, 3 * LARGE)


def test_a_loan_goes_wherever_bytes_do(client):
    subscriber, loan = subscribed(client, "frames"), client.loan(3)
    memoryview(loan)[:] = b"abc"
    assert client.pipeline().publish("frames", loan).set("key", loan).get("key").execute() == [
        1,
        True,
        b"abc",
    ]
    assert data_of(subscriber) == b"abc"


@pytest.mark.parametrize(
    ("size", "error", "cause"),
    [(-1, ValueError, "negative"), ("5", TypeError, "integer"), (33 << 20, nearcast.DataError, "32 MiB")],
)
def test_a_bad_size_is_refused(client, size, error, cause):
    with pytest.raises(error, match=cause):
        client.loan(size)


def test_the_manuals_sample_prints_its_frame(local_url):
    assert [run_script(sample, url=local_url) for sample in samples_in("large-payloads.md")] == ["7.0"]
