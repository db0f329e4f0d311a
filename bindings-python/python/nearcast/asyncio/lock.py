"""The asyncio `Lock`, which mirrors `redis.asyncio.lock`, and the `Script` that it builds on."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from .._lock_base import EXTEND, RELEASE, RENEW, BaseLock, BaseScript, new_token
from .._types import Encodable
from ..exceptions import LockError

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Lock", "Script"]

# How long a cancelled task waits for its lock to be freed. The freeing goes on after that.
_FREEING_SECONDS = 1
# The loop keeps only weak references to tasks.
_freeing: set[asyncio.Task[None]] = set()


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
        # A token that the caller chose may be the holder's too, so only one that is made here is freed.
        own = new_token()
        try:
            return await self._acquire(sleep, blocking, blocking_timeout, own if token is None else token)
        except asyncio.CancelledError:
            await self._abandon(own)
            raise

    async def release(self) -> None:
        """Free the lock. Raises `LockNotOwnedError` if its timeout has passed."""
        token = self._token
        try:
            await self._release()
        except asyncio.CancelledError:
            await self._abandon(token)
            raise

    async def _abandon(self, token: bytes | None) -> None:
        """A cancelled command may or may not have run, so the lock is freed if it has this token."""

        async def free() -> None:
            with suppress(Exception):
                await self._scripts[RELEASE]._run((self.name,), (token or b"",), self.redis)

        _freeing.add(task := asyncio.create_task(free()))
        task.add_done_callback(_freeing.discard)
        await asyncio.wait([task], timeout=_FREEING_SECONDS)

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
