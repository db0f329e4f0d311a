"""The asyncio `Lock`, which mirrors `redis.asyncio.lock`, and the `Script` that it builds on."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .._lock_base import EXTEND, RELEASE, RENEW, BaseLock, BaseScript
from .._types import Encodable
from ..exceptions import LockError

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Lock", "Script"]


def _awaited(reply: Awaitable[Any]) -> Awaitable[Any]:
    return reply


class Script(BaseScript):
    """A Lua script as a coroutine function. `register_script` makes one."""

    _reply = _awaited

    async def __call__(
        self,
        keys: Sequence[Encodable] | None = None,
        args: Iterable[Encodable] | None = None,
        client: Any = None,
    ) -> Any:
        """Run it on its own client, or on `client`, which may be a pipeline."""
        return await self._run(keys, args, client)


class Lock(BaseLock):
    """A lock that processes share by its name. Use it in `async with`."""

    _reply = _awaited
    _pause = asyncio.sleep
    _scripts = {source: Script(None, source) for source in (RELEASE, RENEW, EXTEND)}  # noqa: RUF012

    async def __aenter__(self) -> Self:
        self._entered(await self.acquire())
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self.release()
        except LockError as error:
            self._note_lost(error)

    async def acquire(
        self,
        blocking: bool | None = None,
        blocking_timeout: float | None = None,
        token: Encodable | None = None,
        *,
        sleep: float | None = None,
    ) -> bool:
        """Take the lock, and say whether that worked. The arguments override the lock's own."""
        return await self._acquire(sleep, blocking, blocking_timeout, token)

    async def release(self) -> None:
        """Free the lock. Raises `LockNotOwnedError` if its timeout has passed."""
        await self._release()

    def extend(self, additional_time: float, replace_ttl: bool = False) -> Awaitable[Literal[True]]:
        """Add seconds to the time that the lock has left, or with `replace_ttl` set that time."""
        return self._prolong("extend", EXTEND, additional_time, int(bool(replace_ttl)))

    def reacquire(self) -> Awaitable[Literal[True]]:
        """Give the lock its whole timeout again."""
        return self._prolong("reacquire", RENEW, self.timeout)

    async def locked(self) -> bool:
        """Whether anyone holds the lock."""
        return await self.redis.get(self.name) is not None

    async def owned(self) -> bool:
        """Whether this object holds the lock."""
        return await self._owned()
