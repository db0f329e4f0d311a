"""Each Python library, driven the way its users would, in its fastest set-up that loses nothing."""

import asyncio
import ctypes
import importlib
import random
import threading
import time
from contextlib import aclosing
from functools import partial
from itertools import cycle

END = b"."


def connect(module, address, **options):
    if module != "nearcast Connection":
        return importlib.import_module(module).from_url(address, **options)
    import redis
    from nearcast.redis_py import Connection

    return redis.from_url("redis://127.0.0.1:1", connection_class=Connection.at(address), **options)


class Link:
    """Sends on one channel and receives on another. `count` reads up to an END."""

    def connect(self):
        """Waits until what is sent will arrive."""

    def send_block(self, payload, messages):
        send = self.send
        for _ in range(messages):
            send(payload)

    def count(self):
        receive, messages = self.receive, 0
        while len(receive()) > 1:
            messages += 1
        return messages


class RedisApi(Link):
    """nearcast and redis-py run this same code."""

    def __init__(self, module, address, outgoing, incoming, size, **options):
        self.client = connect(module, address, **options)
        self.channel = outgoing
        self.send = partial(self.client.publish, outgoing)
        self.is_text = bool(options)
        if incoming:
            self.pubsub = self.client.pubsub()
            self.subscribe(incoming)
            self.pubsub.get_message(timeout=10)
            self.messages = self.pubsub.listen()

    def subscribe(self, channel):
        self.pubsub.subscribe(channel)

    def send_block(self, payload, messages):
        client, channel = self.client, self.channel
        payload = payload.decode() if self.is_text else payload
        for _ in range(messages):
            client.publish(channel, payload)

    def receive(self):
        return next(self.messages)["data"]

    def count(self):
        for messages, message in enumerate(self.messages):
            if len(message["data"]) == 1:
                return messages
        raise EOFError


class Pipelined(RedisApi):
    def send_block(self, payload, messages):
        pipeline, channel = self.client.pipeline(transaction=False), self.channel
        for _ in range(messages):
            pipeline.publish(channel, payload)
        pipeline.execute()


class Polled(RedisApi):
    def count(self):
        pubsub, messages = self.pubsub, 0
        while len(pubsub.get_message(timeout=30)["data"]) > 1:
            messages += 1
        return messages


class ByPattern(RedisApi):
    def subscribe(self, channel):
        self.pubsub.psubscribe(channel[:-1] + "*")


class Handled(RedisApi):
    handled = 0

    def subscribe(self, channel):
        self.pubsub.subscribe(**{channel: self.handle})

    def handle(self, message):
        if len(message["data"]) > 1:
            self.handled += 1
        else:
            self.pubsub.unsubscribe()

    def count(self):
        list(self.messages)
        return self.handled


class Loaned(RedisApi):
    """Both ends of each payload are written, and read, in place."""

    def subscribe(self, channel):
        self.pubsub = self.client.pubsub(copy=False)
        self.pubsub.subscribe(channel)

    def send_block(self, payload, messages):
        client, channel, size = self.client, self.channel, len(payload)
        for _ in range(messages):
            loan = client.loan(size)
            view = memoryview(loan)
            view[0] = view[-1] = 120
            del view
            client.publish(channel, loan)

    def count(self):
        for messages, message in enumerate(self.messages):
            data = message["data"]
            if data[0] == data[-1] == END[0]:
                return messages
        raise EOFError


def scattered(channel):
    """The channels, and a long run of messages for them."""
    chance = random.Random(1)
    channels = [f"{channel}:{number:04}".encode() for number in range(5000)]
    return channels, [
        (chance.choice(channels), b"x" * int(2 ** chance.uniform(4, 11))) for _ in range(20_000)
    ]


class Scattered(RedisApi):
    def __init__(self, module, address, outgoing, incoming, size):
        self.channels, messages = scattered(outgoing or incoming)
        self.blocks = cycle(messages[start : start + 1000] for start in range(0, len(messages), 1000))
        super().__init__(module, address, outgoing, incoming, size)

    def subscribe(self, channel):
        self.pubsub.subscribe(*self.channels, channel)
        for _ in self.channels:
            self.pubsub.get_message(timeout=10)

    def send_block(self, payload, messages):
        client = self.client
        for channel, data in next(self.blocks):
            client.publish(channel, data)


class Streamed(RedisApi):
    def __init__(self, module, address, outgoing, incoming, size):
        super().__init__(module, address, outgoing, None, size)
        self.incoming, self.last, self.unread = incoming, "0", []
        self.send = lambda payload: self.client.xadd(outgoing, {"data": payload})

    def receive(self):
        if not self.unread:
            [(_, self.unread)] = self.client.xread({self.incoming: self.last}, block=0)
        self.last, fields = self.unread.pop(0)
        return fields[b"data"]


class AsyncRedisApi(Link):
    def __init__(self, module, address, outgoing, incoming, size):
        self.run = asyncio.new_event_loop().run_until_complete
        self.client = importlib.import_module(module + ".asyncio").from_url(address)
        self.channel = outgoing
        if incoming:
            self.pubsub = self.client.pubsub()
            self.run(self.pubsub.subscribe(incoming))
            self.run(self.pubsub.get_message(timeout=10))

    def send(self, payload):
        self.send_block(payload, 1)

    def send_block(self, payload, messages):
        async def publish(client, channel):
            for _ in range(messages):
                await client.publish(channel, payload)

        self.run(publish(self.client, self.channel))

    def count(self):
        async def listen():
            messages = 0
            async with aclosing(self.pubsub.listen()) as stream:
                async for message in stream:
                    if len(message["data"]) == 1:
                        break
                    messages += 1
            return messages

        return self.run(listen())


class ChannelLayer(AsyncRedisApi):
    """A group with one consumer, whose capacity is large enough that nothing is dropped."""

    def __init__(self, backend, address, outgoing, incoming, size):
        self.run = asyncio.new_event_loop().run_until_complete
        module, _, name = backend.rpartition(".")
        where = {"url": address} if "nearcast" in backend else {"hosts": [address]}
        self.layer = getattr(importlib.import_module(module), name)(**where, capacity=1_000_000)
        self.group = outgoing
        if incoming:
            self.run(self.join(incoming))

    async def join(self, group):
        self.channel = await self.layer.new_channel()
        await self.layer.group_add(group, self.channel)

    def send_block(self, payload, messages):
        async def send(message):
            for _ in range(messages):
                await self.layer.group_send(self.group, message)

        self.run(send({"type": "chat.message", "text": payload.decode()}))

    def count(self):
        async def receive():
            messages = 0
            while len((await self.layer.receive(self.channel))["text"]) > 1:
                messages += 1
            return messages

        return self.run(receive())


class SocketIo(Link):
    """From one server's `emit` to the point where another's would send to its clients."""

    def __init__(self, backend, address, outgoing, incoming, size):
        import socketio

        module, _, name = backend.rpartition(".")
        manager = getattr(importlib.import_module(module), name)(address, outgoing or incoming)
        self.server = socketio.Server(client_manager=manager, async_mode="threading")
        self.send = lambda payload: self.server.emit("news", payload.decode())
        self.heard, self.has_ended = 0, threading.Event()
        if incoming:
            manager._handle_emit = self.handle
            self.server.start_background_task(manager._thread)
            connect("nearcast", address).wait_for_subscribers(incoming, timeout=10)

    def handle(self, message):
        if len(message["data"][0]) == 1:
            self.has_ended.set()
        self.heard += 1

    def count(self):
        self.has_ended.wait()
        return self.heard - 1


class ZeroMq(Link):
    def __init__(self, folder, outgoing, incoming, size, prefixes=(b"",)):
        import zmq

        self.prefixes = prefixes
        context = zmq.Context()
        context.setsockopt(zmq.LINGER, 0)
        for queue in (zmq.SNDHWM, zmq.RCVHWM):
            context.setsockopt(queue, max(16, min(100_000, (16 << 20) // size)))
        self.publisher = outgoing and context.socket(zmq.XPUB)
        if outgoing:
            self.publisher.setsockopt(zmq.XPUB_NODROP, 1)
            self.publisher.bind(f"ipc://{folder}/{outgoing}")
            self.send = self.publisher.send
        if incoming:
            subscriber = context.socket(zmq.SUB)
            for prefix in prefixes:
                subscriber.subscribe(prefix)
            subscriber.connect(f"ipc://{folder}/{incoming}")
            self.receive = subscriber.recv

    def connect(self):
        for _ in self.prefixes if self.publisher else ():
            self.publisher.recv()


class ScatteredZeroMq(ZeroMq):
    """A message is one frame that begins with its channel, which is quicker than two frames."""

    def __init__(self, folder, outgoing, incoming, size):
        channels, messages = scattered(outgoing or incoming)
        self.blocks = cycle(messages[start : start + 1000] for start in range(0, len(messages), 1000))
        self.name_length = len(channels[0])
        super().__init__(folder, outgoing, incoming, size, [*channels, END])

    def send_block(self, payload, messages):
        send = self.send
        for channel, data in next(self.blocks):
            send(channel + data)

    def count(self):
        receive, length, messages = self.receive, self.name_length, 0
        while len(frame := receive()) > 1:
            _channel, _data = frame[:length], frame[length:]
            messages += 1
        return messages


class Iceoryx2(Link):
    """With `sleeps`, each message also sends the event that a blocked reader waits for."""

    def __init__(self, sleeps, folder, outgoing, incoming, size):
        import iceoryx2 as iox

        iox.set_log_level(iox.LogLevel.Error)
        self.node = iox.NodeBuilder.new().create(iox.ServiceType.Ipc)
        self.size, self.sleeps = size, sleeps
        self.array = ctypes.c_uint8 * size
        payload_type = type("Payload", (ctypes.Structure,), {"_fields_": [("bytes", self.array)]})

        def open_service(channel):
            builder = self.node.service_builder(iox.ServiceName.new(channel)).publish_subscribe(payload_type)
            lossless = builder.enable_safe_overflow(False).subscriber_max_buffer_size(128).max_subscribers(1)
            events = self.node.service_builder(iox.ServiceName.new(channel + "-events")).event()
            return lossless.open_or_create(), events.open_or_create()

        if outgoing:
            messages, events = open_service(outgoing)
            waiting = iox.BackpressureStrategy.RetryUntilDelivered
            self.publisher = messages.publisher_builder().backpressure_strategy(waiting).create()
            self.notifier = events.notifier_builder().create()
        if incoming:
            messages, events = open_service(incoming)
            self.subscriber = messages.subscriber_builder().create()
            self.listener = events.listener_builder().create()

    def connect(self):
        # A publisher drops what does not fit until the subscriber has first tried to receive.
        time.sleep(0.05 if hasattr(self, "publisher") else 0)

    def send(self, payload):
        sample = self.publisher.loan_uninit()
        # Samples have one size, so the end is told by its last byte.
        ctypes.memmove(sample.payload_ptr, END * self.size if payload is END else payload, self.size)
        sample.assume_init().send()
        if self.sleeps:
            self.notifier.notify()

    def receive(self):
        while (sample := self.subscriber.receive()) is None:
            if self.sleeps:
                self.listener.blocking_wait()
        data = ctypes.string_at(sample.payload_ptr, self.size)
        return END if data[-1] == END[0] else data


class Iceoryx2Loans(Iceoryx2):
    def send(self, payload):
        sample = self.publisher.loan_uninit()
        data = self.array.from_address(sample.payload_ptr)
        data[0] = data[-1] = payload[0]
        sample.assume_init().send()

    def count(self):
        receive, array, messages = self.subscriber.receive, self.array, 0
        while True:
            if (sample := receive()) is not None:
                data = array.from_address(sample.payload_ptr)
                if data[0] == data[-1] == END[0]:
                    return messages
                messages += 1


STYLES = {
    "": RedisApi,
    " pipelined": Pipelined,
    " get_message": Polled,
    " pattern": ByPattern,
    " handler": Handled,
    " text": partial(RedisApi, decode_responses=True),
    " asyncio": AsyncRedisApi,
    " loans": Loaned,
    " scattered": Scattered,
    " stream": Streamed,
}
LINKS = {
    "pyzmq": ZeroMq,
    "nearcast ChannelLayer": partial(ChannelLayer, "nearcast.channels.ChannelLayer"),
    "channels_redis": partial(ChannelLayer, "channels_redis.core.RedisChannelLayer"),
    "channels_redis Pub/Sub": partial(ChannelLayer, "channels_redis.pubsub.RedisPubSubChannelLayer"),
    "nearcast Manager": partial(SocketIo, "nearcast.socketio.Manager"),
    "its redis-py manager": partial(SocketIo, "socketio.RedisManager"),
    "iceoryx2 polling": partial(Iceoryx2, False),
    "pyzmq scattered": ScatteredZeroMq,
    "iceoryx2 polling loans": partial(Iceoryx2Loans, False),
    "iceoryx2": partial(Iceoryx2, True),
} | {
    library + style: partial(link, module)
    for library, module in (("nearcast", "nearcast"), ("redis-py", "redis"), ("nearcast Connection",) * 2)
    for style, link in STYLES.items()
}
