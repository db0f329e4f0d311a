"""Handles the options that only redis-py has. Core reads the address and all other settings."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable
from typing import Any

import nearcast

from ._native import Client, server_address, take_options, uses_tls


def read_flag(text: str) -> bool:
    return text.strip().lower() not in ("", "0", "f", "false", "n", "no", "off")


def _error_classes(text: str) -> list[type[Exception]]:
    named = (getattr(nearcast.exceptions, name.strip(" []"), None) for name in text.split(","))
    return [kind for kind in named if isinstance(kind, type) and issubclass(kind, Exception)]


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

# Each option that Python handles, with how to read it from a URL.
OWN_OPTIONS: dict[str, Callable[[str], Any]] = {
    **{name: read_flag if "ocsp" in name else str for name in (*_REFUSED, *_WITHOUT_EFFECT)},
    "decode_responses": read_flag,
    "encoding": str,
    "encoding_errors": str,
    "retry": str,
    "retry_on_error": _error_classes,
    "retry_on_timeout": read_flag,
    "ssl": read_flag,
    "ssl_min_version": int,
}

_CERTIFICATES = ("ssl_ca_certs", "ssl_ca_data", "ssl_certfile", "ssl_keyfile", "ssl_server_name")
_VERIFY_MODES = {None: "none", 0: "none", 1: "optional", 2: "required"}
_TLS_1_2 = 0x0303


def connect(client: Client, options: dict[str, Any]) -> None:
    """Join `client` to the bus that `options` name. It modifies `options`."""
    address = take_query(_take_address(options), options, OWN_OPTIONS)
    for name in _REFUSED:
        if options.get(name):
            raise nearcast.ConfigurationError(f"nearcast cannot honour {name}")
    settings = {name: value for name, value in options.items() if name not in OWN_OPTIONS}
    encoding = codecs.lookup(options.get("encoding", "utf-8")).name
    codec = {
        "decode_responses": bool(options.get("decode_responses")),
        "encoding": encoding,
        "encoding_errors": options.get("encoding_errors", "strict"),
        "is_utf8": encoding == "utf-8",
    }
    client._connect(address, {**settings, **_tls(address, options), "db": options.get("db") or 0}, codec)


def _take_address(options: dict[str, Any]) -> str:
    url, host, port, path = (options.pop(name, None) for name in ("url", "host", "port", "unix_socket_path"))
    if url is None and isinstance(host, str) and "://" in host:
        url = host
    if url is not None:
        if not isinstance(url, str):
            raise TypeError(f"the address must be a str, not {type(url).__name__}")
        return url
    return server_address(
        host, None if port is None else int(port), None if path is None else os.fsencode(path)
    )


def take_query(url: str, options: dict[str, Any], readers: dict[str, Callable[[str], Any]]) -> str:
    """Move the options that `readers` name from `url` to `options`, where they win."""
    rest, taken = take_options(url, list(readers))
    for name, text in taken:
        try:
            options[name] = readers[name](text)
        except ValueError:
            raise nearcast.ConfigurationError(f"Invalid value for {name!r} in connection URL.") from None
    if any(name.startswith("ssl_") for name, _ in taken) and not uses_tls(rest):
        options["ssl"] = True
    return rest


def _tls(address: str, options: dict[str, Any]) -> dict[str, Any]:
    """In redis-py, unlike in an address, no keyword but `ssl` turns TLS on."""
    certificates = {name: options.get(name) or None for name in _CERTIFICATES}
    if not (options.get("ssl") or uses_tls(address)):
        if given := [name for name, value in certificates.items() if value]:
            raise nearcast.ConfigurationError(f"{given[0]} needs ssl=True or a rediss:// address")
        return {name: None for name in options if name.startswith("ssl_") and name not in OWN_OPTIONS}
    if (options.get("ssl_min_version") or 0) > _TLS_1_2:
        raise nearcast.ConfigurationError("nearcast cannot honour an ssl_min_version above TLS 1.2")
    if certificates["ssl_ca_certs"] and certificates["ssl_ca_data"]:
        raise nearcast.ConfigurationError("give ssl_ca_certs or ssl_ca_data, not both")
    mode = options.get("ssl_cert_reqs", "required")
    checks_host = bool(options.get("ssl_check_hostname", True))
    return {**certificates, "ssl_cert_reqs": _VERIFY_MODES.get(mode, mode), "ssl_check_hostname": checks_host}
