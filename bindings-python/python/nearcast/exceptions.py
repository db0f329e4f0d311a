"""What nearcast raises. Where redis-py is installed, each class is also a subclass of its namesake there."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TypeVar, cast

_Class = TypeVar("_Class", bound=type[Exception])

try:
    _redis_py: ModuleType | None = import_module("redis.exceptions")
except ImportError:
    _redis_py = None


def _mirrored(ours: _Class) -> _Class:
    theirs = getattr(_redis_py, ours.__name__, None)
    if theirs is None:
        return ours
    bases = (*(base for base in ours.__bases__ if not issubclass(theirs, base)), theirs)
    body = {name: value for name, value in vars(ours).items() if name != "__weakref__"}
    return cast(_Class, type(ours.__name__, bases, body))


@_mirrored
class RedisError(Exception):
    """The base of every error here."""

    status_code: str | None = None
    """The first word of the server's error reply, if there was one."""

    def __repr__(self) -> str:
        return Exception.__repr__(self)


@_mirrored
class ConnectionError(RedisError):
    """The server cannot be reached, or the bus's folder cannot be used."""


@_mirrored
class AuthenticationError(ConnectionError):
    """The server refused the username or password."""


@_mirrored
class BusyLoadingError(ConnectionError):
    """The server is still loading its data."""


@_mirrored
class TimeoutError(RedisError):
    """The time allowed ran out."""


@_mirrored
class DataError(RedisError):
    """A value has the wrong type or is too large."""


class ConfigurationError(DataError, ValueError):
    """An address or option is invalid, or cannot be honoured."""


class _BadValueError(ConfigurationError, TypeError):
    """An option's value has the wrong type or is out of range."""


class NoResponderError(RedisError):
    """A service has no responder, so the request was not handled."""


class ResponderError(RedisError):
    """A responder failed the request, dropped it, lost it or died."""


@_mirrored
class PubSubError(RedisError):
    """A subscription needs a handler and has none."""


@_mirrored
class ResponseError(RedisError):
    """A command was refused."""


@_mirrored
class ExecAbortError(ResponseError):
    """The server discarded a transaction."""


@_mirrored
class NoPermissionError(ResponseError):
    """The user's ACL does not allow the command, key or channel."""


@_mirrored
class NoScriptError(ResponseError):
    """The bus has no script with that SHA-1."""


@_mirrored
class OutOfMemoryError(ResponseError):
    """A write would pass the memory cap."""


@_mirrored
class ReadOnlyError(ResponseError):
    """A write went to a replica."""


@_mirrored
class LockError(RedisError, ValueError):
    """A lock could not be acquired, or was used without being held."""

    def __init__(self, message: str | None = None, lock_name: object = None) -> None:
        Exception.__init__(self, message)
        self.message = message
        self.lock_name = lock_name


@_mirrored
class LockNotOwnedError(LockError):
    """A lock's timeout passed while it was held."""


_BY_CODE: dict[str, type[RedisError]] = {
    "ERR": ResponseError,
    "EXECABORT": ExecAbortError,
    "LOADING": BusyLoadingError,
    "NOAUTH": AuthenticationError,
    "NOPERM": NoPermissionError,
    "NOSCRIPT": NoScriptError,
    "OOM": OutOfMemoryError,
    "READONLY": ReadOnlyError,
    "WRONGPASS": AuthenticationError,
}


def _from_reply(reply: str) -> RedisError:
    """The exception for an error reply. As in redis-py, a code that has a class is left out of the text."""
    code, _, text = reply.partition(" ")
    error = _BY_CODE[code](text) if code in _BY_CODE else ResponseError(reply)
    error.status_code = code
    return error
