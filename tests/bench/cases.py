"""What is measured, against which peers, and the ratio aimed for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from queues import quick_jobs
from servers import Server
from services import services
from steady import share_of_a_core
from store_loads import job_among_idle_workers, redis_benchmark, wait_beside_removal
from store_turns import get_beside_writers, writes_from
from workers import alone, beside_busy_loops, round_trip, served, stored, throughput, to_a_sleeper

KIB = 1024


@dataclass
class Contender:
    language: str
    library: str
    address: str
    label: str = ""
    work: str = ""
    server: Server | None = None

    def __str__(self):
        return self.label or self.library


@dataclass
class Case:
    name: str
    measure: Callable
    ours: Contender
    # The ratio is to the first peer, or to the best when `against_best`.
    peers: list[Contender] = field(default_factory=list)
    target: float | None = None
    unit: str = "/s"
    against_best: bool = False


class Setting:
    """The addresses that contenders meet on."""

    def __init__(self, folder, bus, redis, nats, listener, disk, synced_redis):
        self.disk, self.synced_redis = disk, synced_redis
        self.folder, self.bus, self.redis, self.nats, self.listener = folder, bus, redis, nats, listener

    def on_this_host(self, language, library):
        address = str(self.folder)
        if library.startswith("nearcast"):
            address = self.bus
        elif "redis" in library:
            address = f"unix://{self.folder}/redis.sock"
        elif library == "NATS":
            address = f"127.0.0.1:{self.nats.port}"
        return Contender(language, library, address)

    def both_servers(self, library):
        """A C client of the listener, and the same client of Redis."""
        servers = {"nearcast": self.listener, "Redis": self.redis}
        return [
            Contender("C", library, server.url, label, server=server) for label, server in servers.items()
        ]

    def case(self, name, measure, language, ours, peers, target=None, **options):
        ours, *peers = (self.on_this_host(language, library) for library in (ours, *peers))
        return Case(f"{language}, {name}", measure, ours, peers, target, **options)


def sized(size):
    return partial(throughput, size=size)


def between_processes(setting):
    case, large = setting.case, sized(16 * KIB)
    yield case("64 B", throughput, "C", "nearcast", ["libzmq", "hiredis pipelined"], 3)
    yield case(
        "64 B", throughput, "Python", "nearcast", ["pyzmq", "iceoryx2 polling", "redis-py pipelined"], 2.5
    )
    yield case("64 B", throughput, "Node", "nearcast", ["NATS", "zeromq", "ioredis"], 3)
    yield case("16 KiB", large, "C", "nearcast", ["libzmq", "hiredis pipelined"], 20)
    yield case("16 KiB", large, "Python", "nearcast", ["iceoryx2 polling", "pyzmq"], 2)
    yield case("16 KiB", large, "Node", "nearcast Buffer", ["zeromq", "NATS"], 10)
    trip = partial(case, "round trip", round_trip, unit="µs")
    yield trip("C", "nearcast", ["hiredis", "libzmq"], 20)
    yield trip("Python", "nearcast", ["iceoryx2", "pyzmq", "redis-py"], 10)
    yield trip("Node", "nearcast", ["NATS", "ioredis awaited", "zeromq"], 2, against_best=True)
    yield case(
        "to a sleeping reader", to_a_sleeper, "Python", "nearcast", ["iceoryx2", "pyzmq"], 1, unit="µs"
    )
    yield case("asyncio", throughput, "Python", "nearcast asyncio", ["redis-py asyncio"], 50)


def at_a_steady_rate(setting):
    def case(language, rate, peer, style=""):
        name, measure = f"{rate:,} a second{style and ','}{style}", partial(share_of_a_core, rate=rate)
        return setting.case(name, measure, language, "nearcast" + style, [peer + style], 1, unit="%")

    for rate in (10_000, 20_000, 100_000):
        yield case("Python", rate, "redis-py")
    yield case("Python", 20_000, "redis-py", " asyncio")
    yield case("Node", 20_000, "ioredis")
    yield case("C", 20_000, "hiredis")
    measure = partial(share_of_a_core, rate=20_000)
    ours, theirs = (Contender("Python", name, setting.redis.url) for name in ("nearcast", "redis-py"))
    yield Case("Python, 20,000 a second, redis://", measure, ours, [theirs], 1, "%")
    ours, theirs = setting.both_servers("hiredis")
    yield Case("Listener, 20,000 a second", measure, ours, [theirs], 1, "%")


def in_place(setting):
    def case(language, name, size, style, target, readers=1):
        measure = partial(throughput, size=size, receivers=readers)
        name = f"{name}, {'loaned' if style else 'copied in'}" + (", four readers" if readers > 1 else "")
        return setting.case(name, measure, language, "nearcast" + style, ["iceoryx2 polling" + style], target)

    large = [("128 KiB", 128 * KIB), ("1 MiB", KIB * KIB), ("6 MiB", 6 * KIB * KIB)]
    for readers in (1, 4):
        yield case("Rust", "64 B", 64, "", 5 if readers == 1 else None, readers)
        for name, size in [("16 KiB", 16 * KIB), *large]:
            yield case("Rust", name, size, "", 1, readers)
        for name, size in [("64 B", 64), ("16 KiB", 16 * KIB), *large]:
            yield case("Rust", name, size, " loans", 2 if (name, size) in large else None, readers)
    for name, size in large:
        yield case("Python", name, size, " loans", 2)


def within_a_process(setting):
    for subscribers in (1, 1000):
        ours, tokio = (Contender("Rust", library, "memory://") for library in ("nearcast", "tokio"))
        measure = partial(alone, work=f"subscribers:{subscribers}")
        yield Case(f"Rust, memory://, fan-out {subscribers:,}", measure, ours, [tokio], 1)
    ours, *peers = (Contender("Python", name, "memory://") for name in ("nearcast", "fakeredis", "blinker"))
    yield Case("Python, memory://", partial(alone, work="in-process"), ours, peers, 100)
    start_up = partial(setting.case, "import to first publish", partial(alone, work="start-up"), unit="µs")
    yield start_up("Python", "nearcast", ["redis-py"], 2)
    yield start_up("Node", "nearcast", ["ioredis"], 2)
    yield setting.case("SET and GET", partial(alone, work="keys"), "Python", "nearcast", ["redis-py"], 2)


def keys_and_streams(setting):
    def case(language, work, peer, target, name=None):
        return setting.case(name or work, partial(stored, work=work), language, "nearcast", [peer], target)

    for command in ("SET", "XADD"):
        yield case("Python", command, "redis-py", 15)
        yield case("Python", f"{command} pipelined", "redis-py", 5)
        yield case("C", command, "hiredis", 1, f"{command} pipelined")
    yield case("Python", "lock", "redis-py", 5, "a lock's acquire and release")
    yield case("Python", "script", "redis-py", 5, "a short script")
    name, peers = "XADD to a blocked reader", ["redis-py stream"]
    yield setting.case(name, to_a_sleeper, "Python", "nearcast stream", peers, 3, unit="µs")
    yield case("Python", "follow", "redis-py", 5)
    yield case("Python", "follow in a group", "redis-py", 5)
    ours = Contender("Python", "nearcast", f"local://{setting.disk}/bus?durable=true")
    synced = Contender("Python", "redis-py", setting.synced_redis.url, "appendfsync always")
    for work in ("XADD", "XADD pipelined"):
        yield Case(f"Python, durable {work}", partial(stored, work=work), ours, [synced], 1)
    ours, less = (
        Contender("Python", "nearcast", setting.bus, f"with {count:,}", str(count))
        for count in (10**7, 10**4)
    )
    yield Case("Python, add, read and acknowledge among 10 million", partial(stored, work=""), ours, [less])


def jobs(setting):
    for language, client in [("Python", "redis-py"), ("Node", "ioredis")]:
        ours = setting.on_this_host(language, "nearcast")
        loop = replace(setting.on_this_host(language, client), label="a loop of XREADGROUP and XACK")
        peers = [loop, Contender(language, "BullMQ", loop.address)]
        yield Case(f"{language}, quick jobs", quick_jobs, ours, peers, 5, against_best=True)
        ours = replace(ours, address=loop.address)
        yield Case(f"{language}, quick jobs, on Redis", quick_jobs, ours, peers, 1, against_best=True)


def store_with_many_clients(setting):
    servers = [("nearcast", setting.listener), ("Redis", setting.redis)]
    ours, theirs = (Contender("C", "redis-py", server.url, label, server=server) for label, server in servers)
    for command in ("GET", "SET", "XADD"):
        name = f"Listener, {command}, 50 clients with 16 at a time"
        yield Case(name, partial(redis_benchmark, command=command), ours, [theirs], 1)
    for work in ("100 XADDs at once", "100 GETs at once", "XRANGE of 1,000"):
        yield setting.case(work, partial(alone, work=work), "Node", "nearcast", ["ioredis"], 2)
    ours = setting.on_this_host("Python", "nearcast")
    theirs = replace(setting.on_this_host("Python", "redis-py"), server=setting.redis)
    for count in (64, 200):
        measure = partial(job_among_idle_workers, workers=count)
        yield Case(f"Python, CPU for a job among {count} idle workers", measure, ours, [theirs], 2, "µs")
    # The listener only fills the stream.
    ours = replace(ours, server=setting.listener)
    for removal in ("UNLINK bench", "XTRIM bench MAXLEN 1500000"):
        name = f"Python, longest GET beside {removal.split()[0]} on 3 million entries"
        yield Case(name, partial(wait_beside_removal, removal=removal), ours, [theirs], 0.2, "µs")


def store_in_turns(setting):
    plain = [setting.on_this_host("Python", library) for library in ("nearcast", "redis-py")]
    durable = [
        Contender("Python", "nearcast", f"local://{setting.disk}/bus?durable=true"),
        Contender("Python", "redis-py", setting.synced_redis.url, "appendfsync always"),
    ]
    for beside, count, (ours, theirs), target in [
        ("8 writers", 8, plain, 0.5),
        ("32 writers", 32, plain, 0.5),
        ("a durable writer", 1, durable, 1),
    ]:
        name, measure = f"Python, p99 of a GET beside {beside}", partial(get_beside_writers, writers=count)
        yield Case(name, measure, ours, [theirs], target, "µs")
    for writers, count in [("1 process", 1), ("8 processes", 8)]:
        measure = partial(writes_from, writers=count)
        yield Case(f"Python, durable SET from {writers}", measure, durable[0], durable[1:], 1)


def in_frameworks(setting):
    for work, target in [("SET", 2), ("PUBLISH", 2), ("SET pipelined", 1.2), ("PUBLISH pipelined", 1.2)]:
        name, measure = f"redis-py on Connection, {work}", partial(stored, work=work)
        yield setting.case(name, measure, "Python", "nearcast Connection", ["redis-py"], target)
    name = "redis-py on Connection at both ends, 64 B"
    yield setting.case(name, throughput, "Python", "nearcast Connection", ["redis-py"], 2)
    name, measure = (
        "redis-py on Connection, publish and then read it",
        partial(alone, work="publish-and-read"),
    )
    yield setting.case(name, measure, "Python", "nearcast Connection", ["redis-py"], 2)
    name, measure = "Channels layer, a group of five in one process", partial(alone, work="group-of-five")
    yield setting.case(name, measure, "Python", "nearcast ChannelLayer", ["channels_redis Pub/Sub"], 5)
    peers = ["channels_redis Pub/Sub", "channels_redis"]
    yield setting.case(
        "Channels layer", throughput, "Python", "nearcast ChannelLayer", peers, 5, against_best=True
    )
    yield setting.case(
        "python-socketio", throughput, "Python", "nearcast Manager", ["its redis-py manager"], 5
    )


def through_a_server(setting):
    for language, style, peer, target in [
        ("C", "", "hiredis", 1),
        ("C", " pipelined", "hiredis", 1),
        ("Python", "", "redis-py", 2),
        ("Python", " pipelined", "redis-py", 2),
        ("Python", " asyncio", "redis-py", 2),
        ("Node", "", "ioredis", 2),
        ("Node", " awaited", "ioredis", 2),
    ]:
        ours, theirs = (Contender(language, name + style, setting.redis.url) for name in ("nearcast", peer))
        yield Case(f"{language}, redis://{style and ','}{style}", throughput, ours, [theirs], target)
    hundred = partial(served, subscribers=100)
    for name, library, measure, target, unit in [
        ("100 subscribers, pipelined", "hiredis pipelined", hundred, 2, "/CPU-s"),
        ("100 subscribers, unpipelined", "hiredis", hundred, 1, "/CPU-s"),
        ("1 subscriber, unpipelined", "hiredis", throughput, 1, "/s"),
    ]:
        ours, theirs = setting.both_servers(library)
        yield Case(f"Listener, {name}", measure, ours, [theirs], target, unit)


def on_a_busy_host(setting):
    """The rows in which nearcast would spin on a quiet host."""
    cases = [*between_processes(setting), *keys_and_streams(setting), *through_a_server(setting)]
    for case in cases:
        if re.search("64 B|round trip|blocked|redis://(, a.*)?$|1 subscriber", case.name):
            measure = partial(beside_busy_loops, case.measure)
            yield replace(case, name=f"{case.name}, busy", measure=measure, target=1)


def at_scale(setting):
    """Against nearcast itself with less to do."""

    def growth(name, work, count, baseline, target=None):
        ours = Contender("Rust", "nearcast", setting.bus, work=f"{work}:{count}")
        less = Contender("Rust", "nearcast", setting.bus, f"with {baseline:,}", f"{work}:{baseline}")
        return Case(f"Rust, {count:,} {name}", partial(alone, work=""), ours, [less], target)

    for count in (10_000, 100_000):
        yield growth("idle patterns", "idle-patterns", count, 0, 0.5)
    yield growth("idle patterns, 1,000 channels", "idle-patterns-rotating", 100_000, 0, 0.5)
    yield growth("subscribers", "subscribers", 100, 1)
    yield growth("subscribers", "subscribers", 10_000, 1000)
    yield growth("channels", "channels", 100_000, 10_000)
    yield growth("patterns added and removed", "add-and-remove", 100_000, 10_000)
    ours = Contender("Rust", "nearcast", setting.bus)
    yield Case(
        "Rust, memory for each of 100,000 patterns", partial(alone, work="bytes:100000"), ours, unit="B"
    )
    on_redis = Contender("Rust", "nearcast", setting.redis.url, "on Redis")
    yield Case("Rust, subscribe and unsubscribe in a flood", partial(alone, work="churn:1"), ours, [on_redis])


def in_a_crowd(setting):
    def case(name, work, unit, baseline=None, label=""):
        ours = Contender("Rust", "nearcast", setting.bus, work=work)
        less = [Contender("Rust", "nearcast", setting.bus, label, baseline)] if baseline else []
        return Case(f"Rust, {name}", partial(alone, work=""), ours, less, unit=unit)

    yield case("memory of 30 processes with 10,000 channels each", "workers-memory:30", "B")
    yield case("memory of 30 processes with 100,000 channels each", "channels-memory:100000", "B")
    yield case("memory of 300 processes with 10,000 channels each", "workers-memory:300", "B")
    yield case("first publish among 30 such processes", "workers-first-publish:30", "µs")
    yield case("1,000 processes join and subscribe", "joins:1000", "/s", "joins:100", "with 100")
    yield case("CPU a second for each of 100 waiters", "waiters:100", "µs", "waiters:10", "with 10")
    yield case("5 million messages beside a reader that takes 1 ms each", "burst:1", "µs")
    yield case("60 Hz of 6 MB frames beside a viewer that takes 200 ms", "camera:200", "/s")


def other_shapes(setting):
    case = setting.case
    for name, size in [("16 B", 16), ("1 KiB", KIB), ("128 KiB", 128 * KIB), ("1 MiB", KIB * KIB)]:
        yield case(name, sized(size), "C", "nearcast", ["libzmq"])
    for name, size, target in [("1 KiB", KIB, None), ("1 MiB", KIB * KIB, 1)]:
        peers = ["iceoryx2 polling", "pyzmq"]
        yield case(name, sized(size), "Python", "nearcast", peers, target, against_best=True)
        yield case(name, sized(size), "Node", "nearcast Buffer", ["NATS", "zeromq"], against_best=True)
    for side in ("senders", "receivers"):
        for count in (8, 64):
            measure = partial(throughput, **{side: count})
            yield case(f"{count} processes as {side}", measure, "C", "nearcast", ["hiredis pipelined"])
    for style in ("get_message", "handler", "pattern", "text", "pipelined"):
        target = 2 if style in ("handler", "pipelined") else None
        yield case(f"64 B, {style}", throughput, "Python", f"nearcast {style}", ["pyzmq"], target)
    name = "5,000 channels in random order, 16 B to 2 KiB"
    yield case(name, sized(KIB), "Python", "nearcast scattered", ["pyzmq scattered"], 3.5)
    filling = Contender("Node", "Buffers", "", "filling fresh Buffers alone")

    def beside_filling(contender, seconds):
        return (
            alone(contender, seconds, "buffers")
            if contender is filling
            else sized(16 * KIB)(contender, seconds)
        )

    yield Case(
        "Node, 16 KiB to Buffers",
        beside_filling,
        setting.on_this_host("Node", "nearcast Buffer"),
        [filling],
        0.8,
    )
    for style in ("awaited", "Buffer", "node-redis"):
        yield case(f"64 B, {style}", throughput, "Node", f"nearcast {style}", ["NATS"])


GROUPS = {
    "Between two processes": between_processes,
    "Share of a core at a steady rate": at_a_steady_rate,
    "Read in place": in_place,
    "Within a process": within_a_process,
    "Keys and streams": keys_and_streams,
    "Jobs": jobs,
    "The store with many clients": store_with_many_clients,
    "Processes that share the store": store_in_turns,
    "Services": services,
    "Frameworks": in_frameworks,
    "Through a server": through_a_server,
    "On a busy host": on_a_busy_host,
    "At scale": at_scale,
    "Crowds and slow readers": in_a_crowd,
    "Other sizes and styles": other_shapes,
}
