"""The blocking client, which mirrors `redis.client`."""

from __future__ import annotations

from collections.abc import Iterator
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any

from . import _blocking, _native, _replies
from ._base import BaseRedis
from ._commands import Commands
from ._follow import Follower, Job, gap_handler
from ._native import Client
from ._pipeline import BasePipeline, CommandBatch
from ._pubsub import PubSub, PubSubWorkerThread
from ._script_commands import ScriptsAndLocks
from ._services import Receiver, Request, Services
from ._types import Encodable, Entry, GapHandler
from .connection import ConnectionPool

if TYPE_CHECKING:
    from datetime import timedelta

    from typing_extensions import Self

    from .lock import Lock, Script  # noqa: F401

__all__ = [
    "Follower",
    "Pipeline",
    "PubSub",
    "PubSubWorkerThread",
    "Receiver",
    "Redis",
    "Request",
    "StrictRedis",
]


class _NativeClient(Client):
    def __new__(cls, *args: Any, **options: Any) -> Self:
        return super().__new__(cls)


class _Subscripts:
    """`r[name]` and its kin, which a pipeline collects as commands."""

    def __getitem__(self: Any, name: Encodable) -> Any:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __setitem__(self: Any, name: Encodable, value: Encodable) -> None:
        self.set(name, value)

    def __delitem__(self: Any, name: Encodable) -> None:
        self.delete(name)

    def __contains__(self: Any, name: Encodable) -> bool:
        return bool(self.exists(name))


class Redis(
    BaseRedis,
    _NativeClient,
    _Subscripts,
    ScriptsAndLocks["Script", "Lock"],
    Services,
    Commands[int, bool, Any],
):
    """Publishes, runs commands and makes subscribers.

    It is cheap to make, and may be shared by threads and inherited through `fork`.
    """

    # With nothing in an instance's dict, Python finds `publish` faster.
    __slots__ = ("_options",)
    _pool_class = ConnectionPool
    _lock_module = "nearcast.lock"
    _retry_module = "nearcast.retry"

    if not TYPE_CHECKING:  # Named here so that the metaclass can show them as functions.
        publish = Client.publish
        spublish = Client.spublish
        loan = Client.loan

    @property
    def _client(self) -> Client:  # type: ignore[override]
        return self

    def __copy__(self) -> Self:
        duplicate = _NativeClient.__new__(type(self))
        duplicate._share(self)
        vars(duplicate).update(vars(self))
        for name, member in (item for base in type(self).__mro__ for item in vars(base).items()):
            if isinstance(member, MemberDescriptorType) and hasattr(self, name):
                setattr(duplicate, name, getattr(self, name))
        return duplicate

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the bus until the client is next used. Subscribers have their own `close`."""
        self._detach()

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

        Where messages were lost, a read calls `on_gap` with how many, or `None` if that is unknown.
        The default logs a warning.

        With `keep_latest`, it keeps only that many of the newest unread messages of each channel.
        With `copy=False`, a message's `data` is a read-only `memoryview`, valid for as long as it is kept.
        """
        return PubSub(self, shard_hint, ignore_subscribe_messages, on_gap, self._retry, keep_latest, copy)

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
        native = _native.Follower(self, name, (after, group, consumer), claim_after, True)
        return Follower[Entry](native, gap_handler(on_gap))._begun()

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
        native = _native.Follower(self, name, words, claim_after, True, terms)
        return Follower(native, gap_handler(on_gap, name), Job)._begun()

    def scan_iter(
        self, match: Encodable | None = None, count: int | None = None, _type: str | None = None
    ) -> Iterator[Any]:
        """Iterate over the keys, `count` at a time."""
        cursor = None
        while cursor != 0:
            cursor, keys = self.scan(cursor or 0, match, count, _type)
            yield from keys

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> Pipeline:
        """Collect commands to run together."""
        return Pipeline(self, transaction)

    def execute_command(self, *args: Encodable, **options: Any) -> Any:
        """Run any command, such as `("PUBSUB NUMSUB", "prices")`. A server takes all of its own."""
        retry = self._retry
        reply = self._run(args) if retry is None else _blocking.retried(retry, self._run, args)
        convert = _replies.converter(args[0], options)
        return reply if convert is None else convert(reply)

    _original_execute_command = execute_command

    def stats(self) -> dict[str, Any]:
        """The bus's processes, channels, streams and unheard publishes, as in `nearcast top --json`."""
        import json

        return dict(json.loads(_blocking.finish(self._stats())))

    def wait_for_subscribers(self, channel: Encodable, count: int = 1, timeout: float | None = None) -> int:
        """Wait until `channel` has `count` subscribers, and return how many it has.

        Raises `TimeoutError` after `timeout` seconds. Patterns do not count.
        """
        return int(_blocking.finish(self._wait_for_subscribers(channel, count, timeout)))


StrictRedis = Redis


class Pipeline(_Subscripts, ScriptsAndLocks["Script", "Lock"], BasePipeline["Pipeline"]):
    """Commands that wait for `execute`. Each method returns the pipeline, so calls can be chained."""

    _client: Redis
    _lock_module = Redis._lock_module

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Drop the commands collected so far."""
        self._clear()

    close = discard = reset

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        """Run the commands in order, and return their replies.

        The first `ResponseError` is raised, or without `raise_on_error` each takes its reply's place.
        """
        return _blocking.retried(self._client._retry, self._run, self._take(), raise_on_error)

    def _run(self, batch: CommandBatch, raise_on_error: bool) -> list[Any]:
        return batch.results(_blocking.finish(batch.encoded(self._client).task()), raise_on_error)
