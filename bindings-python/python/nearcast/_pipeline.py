"""Collects commands to run together. The blocking and the asyncio `Pipeline` add the waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import nearcast

from . import _replies
from ._base import BaseRedis
from ._commands import Commands
from ._native import Client, Requests, convert_replies
from ._types import Encodable, Stack

if TYPE_CHECKING:
    from typing_extensions import Self

    from .connection import ConnectionPool

_Pipeline = TypeVar("_Pipeline")
_QUOTED_CHARACTERS = 100
_NO_OPTIONS: dict[str, Any] = {}


class BasePipeline(Commands[_Pipeline, _Pipeline, _Pipeline]):
    watching = False

    def __init__(self, client: BaseRedis, transaction: bool) -> None:
        self._client = client
        self._read_options = client._read_options
        self.explicit_transaction = False
        self.transaction = transaction
        self.command_stack: Stack = []

    @property
    def is_transaction(self) -> bool:
        """The name that `redis.asyncio` has for `transaction`."""
        return self.transaction

    @property
    def connection_pool(self) -> ConnectionPool:
        """The client's."""
        return self._client.connection_pool

    def __len__(self) -> int:
        return len(self.command_stack)

    def __bool__(self) -> bool:
        return True

    def execute_command(self, *args: Encodable, **options: Any) -> Self:
        """Add any command, such as `("PUBSUB NUMSUB", "prices")`."""
        self.command_stack.append((args, options))
        return self

    def publish(self, channel: Encodable, message: Encodable) -> Self:
        """Add a publish. Its reply is the number of deliveries."""
        self.command_stack.append((("PUBLISH", channel, message), _NO_OPTIONS))
        return self

    def spublish(self, shard_channel: Encodable, message: Encodable) -> Self:
        """Add a publish on a shard channel."""
        return self.execute_command("SPUBLISH", shard_channel, message)

    def multi(self) -> None:
        """Make the commands that follow a transaction."""
        if self.explicit_transaction:
            raise nearcast.RedisError("Cannot issue nested calls to MULTI")
        if self.command_stack:
            raise nearcast.RedisError("Commands without an initial WATCH have already been issued")
        self.explicit_transaction = True

    def _clear(self) -> None:
        self.command_stack = []
        self.explicit_transaction = False

    def _take(self) -> CommandBatch:
        stack, is_transaction = self.command_stack, self.transaction or self.explicit_transaction
        self._clear()
        return CommandBatch(stack, is_transaction and bool(stack))


class CommandBatch:
    """The commands of one `execute`. They are taken out of the pipeline, and kept for any retry."""

    def __init__(self, stack: Stack, is_transaction: bool) -> None:
        self._stack = stack
        self._is_transaction = is_transaction

    def encoded(self, client: Client) -> Requests:
        return Requests(client, self._stack, self._is_transaction)

    def results(self, replies: list[Any], raise_on_error: bool) -> list[Any]:
        if self._is_transaction:
            replies = _replies.checked(replies[0])
        for index in convert_replies(replies, self._stack, _replies.converter):
            if not isinstance(failure := replies[index], nearcast.ResponseError):
                raise failure
            if raise_on_error:
                command = _quoted(self._stack[index][0])
                failure.args = (f"Command # {index + 1} ({command}) of pipeline caused error: {failure}",)
                raise failure
        return replies


def _quoted(command: tuple[Encodable, ...]) -> str:
    """The name and the first argument. A later one may be a password."""
    name, *arguments = (word if isinstance(word, str) else repr(word) for word in command)
    shown = [name] if name.upper().startswith(("AUTH", "B'AUTH")) else [name, *arguments[:1]]
    return ascii(" ".join(shown)[:_QUOTED_CHARACTERS])[1:-1]
