"""Turns redis-py's constructor and URL options into an address and the settings that core takes."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable
from typing import Any

import nearcast

from ._native import Client, server_address, uses_tls


def _flag(text: str) -> bool:
    return text.strip().lower() not in ("", "0", "f", "false", "n", "no", "off")


def _error_classes(text: str) -> list[type[Exception]]:
    named = (getattr(nearcast.exceptions, name.strip(" []"), None) for name in text.split(","))
    return [kind for kind in named if isinstance(kind, type) and issubclass(kind, Exception)]


# Each option that is honoured, with how to read it from a URL.
_HONOURED: dict[str, Callable[[str], Any]] = {
    "client_name": str,
    "db": int,
    "decode_responses": _flag,
    "durable": _flag,
    "encoding": str,
    "encoding_errors": str,
    "health_check_interval": float,
    "mailbox_limit": int,
    "memory_limit": int,
    "pacing": _flag,
    "password": str,
    "retry": str,
    "retry_on_error": _error_classes,
    "retry_on_timeout": _flag,
    "socket_connect_timeout": float,
    "socket_timeout": float,
    "ssl": _flag,
    "ssl_ca_certs": str,
    "ssl_ca_data": str,
    "ssl_cert_reqs": str,
    "ssl_certfile": str,
    "ssl_check_hostname": _flag,
    "ssl_keyfile": str,
    "ssl_min_version": int,
    "username": str,
}

# These bear on security, so they are refused unless they are off.
_REFUSED = (
    "connection_class",
    "credential_provider",
    "redis_connect_func",
    "ssl_ca_path",
    "ssl_ciphers",
    "ssl_exclude_verify_flags",
    "ssl_include_verify_flags",
    "ssl_ocsp_context",
    "ssl_ocsp_expected_cert",
    "ssl_password",
    "ssl_validate_ocsp",
    "ssl_validate_ocsp_stapled",
)

# These tune parts of redis-py that have no counterpart here.
_WITHOUT_EFFECT = (
    "auto_close_connection_pool",
    "cache",
    "cache_config",
    "driver_info",
    "event_dispatcher",
    "legacy_responses",
    "lib_name",
    "lib_version",
    "maint_notifications_config",
    "max_connections",
    "metadata_resolver",
    "oss_cluster_maint_notifications_handler",
    "protocol",
    "single_connection_client",
    "socket_keepalive",
    "socket_keepalive_options",
    "socket_read_size",
    "timeout",
)

_KNOWN = {*_HONOURED, *_REFUSED, *_WITHOUT_EFFECT}
_CERTIFICATES = ("ssl_ca_certs", "ssl_ca_data", "ssl_certfile", "ssl_keyfile")
_TLS_1_2 = 0x0303


def connect(client: Client, options: dict[str, Any]) -> None:
    """Join `client` to the bus that `options` name. It modifies `options`."""
    address = _take_address(options)
    if unknown := options.keys() - _KNOWN:
        raise TypeError(f"Redis() got an unexpected keyword argument {min(unknown)!r}")
    for name in _REFUSED:
        if options.get(name):
            raise nearcast.ConfigurationError(f"nearcast cannot honour {name}")
    encoding = codecs.lookup(options.get("encoding", "utf-8")).name
    client._connect(
        address,
        {
            **options,
            **_tls(address, options),
            "db": int(options.get("db") or 0),
            "username": _credential(options.get("username")),
            "password": _credential(options.get("password")),
            "health_check_interval": options.get("health_check_interval") or None,
            "decode_responses": bool(options.get("decode_responses")),
            "encoding": encoding,
            "encoding_errors": options.get("encoding_errors", "strict"),
            "is_utf8": encoding == "utf-8",
        },
    )


def _credential(value: str | bytes | None) -> str | None:
    return (value.decode() if isinstance(value, bytes) else value) or None


def _take_address(options: dict[str, Any]) -> str:
    url, host, port, path = (options.pop(name, None) for name in ("url", "host", "port", "unix_socket_path"))
    if url is None and isinstance(host, str) and "://" in host:
        url = host
    if url is not None:
        if not isinstance(url, str):
            raise TypeError(f"the address must be a str, not {type(url).__name__}")
        return take_query(url, options) if "?" in url else url
    return server_address(
        host, None if port is None else int(port), None if path is None else os.fsencode(path)
    )


def take_query(url: str, options: dict[str, Any]) -> str:
    """Move redis-py's options from `url` to `options`, where they win. Core validates the rest."""
    from urllib.parse import unquote_plus

    address, _, query = url.strip().partition("?")
    rest = []
    for pair in query.split("&"):
        name, _, text = map(unquote_plus, pair.partition("="))
        if name in ("db", "durable") or name not in _KNOWN or "#" in pair:
            rest.append(pair)
            continue
        try:
            options[name] = _HONOURED.get(name, _flag if "ocsp" in name else str)(text)
        except ValueError:
            raise nearcast.ConfigurationError(f"Invalid value for {name!r} in connection URL.") from None
    remainder = f"{address}?{'&'.join(rest)}" if rest else address
    if uses_tls(url) and not uses_tls(remainder):
        options["ssl"] = True
    return remainder


def _tls(address: str, options: dict[str, Any]) -> dict[str, Any]:
    certificates = {name: options.get(name) or None for name in _CERTIFICATES}
    if not (options.get("ssl") or uses_tls(address)):
        if given := [name for name, value in certificates.items() if value]:
            raise nearcast.ConfigurationError(f"{given[0]} needs ssl=True or a rediss:// address")
        return {"ssl": False}
    insecure = not _verifies(options.get("ssl_cert_reqs", "required"))
    if not insecure and not options.get("ssl_check_hostname", True):
        raise nearcast.ConfigurationError("nearcast cannot verify a certificate with ssl_check_hostname off")
    if (options.get("ssl_min_version") or 0) > _TLS_1_2:
        raise nearcast.ConfigurationError("nearcast cannot honour an ssl_min_version above TLS 1.2")
    if certificates["ssl_ca_certs"] and certificates["ssl_ca_data"]:
        raise nearcast.ConfigurationError("give ssl_ca_certs or ssl_ca_data, not both")
    return {"ssl": True, "insecure": insecure, **certificates}


def _verifies(requirement: Any) -> bool:
    """Read `ssl_cert_reqs`: a word, an `ssl.VerifyMode` or `None`. To a client, optional is required."""
    if isinstance(requirement, str):
        requirement = requirement.strip().lower().removeprefix("cert_")
    if requirement not in (None, "none", "optional", "required", 0, 1, 2):
        raise nearcast.ConfigurationError("ssl_cert_reqs must be 'required', 'optional' or 'none'")
    return requirement not in (None, "none", 0)
