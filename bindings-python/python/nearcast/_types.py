"""Small public values, and the aliases that annotations use."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from ._native import Loan


class _Array(Protocol):
    """numpy's types declare a buffer only from Python 3.12."""

    def tobytes(self) -> bytes: ...


if TYPE_CHECKING:
    from typing_extensions import Buffer

    Encodable: TypeAlias = Buffer | str | int | float | Loan | _Array
else:
    Encodable = bytes | bytearray | memoryview | str | int | float | Loan
Entry: TypeAlias = tuple[Any, dict[Any, Any]]
Event: TypeAlias = dict[str, Any]
Handler: TypeAlias = Callable[[Event], Any]
# A pipeline's commands, each with its options.
Stack: TypeAlias = list[tuple[tuple[Encodable, ...], dict[str, Any]]]
GapHandler: TypeAlias = Callable[[int | None], Any]


class Subscription(SimpleNamespace):
    """A channel or pattern with its handler, for a name that cannot be a keyword."""

    name: Encodable
    handler: Handler | None

    def __init__(self, name: Encodable, handler: Handler | None = None) -> None:
        super().__init__(name=name, handler=handler)


Names: TypeAlias = Encodable | Iterable[Encodable]
Subscriptions: TypeAlias = Encodable | Subscription | Iterable[Encodable | Subscription]


class Backlog(NamedTuple):
    """What has been published to a `PubSub` and not yet read."""

    messages: int
    bytes: int
