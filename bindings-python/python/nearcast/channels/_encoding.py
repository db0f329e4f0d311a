"""Turns a Channels message into text and back. It is JSON, so reading one runs no code."""

from __future__ import annotations

import json
import secrets
from base64 import b64decode, b64encode
from typing import Any

# Bytes become an object with this one key. No message has it by chance, or by a user's design.
_MARK = secrets.token_hex(8)


def _mark_bytes(value: Any) -> dict[str, str]:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"a channel's message cannot hold a value of type {type(value).__name__}")
    return {_MARK: b64encode(value).decode()}


_encode = json.JSONEncoder(default=_mark_bytes, separators=(",", ":"), check_circular=False).encode
_decode = json.JSONDecoder().raw_decode


def encode(message: dict[str, Any]) -> str:
    if not isinstance(message, dict):
        raise TypeError(f"a channel's message must be a dict, not {type(message).__name__}")
    text = _encode(message)
    return _MARK + text if _MARK in text else text


def decode(text: str) -> Any:
    if text[0] == "{":
        return _decode(text)[0]
    mark = text[: len(_MARK)]
    return json.loads(
        text[len(mark) :], object_hook=lambda found: b64decode(found[mark]) if mark in found else found
    )
