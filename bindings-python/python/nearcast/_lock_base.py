"""What the blocking and the asyncio `Script` and `Lock` share.

Each operation is a coroutine that awaits only `_reply` and `_pause`. In the blocking classes those never
suspend, so one step runs it to its end.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from hashlib import sha1
from types import SimpleNamespace
from typing import Any, ClassVar, Literal

from . import exceptions
from ._types import Encodable
from .exceptions import LockError, LockNotOwnedError

# redis-py's own `Lock` keeps the first client's scripts, and then runs them on any client, its own too.
_NO_SCRIPT = getattr(exceptions._redis_py, "NoScriptError", exceptions.NoScriptError)


class BaseScript:
    _reply: ClassVar[Callable[[Any], Awaitable[Any]]]

    def __init__(self, registered_client: Any, script: str | bytes) -> None:
        self.registered_client = registered_client
        self.script = script
        source = registered_client.get_encoder().encode(script) if isinstance(script, str) else script
        self.sha = sha1(source, usedforsecurity=False).hexdigest()

    async def _run(
        self, keys: Sequence[Encodable] | None, args: Iterable[Encodable] | None, client: Any
    ) -> Any:
        client = self.registered_client if client is None else client
        words, reply = (len(keys or ()), *(keys or ()), *(args or ())), type(self)._reply
        # A pipeline would learn too late that the script is missing.
        if hasattr(client, "command_stack"):
            return client.eval(self.script, *words)
        try:
            return await reply(client.evalsha(self.sha, *words))
        except _NO_SCRIPT:
            return await reply(client.eval(self.script, *words))


def new_token() -> bytes:
    return os.urandom(16).hex().encode()


def _if_owned(action: str) -> bytes:
    return f"if redis.call('get', KEYS[1]) ~= ARGV[1] then return 0 end {action}".encode()


RELEASE = _if_owned("return redis.call('del', KEYS[1])")
RENEW = _if_owned("return redis.call('pexpire', KEYS[1], ARGV[2])")
EXTEND = _if_owned(
    "local left = redis.call('pttl', KEYS[1]) "
    "return left < 0 and 0 or redis.call('pexpire', KEYS[1], ARGV[2] + (ARGV[3] == '1' and 0 or left))"
)


class BaseLock:
    _reply: ClassVar[Callable[[Any], Awaitable[Any]]]
    _pause: ClassVar[Callable[[float], Awaitable[Any]]]
    _scripts: ClassVar[dict[bytes, BaseScript]]

    def __init__(
        self,
        redis: Any,
        name: Encodable,
        timeout: float | None = None,
        sleep: float = 0.1,
        blocking: bool = True,
        blocking_timeout: float | None = None,
        thread_local: bool = True,
        raise_on_release_error: bool = True,
    ) -> None:
        """A lock that is the key `name`, which holds its owner's token.

        - `timeout`: the seconds after which it frees itself. Without one, a holder that dies keeps it.
        - `sleep`: the seconds between two tries.
        - `blocking`, `blocking_timeout`: whether `acquire` waits, and for how many seconds at most.
        - `thread_local`: whether only the thread that acquired it can release it.
        - `raise_on_release_error`: whether leaving `with` raises if the lock was lost, or only logs that.
        """
        self.redis = redis
        self.name = name
        self.timeout = timeout
        self.sleep = sleep
        self.blocking = blocking
        self.blocking_timeout = blocking_timeout
        self.thread_local = bool(thread_local)
        self.raise_on_release_error = raise_on_release_error
        self.local = threading.local() if thread_local else SimpleNamespace()
        self.local.token = None

    @property
    def _token(self) -> bytes | None:
        return getattr(self.local, "token", None)

    async def _acquire(
        self,
        sleep: float | None,
        blocking: bool | None,
        blocking_timeout: float | None,
        token: Encodable | None,
    ) -> bool:
        token = new_token() if token is None else self.redis.get_encoder().encode(token)
        sleep = self.sleep if sleep is None else sleep
        patience = self.blocking_timeout if blocking_timeout is None else blocking_timeout
        deadline = None if patience is None else time.monotonic() + patience
        lifetime = int(self.timeout * 1000) if self.timeout else None
        while not await type(self)._reply(self.redis.set(self.name, token, nx=True, px=lifetime)):
            waits = self.blocking if blocking is None else blocking
            if not waits or (deadline is not None and time.monotonic() + sleep > deadline):
                return False
            await type(self)._pause(sleep)
        self.local.token = token
        return True

    async def _owned(self) -> bool:
        holder = await type(self)._reply(self.redis.get(self.name))
        return holder is not None and self.redis.get_encoder().encode(holder) == self._token

    async def _release(self) -> None:
        if (token := self._token) is None:
            raise LockError("Cannot release a lock that's not owned or is already unlocked.", self.name)
        was_owned = await self._scripts[RELEASE]._run((self.name,), (token,), self.redis)
        # Another task or thread may have acquired this object meanwhile.
        if self._token == token:
            self.local.token = None
        if not was_owned:
            raise LockNotOwnedError("Cannot release a lock that's no longer owned", self.name)

    def _prolong(
        self, verb: str, script: bytes, seconds: float | None, *rest: int
    ) -> Coroutine[Any, Any, Literal[True]]:
        """It is no coroutine itself, so that a misuse raises at the call, as in redis-py."""
        if self._token is None:
            raise LockError(f"Cannot {verb} an unlocked lock", self.name)
        if self.timeout is None or seconds is None:
            raise LockError(f"Cannot {verb} a lock with no timeout", self.name)

        async def run(*args: Any) -> Literal[True]:
            if not await self._scripts[script]._run((self.name,), args, self.redis):
                raise LockNotOwnedError(f"Cannot {verb} a lock that's no longer owned", self.name)
            return True

        return run(self._token, int(seconds * 1000), *rest)

    def _entered(self, is_acquired: bool) -> None:
        if not is_acquired:
            raise LockError("Unable to acquire lock within the time specified", self.name)

    def _note_lost(self, error: LockError) -> None:
        if self.raise_on_release_error:
            raise error
        logging.getLogger("nearcast").warning(
            "the lock %r was no longer held at the end of its block", self.name
        )
