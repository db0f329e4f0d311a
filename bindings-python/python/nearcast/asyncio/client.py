"""The asyncio client, which mirrors `redis.asyncio.client`."""

from __future__ import annotations

from asyncio import get_running_loop, sleep
from collections.abc import AsyncIterator, Coroutine, Generator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .. import _native, _replies
from .._base import BaseRedis
from .._commands import Commands
from .._follow import gap_handler
from .._native import Client, Loan, Requests, is_time_slice_over
from .._pipeline import BasePipeline, CommandBatch
from .._script_commands import ScriptsAndLocks
from .._types import Encodable, Entry, GapHandler
from ._follow import Follower, Job
from ._loop import AsyncQueue, RequestSender, finish
from ._pubsub import PubSub
from ._services import Receiver, Request, Services
from .connection import ConnectionPool

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Self

    from .lock import Lock, Script  # noqa: F401

__all__ = ["ConnectionPool", "Follower", "Pipeline", "PubSub", "Receiver", "Redis", "Request", "StrictRedis"]

_T = TypeVar("_T")
_Coroutine: TypeAlias = Coroutine[Any, Any, _T]


async def _ready(value: _T) -> _T:
    return value


class Redis(
    RequestSender,
    BaseRedis,
    ScriptsAndLocks["Script", "Lock"],
    Services,
    Commands[_Coroutine[int], _Coroutine[bool], _Coroutine[Any]],
):
    """Publishes, runs commands and makes subscribers.

    Calls take effect in the order in which they start, except that on `memory://` and `local://` key
    commands and the others do not wait for each other. It is cheap to make, and is tied to no loop.
    """

    _pool_class = ConnectionPool
    _lock_module = "nearcast.asyncio.lock"
    _retry_module = "nearcast.asyncio.retry"
    _uses_execute_command: bool

    def __new__(cls, *args: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._client = Client()
        self._identity = object()
        self._uses_execute_command = False
        return self

    @property
    def address(self) -> str:
        """The address in use, without any password."""
        return self._client.address

    def __await__(self) -> Generator[Any, None, Self]:
        return self.initialize().__await__()

    async def initialize(self) -> Self:
        """Return the client, which is ready as soon as it is made."""
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        """Let go of the bus until the client is next used. Subscribers have their own `aclose`."""
        self._request_queue = None
        self._client._detach()

    close = aclose

    async def publish(self, channel: Encodable, message: Encodable) -> int:
        """Publish `message` on `channel`, and return the number of deliveries."""
        if self._uses_execute_command:
            return await self.execute_command("PUBLISH", channel, message)  # type: ignore[no-any-return]
        # This check is inlined to save a method call on each publish.
        if (queue := self._request_queue) is None or queue.loop is not get_running_loop():
            queue = self._queue_for_loop()
        deliveries = queue.requests.publish(channel, message, False)
        if deliveries is None or is_time_slice_over():
            return await self._finish_publish(queue, deliveries)
        return deliveries

    async def spublish(self, shard_channel: Encodable, message: Encodable) -> int:
        """Publish `message` on a shard channel, and return the number of deliveries."""
        if self._uses_execute_command:
            return await self.execute_command("SPUBLISH", shard_channel, message)  # type: ignore[no-any-return]
        queue = self._queue_for_loop()
        deliveries = queue.requests.publish(shard_channel, message, True)
        if deliveries is None or is_time_slice_over():
            return await self._finish_publish(queue, deliveries)
        return deliveries

    def loan(self, size: int) -> Loan:
        """A payload of `size` bytes to fill in place. On `local://`, a large one is never copied."""
        return self._client.loan(size)

    def pubsub(
        self,
        *,
        shard_hint: str | None = None,
        ignore_subscribe_messages: bool = False,
        on_gap: GapHandler | None = None,
        keep_latest: int | None = None,
        copy: bool = True,
    ) -> PubSub:
        """Make a subscriber.

        Where messages were lost, a read calls `on_gap`, which may be a coroutine function, with how
        many, or `None` if that is unknown. The default logs a warning.

        With `keep_latest`, it keeps only that many of the newest unread messages of each channel.
        With `copy=False`, a message's `data` is a read-only `memoryview`, valid for as long as it is kept.
        """
        return PubSub(
            self._client, shard_hint, ignore_subscribe_messages, on_gap, self._retry, keep_latest, copy
        )

    def follow(
        self,
        name: Encodable,
        after: Encodable | None = "$",
        *,
        group: Encodable | None = None,
        consumer: Encodable | None = None,
        claim_after: float | timedelta | None = None,
        on_gap: GapHandler | None = None,
    ) -> Follower[Entry]:
        """Iterate over a stream's entries as `(id, fields)`: those after `after`, then each as it comes.

        `after` is an id, `"0"` for all, `"+"` for the last entry on, or `"$"` or `None` for new ones only.
        Where entries were trimmed before they were read, it calls `on_gap` as a subscriber does.

        With `group`, each entry goes to one member, and is acknowledged when the loop asks for the
        next. If the member dies or freezes, its entry goes to another after `claim_after` seconds (10).
        """
        native = _native.Follower(self._client, name, (after, group, consumer), claim_after, False)
        return Follower(native, gap_handler(on_gap))

    def jobs(
        self,
        name: Encodable,
        *,
        group: Encodable = "workers",
        consumer: Encodable | None = None,
        claim_after: float | timedelta | None = 10,
        max_attempts: float = 10,
        keep: bool = False,
        on_gap: GapHandler | None = None,
    ) -> Follower[Job]:
        """Iterate over a stream's entries as jobs. Each goes to one worker of `group`, until that settles it.

        If the worker dies or freezes, its jobs go to another after `claim_after` seconds. After
        `max_attempts`, a job moves to the stream `NAME:dead`. Finished ones are removed, unless `keep`.
        """
        words, terms = (None, group, consumer), (max_attempts, keep)
        native = _native.Follower(self._client, name, words, claim_after, False, terms)
        return Follower(native, gap_handler(on_gap, name), Job)

    async def scan_iter(
        self, match: Encodable | None = None, count: int | None = None, _type: str | None = None
    ) -> AsyncIterator[Any]:
        """Iterate over the keys, `count` at a time."""
        cursor = None
        while cursor != 0:
            cursor, keys = await self.scan(cursor or 0, match, count, _type)
            for key in keys:
                yield key

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> Pipeline:
        """Collect commands to run together."""
        return Pipeline(self, transaction)

    async def execute_command(self, *args: Encodable, **options: Any) -> Any:
        """Run any command, such as `("PUBSUB NUMSUB", "prices")`. A server takes all of its own."""
        reply = await self._retried(self._run_command, args)
        convert = _replies.converter(args[0], options)
        return reply if convert is None else convert(reply)

    _original_execute_command = execute_command

    async def wait_for_subscribers(
        self, channel: Encodable, count: int = 1, timeout: float | None = None
    ) -> int:
        """Wait until `channel` has `count` subscribers, and return how many it has.

        Raises `TimeoutError` after `timeout` seconds. Patterns do not count.
        """
        return int(await finish(self._client._wait_for_subscribers(channel, count, timeout)))

    async def stats(self) -> dict[str, Any]:
        """The bus's processes, channels, streams and unheard publishes, as in `nearcast top --json`."""
        import json

        return dict(json.loads(await finish(self._client._stats())))

    def _publish_by_command(self) -> None:
        self._uses_execute_command = True

    async def _run_command(self, args: tuple[Encodable, ...]) -> Any:
        (reply,) = await self._run(Requests(self._client, [(args, {})], False))
        return _replies.checked(reply)

    async def _finish_publish(self, queue: AsyncQueue, deliveries: int | None) -> int:
        if deliveries is None:
            return int(_replies.checked((await queue.expect_replies())[0]))
        await sleep(0)
        return deliveries

    async def _run(self, requests: Requests) -> list[Any]:
        queue = self._queue_for_loop()
        work = queue.requests.submit(requests) or queue.expect_replies()
        # Yield before a task runs, so that a cancellation cannot come between a blocked read and its caller.
        if is_time_slice_over():
            await sleep(0)
        replies: list[Any] = await (finish(work) if isinstance(work, _native.Task) else work)
        return replies


StrictRedis = Redis


class Pipeline(ScriptsAndLocks["Script", "Lock"], BasePipeline["Pipeline"]):
    """Commands that wait for `execute`. Each method returns the pipeline, so calls can be chained."""

    _client: Redis
    _lock_module = Redis._lock_module

    def __await__(self) -> Generator[Any, None, Self]:
        return _ready(self).__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.reset()

    async def reset(self) -> None:
        """Drop the commands collected so far."""
        self._clear()

    aclose = close = discard = reset

    async def execute(self, raise_on_error: bool = True) -> list[Any]:
        """Run the commands in order, and return their replies.

        The first `ResponseError` is raised, or without `raise_on_error` each takes its reply's place.
        """
        return await self._client._retried(self._run, self._take(), raise_on_error)

    async def _run(self, batch: CommandBatch, raise_on_error: bool) -> list[Any]:
        return batch.results(await self._client._run(batch.encoded(self._client._client)), raise_on_error)
