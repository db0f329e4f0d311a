"""The commands of Lua scripts, under redis-py's names."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import nearcast

from ._command_base import Bool, CommandBase, Int, Other
from ._types import Encodable

if TYPE_CHECKING:
    from collections.abc import Callable

_Script = TypeVar("_Script")
_Lock = TypeVar("_Lock")


class ScriptCommands(CommandBase[Int, Bool, Other]):
    def eval(self, script: Encodable, numkeys: int, *keys_and_args: Encodable) -> Other:
        """Run a Lua script as one transaction. The first `numkeys` arguments are `KEYS`, the rest `ARGV`."""
        return self.execute_command("EVAL", script, numkeys, *keys_and_args)

    def evalsha(self, sha: Encodable, numkeys: int, *keys_and_args: Encodable) -> Other:
        """Like `eval`, by the script's SHA-1. Raises `NoScriptError` if the bus does not have it."""
        return self.execute_command("EVALSHA", sha, numkeys, *keys_and_args)

    def eval_ro(self, script: Encodable, numkeys: int, *keys_and_args: Encodable) -> Other:
        """Like `eval`, for a script that may not write or publish."""
        return self.execute_command("EVAL_RO", script, numkeys, *keys_and_args)

    def evalsha_ro(self, sha: Encodable, numkeys: int, *keys_and_args: Encodable) -> Other:
        """Like `evalsha`, for a script that may not write or publish."""
        return self.execute_command("EVALSHA_RO", sha, numkeys, *keys_and_args)

    def script_load(self, script: Encodable) -> Other:
        """Keep a script for `evalsha`, and return its SHA-1."""
        return self.execute_command("SCRIPT LOAD", script)

    def script_exists(self, *args: Encodable) -> Other:
        """List whether the bus has the script with each SHA-1."""
        return self.execute_command("SCRIPT EXISTS", *args)

    def script_flush(self, sync_type: Literal["SYNC", "ASYNC"] | None = None) -> Bool:
        """Have the bus forget all scripts."""
        if sync_type not in ("SYNC", "ASYNC", None):
            raise nearcast.DataError("SCRIPT FLUSH takes SYNC, ASYNC or None")
        return self.execute_command("SCRIPT FLUSH", *filter(None, [sync_type]))

    def script_kill(self) -> Bool:
        """Stop the script that a server is running. Without a server, a long script stops by itself."""
        return self.execute_command("SCRIPT KILL")


class Encoder(NamedTuple):
    """Gives the bytes that a client sends for a value."""

    encoding: str
    encoding_errors: str

    def encode(self, value: Any) -> bytes:
        is_text = isinstance(value, str | int | float)
        return str(value).encode(self.encoding, self.encoding_errors) if is_text else bytes(value)


class ScriptsAndLocks(Generic[_Script, _Lock]):
    """For clients and pipelines. Scripts and locks are slow to import, so their first use does that."""

    _lock_module: ClassVar[str]

    def get_encoder(self: Any) -> Encoder:
        """What turns this client's text into bytes."""
        options = self.connection_pool.connection_kwargs
        return Encoder(options.get("encoding") or "utf-8", options.get("encoding_errors") or "strict")

    def register_script(self, script: str | bytes) -> _Script:
        """Make a function of a Lua script. It sends only the SHA-1, and loads the script when it has to."""
        made: _Script = import_module(self._lock_module).Script(self, script)
        return made

    def lock(
        self,
        name: Encodable,
        timeout: float | None = None,
        sleep: float = 0.1,
        blocking: bool = True,
        blocking_timeout: float | None = None,
        lock_class: Callable[..., Any] | None = None,
        thread_local: bool = True,
        raise_on_release_error: bool = True,
    ) -> _Lock:
        """Make a lock that every process on the bus shares by its name. `Lock` describes the options."""
        made: _Lock = (lock_class or import_module(self._lock_module).Lock)(
            self,
            name,
            timeout=timeout,
            sleep=sleep,
            blocking=blocking,
            blocking_timeout=blocking_timeout,
            thread_local=thread_local,
            raise_on_release_error=raise_on_release_error,
        )
        return made
