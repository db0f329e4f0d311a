"""Converts a command's reply as redis-py does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._types import Encodable


def checked(reply: Any) -> Any:
    """Raise `reply` if it is a failure."""
    if isinstance(reply, BaseException):
        try:
            raise reply
        finally:
            del reply  # Or the traceback would keep the caller's objects alive in a cycle.
    return reply


def converter(name: Encodable, options: dict[str, Any]) -> Callable[[Any], Any] | None:
    """The option `convert` takes the place of the command's own, and `get` leaves the reply as it is."""
    if options and (options.get("get") or "convert" in options):
        return options.get("convert")
    return _CONVERTERS.get(name.upper()) if isinstance(name, str) else None


def _text(value: bytes | str) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _pairs(items: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(items[::2], items[1::2], strict=True))


def _record(items: list[Any]) -> dict[str, Any]:
    return {_text(name): value for name, value in _pairs(items)}


def _entry(entry: list[Any] | None) -> Any:
    if entry is None:
        return None, None
    words = iter(entry[1] or ())
    return entry[0], dict(zip(words, words, strict=True)), *entry[2:]


def _entries(entries: list[Any] | None) -> list[tuple[Any, Any]] | None:
    return None if entries is None else [*map(_entry, entries)]


def _read(streams: list[Any] | None) -> list[Any]:
    return [[name, _entries(entries)] for name, entries in streams or ()]


def read_converter(settings: dict[str, Any]) -> Callable[[Any], Any] | None:
    """Two of redis-py's options make `xread` and `xreadgroup` return a dict, each of its own shape."""
    if str(settings.get("legacy_responses")).strip().lower() in ("0", "f", "false", "n", "no", "off"):
        return lambda streams: dict(_read(streams))
    if str(settings.get("protocol")).strip() == "3":
        return lambda streams: {name: [entries] for name, entries in _read(streams)}
    return None


def _pending(reply: list[Any]) -> Any:
    if not reply or isinstance(reply[0], list):
        names = ("message_id", "consumer", "time_since_delivered", "times_delivered")
        return [dict(zip(names, entry, strict=False)) for entry in reply]
    consumers = [{"name": name, "pending": int(count)} for name, count in reply[3] or ()]
    return {"pending": reply[0], "min": reply[1], "max": reply[2], "consumers": consumers}


def _stream(reply: list[Any]) -> dict[str, Any]:
    stream = _record(reply)
    if "entries" not in stream:
        return stream | {end: _entry(stream[end]) for end in ("first-entry", "last-entry") if stream[end]}
    groups = [group | {"consumers": _records(group["consumers"])} for group in _records(stream["groups"])]
    return stream | {"entries": dict(map(_entry, stream["entries"])), "groups": groups}


def _records(reply: list[Any]) -> list[dict[str, Any]]:
    return [*map(_record, reply)]


_OK = ("OK", b"OK")


def _is_ok(reply: Any) -> bool:
    return _OK[type(reply) is bytes] == reply  # type: ignore[no-any-return]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("EXPIRE", "PERSIST", "PEXPIRE", "PSETEX", "SETEX", "SETNX", "XGROUP DESTROY"), bool),
    **dict.fromkeys(("CONFIG SET", "FLUSHALL", "FLUSHDB", "MSET", "XGROUP CREATE", "XGROUP SETID"), _is_ok),
    **dict.fromkeys(("COPY", "EXPIREAT", "MSETNX", "PEXPIREAT", "RENAMENX"), bool),
    **dict.fromkeys(("RENAME", "SCRIPT FLUSH", "SCRIPT KILL"), _is_ok),
    **dict.fromkeys(("XCLAIM", "XRANGE", "XREVRANGE"), _entries),
    "CONFIG GET": lambda reply: {_text(name): _text(value) for name, value in _pairs(reply)},
    "INCRBYFLOAT": float,
    "PING": lambda reply: _text(reply) == "PONG",
    "PUBSUB NUMSUB": _pairs,
    "PUBSUB SHARDNUMSUB": _pairs,
    "SCAN": lambda reply: (int(reply[0]), reply[1]),
    "SCRIPT EXISTS": lambda reply: [*map(bool, reply)],
    "SCRIPT LOAD": _text,
    "SET": lambda reply: reply and _OK[type(reply) is bytes] == reply,
    "TIME": lambda reply: (int(reply[0]), int(reply[1])),
    "XAUTOCLAIM": lambda reply: [reply[0], _entries(reply[1]), *reply[2:]],
    "XINFO CONSUMERS": _records,
    "XINFO GROUPS": _records,
    "XINFO STREAM": _stream,
    "XPENDING": _pending,
    "XREAD": _read,
    "XREADGROUP": _read,
}
