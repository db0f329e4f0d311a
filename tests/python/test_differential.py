"""One seeded script runs on redis-py with a real Redis, and on nearcast. Everything seen must agree."""

import random
import re
from datetime import timedelta

import nearcast
import nearcast.asyncio
import pytest
import redis
import redis.asyncio
from tools.servers import PATIENCE

from .support import reset_server, settled

CHANNELS = ["a", b"b", "orders:1", "orders:é", "", 7, "a b\r\n"]
PATTERNS = ["*", "orders:*", "?", "[ab]", b"orders:??", "a"]
KEYS = ["k1", b"k2", "clé"]
PAYLOADS = ["text", "é€", b"bytes\x00", "", 42, -1.5, bytearray(b"mutable"), "x" * 70_000, None, True, {}]
# For each subscriber. No two of its patterns match one channel, since Redis delivers those in any order.
OWN_PATTERNS = [["*"], ["?", "orders:?", b"orders:??", "a *"], ["[ab]", "orders:*", "\\7"]]


def understand_decoded_pongs(pubsub):
    """redis-py 8.1, the last for Python 3.10, garbles them. This is how 8.2 reads them."""
    handle = pubsub.handle_message

    def handle_message(reply, *args):
        return handle(["pong", "" if reply == "PONG" else reply] if isinstance(reply, str) else reply, *args)

    pubsub.handle_message = handle_message


class Script:
    """Makes random calls and logs what comes of them."""

    def __init__(self, module, url, seed):
        self.chance = random.Random(seed)
        self.client = module.from_url(url, decode_responses=seed % 2 == 1)
        self.is_async = module.__name__.endswith("asyncio")
        self.pubsubs = [self.client.pubsub(ignore_subscribe_messages=hide) for hide in (False, False, True)]
        self.log = []
        if module.__name__.startswith("redis"):
            for pubsub in self.pubsubs:
                understand_decoded_pongs(pubsub)

    async def run(self, steps, length):
        for _ in range(length):
            await self.chance.choice(steps)(self)
        for pubsub in self.pubsubs:
            await self.close(pubsub)
        await settled(self.client.aclose() if self.is_async else self.client.close())
        return self.log

    async def call(self, method, *args, shape=lambda result: result, **options):
        try:
            outcome = shape(await settled(method(*args, **options)))
        except redis.RedisError as error:
            outcome = described(error)
        self.log.append((method.__name__, args, outcome))
        return outcome

    async def let_the_server_catch_up(self):
        """redis-py sends a subscriber's commands without waiting. Redis has read them by the second pong."""
        for _ in range(2):
            await settled(self.client.ping())

    async def close(self, pubsub=None):
        pubsub = pubsub or self.chance.choice(self.pubsubs)
        await settled(pubsub.aclose() if self.is_async else pubsub.close())
        await self.let_the_server_catch_up()

    def pick(self):
        """A subscriber, a kind of subscription, and the names that suit them."""
        index, prefix = self.chance.randrange(len(self.pubsubs)), self.chance.choice(["", "p", "s"])
        return self.pubsubs[index], prefix, OWN_PATTERNS[index] if prefix == "p" else CHANNELS

    async def subscribe(self):
        pubsub, prefix, names = self.pick()
        plain = self.chance.choices(names, k=self.chance.randint(1, 3))
        handled = {
            name: self.handle for name in plain if isinstance(name, str) and self.chance.random() < 0.2
        }
        await self.call(
            getattr(pubsub, f"{prefix}subscribe"), *self.chance.choice([plain, [plain]]), **handled
        )
        await self.let_the_server_catch_up()

    def handle(self, message):
        self.log.append(("handled", message))

    async def unsubscribe(self):
        pubsub, prefix, names = self.pick()
        await self.call(getattr(pubsub, f"{prefix}unsubscribe"), *self.chance.choices(names, k=2))
        await self.let_the_server_catch_up()

    async def unsubscribe_from_all(self):
        pubsub, prefix, _ = self.pick()
        await self.drain(pubsub)
        await self.call(getattr(pubsub, f"{prefix}unsubscribe"))
        # Redis confirms the names in no particular order.
        confirmations = [message for message in await self.read_to_a_pong(pubsub) if message]
        self.log.append([(message["type"], message["data"]) for message in confirmations])
        self.log.append(sorted(repr(message["channel"]) for message in confirmations))
        await self.let_the_server_catch_up()

    async def read_to_a_pong(self, pubsub):
        token, messages = f"pong {len(self.log)}", []
        await settled(pubsub.ping(token))
        # The blocking client reads nothing while it has no subscription.
        while self.is_async or pubsub.subscribed:
            message = await settled(pubsub.get_message(timeout=PATIENCE))
            if message and message["data"] in (token, token.encode()):
                break
            messages.append(message)
        return messages

    async def drain(self, pubsub=None):
        pubsub = pubsub or self.chance.choice(self.pubsubs)
        self.log.append(await self.read_to_a_pong(pubsub))
        self.note_state(pubsub)

    async def read_one(self):
        pubsub = self.chance.choice(self.pubsubs)
        await self.call(pubsub.ping)
        await self.let_the_server_catch_up()
        timeout = PATIENCE if self.is_async or pubsub.subscribed else 0
        await self.call(pubsub.get_message, self.chance.random() < 0.3, timeout)
        self.note_state(pubsub)

    def note_state(self, pubsub):
        records = (pubsub.channels, pubsub.patterns, pubsub.shard_channels)
        held = [{name: handler is not None for name, handler in record.items()} for record in records]
        self.log.append((pubsub.subscribed, held))

    async def publish(self):
        method = self.chance.choice([self.client.publish, self.client.publish, self.client.spublish])
        await self.call(method, self.chance.choice(CHANNELS), self.chance.choice(PAYLOADS))

    async def query(self):
        client, names = self.client, self.chance.sample(CHANNELS, self.chance.randint(0, 2))
        await self.call(client.pubsub_channels, *self.chance.sample(PATTERNS, len(names) // 2), shape=sorted)
        await self.call(client.pubsub_shardchannels, self.chance.choice(PATTERNS), shape=sorted)
        await self.call(self.chance.choice([client.pubsub_numsub, client.pubsub_shardnumsub]), *names)
        await self.call(client.pubsub_numpat)

    async def command(self):
        commands = [
            ("PING",),
            ("ping", "x"),
            ("ECHO", "é"),
            ("PUBSUB", "NUMSUB", "a"),
            ("pubsub numsub", "a"),
            ("PUBLISH", "a", "m"),
            ("PUBLISH", "a"),
            ("PUBSUB", "NOSUCH"),
            ("NOSUCH", "x"),
        ]
        await self.call(self.client.execute_command, *self.chance.choice(commands))

    async def pipeline(self):
        pipeline = self.client.pipeline(transaction=(transaction := self.chance.random() < 0.5))
        for _ in range(self.chance.randint(0, 3)):
            pipeline.publish(self.chance.choice(CHANNELS), self.chance.choice(PAYLOADS[:7])).pubsub_numsub(
                "a"
            )
        if not transaction and self.chance.random() < 0.4:
            pipeline.execute_command("NOSUCH", "x").ping()
        await self.call(
            pipeline.execute, self.chance.random() < 0.5, shape=lambda all: [*map(described, all)]
        )

    async def key_command(self):
        client, chance = self.client, self.chance
        key, value = chance.choice(KEYS), chance.choice([1, -5, "text", 2**63 - 1, 0.5, None])
        # Long enough that none passes, and that a slow run does not change it by much.
        time = chance.choice([5_000_000, 9_000_000, timedelta(seconds=8_000_000), 0, -1, "7000000", 1.5])
        conditions = dict.fromkeys(chance.sample(["nx", "xx", "gt", "lt"], chance.choice([0, 0, 1, 2])), True)
        # redis-py 8.1 takes digits for `ex` alone.
        px = int(time) if isinstance(time, str) else time
        ways = {"ex": time, "px": px, "nx": True, "xx": True, "get": True, "keepttl": True}
        options = dict(chance.sample(sorted(ways.items()), chance.randint(0, 2)))
        # Each expiry is distinct from the last, or GT and LT would turn on the clock's next tick.
        later = len(self.log) * 7919 % 1000 * 1_000_000 + 10_000_000 if conditions else time
        method, args, options = chance.choice(
            [
                *[(client.set, (key, value), options)] * 3,
                (client.setex, (key, time, value), {}),
                (client.get, (key,), {}),
                (client.delete, chance.sample(KEYS, 2), {}),
                (client.exists, chance.choices(KEYS, k=2), {}),
                (chance.choice([client.incrby, client.decrby]), (key, value), {}),
                (chance.choice([client.incr, client.decr]), (key,), {}),
                (chance.choice([client.expire, client.pexpire]), (key, later), conditions),
                (client.persist, (key,), {}),
                (client.ttl, (key,), {"shape": lambda left: left if left < 0 else round(left, -3)}),
                (client.pttl, (key,), {"shape": lambda left: left if left < 0 else round(left, -6)}),
                (client.keys, (chance.choice(["*", "k?"]),), {"shape": sorted}),
            ]
        )
        await self.call(method, *args, **options)

    async def watch_keys(self):
        await self.call(
            self.client.config_set, "notify-keyspace-events", self.chance.choice(["KEA", "E$", "?"])
        )
        await self.call(self.client.config_get, "notify-keyspace-events")
        await self.call(self.pubsubs[0].psubscribe, "__key*")
        await self.drain(self.pubsubs[0])
        if self.chance.random() < 0.2:
            await self.call(self.client.flushdb)


def described(outcome):
    if isinstance(outcome, redis.ResponseError):
        # The asyncio pipeline of redis-py 8.1 shows the cause as a tuple.
        text = re.sub(r'(?<=caused error: )\("(.*)",\)$', r"\1", str(outcome))
        # Each server and version has its own list of event classes.
        text = text.partition(" Use 'Ag$")[0]
        return type(outcome).__name__, text, outcome.status_code
    return type(outcome).__name__ if isinstance(outcome, Exception) else outcome


PUBSUB_STEPS = [
    *[Script.subscribe, Script.publish, Script.publish, Script.read_one] * 4,
    *[Script.unsubscribe, Script.drain] * 3,
    *[Script.query, Script.command, Script.pipeline, Script.unsubscribe_from_all, Script.close],
]


async def compare(flavour, url, redis_url, seed, steps):
    theirs, ours = {"blocking": (redis, nearcast), "asyncio": (redis.asyncio, nearcast.asyncio)}[flavour]
    expected = await Script(theirs, redis_url, seed).run(steps, 250)
    reset_server(redis_url)
    seen = await Script(ours, url, seed).run(steps, 250)
    for step, (our_entry, their_entry) in enumerate(zip(seen, expected, strict=False)):
        assert our_entry == their_entry, f"entry {step}, after {str(seen[max(step - 3, 0) : step])[:2000]}"
    assert len(seen) == len(expected) > 200


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flavour", ["blocking", "asyncio"])
async def test_pubsub_agrees_with_redis_py(flavour, url, redis_url, seed):
    await compare(flavour, url, redis_url, seed, PUBSUB_STEPS)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("flavour", ["blocking", "asyncio"])
async def test_keys_and_their_notifications_agree_with_redis_py(flavour, url, redis_url, seed):
    await compare(flavour, url, redis_url, seed, [*[Script.key_command] * 12, Script.watch_keys])
