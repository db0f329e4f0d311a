"""The blocking `Lock`, which mirrors `redis.lock`, and the `Script` that it builds on."""

from __future__ import annotations

import time
from collections.abc import Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ._lock_base import EXTEND, RELEASE, RENEW, BaseLock, BaseScript
from ._types import Encodable
from .exceptions import LockError

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Lock", "Script"]

_T = TypeVar("_T")


def _finish(operation: Coroutine[Any, Any, _T]) -> _T:
    try:
        operation.send(None)
    except StopIteration as end:
        outcome: _T = end.value
        return outcome
    raise RuntimeError("a blocking operation was suspended")


async def _at_once(reply: Any) -> Any:
    return reply


async def _sleep(seconds: float) -> None:
    time.sleep(seconds)


class Script(BaseScript):
    """A Lua script as a function. `register_script` makes one."""

    _reply = _at_once

    def __call__(
        self,
        keys: Sequence[Encodable] | None = None,
        args: Iterable[Encodable] | None = None,
        client: Any = None,
    ) -> Any:
        """Run it on its own client, or on `client`, which may be a pipeline."""
        return _finish(self._run(keys, args, client))


class Lock(BaseLock):
    """A lock that processes share by its name. Use it in `with`."""

    _reply = _at_once
    _pause = _sleep
    _scripts = {source: Script(None, source) for source in (RELEASE, RENEW, EXTEND)}  # noqa: RUF012

    def __enter__(self) -> Self:
        self._entered(self.acquire())
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.release()
        except LockError as error:
            self._note_lost(error)

    def acquire(
        self,
        sleep: float | None = None,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Encodable | None = None,
    ) -> bool:
        """Take the lock, and say whether that worked. The arguments override the lock's own."""
        return _finish(self._acquire(sleep, blocking, blocking_timeout, token))

    def release(self) -> None:
        """Free the lock. Raises `LockNotOwnedError` if its timeout has passed."""
        _finish(self._release())

    def extend(self, additional_time: float, replace_ttl: bool = False) -> Literal[True]:
        """Add seconds to the time that the lock has left, or with `replace_ttl` set that time."""
        return _finish(self._prolong("extend", EXTEND, additional_time, int(bool(replace_ttl))))

    def reacquire(self) -> Literal[True]:
        """Give the lock its whole timeout again."""
        return _finish(self._prolong("reacquire", RENEW, self.timeout))

    def locked(self) -> bool:
        """Whether anyone holds the lock."""
        return self.redis.get(self.name) is not None

    def owned(self) -> bool:
        """Whether this object holds the lock."""
        return _finish(self._owned())
