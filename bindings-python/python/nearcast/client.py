"""The blocking client, which mirrors `redis.client`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _blocking, _replies
from ._base import BaseRedis
from ._commands import Commands
from ._native import Client, Request
from ._pipeline import BasePipeline
from ._pubsub import PubSub, PubSubWorkerThread
from ._types import Encodable, GapHandler

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Pipeline", "PubSub", "PubSubWorkerThread", "Redis", "StrictRedis"]


class Redis(BaseRedis, Commands[int, bool, Any], Client):
    """Publishes, runs commands and makes subscribers.

    It is cheap to make, and may be shared by threads and inherited through `fork`.
    """

    @property
    def _client(self) -> Client:  # type: ignore[override]
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Do nothing: the process's link to the bus is shared, and subscribers have their own `close`."""

    def pubsub(
        self,
        *,
        shard_hint: str | None = None,
        ignore_subscribe_messages: bool = False,
        on_gap: GapHandler | None = None,
    ) -> PubSub:
        """Make a subscriber.

        Where messages were lost, a read calls `on_gap` with how many, or `None` if that is unknown.
        The default logs a warning.
        """
        return PubSub(self, shard_hint, ignore_subscribe_messages, on_gap)

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> Pipeline:
        """Collect commands to run together."""
        return Pipeline(self, transaction)

    def execute_command(self, *args: Encodable, **options: Any) -> Any:
        """Run any command, such as `("PUBSUB NUMSUB", "prices")`. A server takes all of its own."""
        return _replies.shaped(args, options, self._run(Request.commands(self, [_replies.words(args)])))

    def wait_for_subscribers(self, channel: Encodable, count: int = 1, timeout: float | None = None) -> int:
        """Wait until `channel` has `count` subscribers, and return how many it has.

        Raises `TimeoutError` after `timeout` seconds. Patterns do not count.
        """
        return int(self._run(Request.wait_for_subscribers(self, channel, count, timeout)))

    def _run(self, request: Request) -> Any:
        return _blocking.result(_blocking.queued(self, request))


StrictRedis = Redis


class Pipeline(BasePipeline["Pipeline"]):
    """Commands that wait for `execute`. Each method returns the pipeline, so calls can be chained."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.reset()

    def reset(self) -> None:
        """Drop the commands collected so far."""
        self._clear()

    close = reset

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        """Run the commands in order, and return their replies.

        The first `ResponseError` is raised, or without `raise_on_error` each takes its reply's place.
        """
        batch = self._take()
        return batch.results(_blocking.replies(_blocking.queued(self._client, batch.request)), raise_on_error)
