"""Ways to say where a client connects, under the names of `redis.connection`.

Nothing is pooled, because all clients of one address share a connection.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import nearcast

from ._settings import OWN_OPTIONS, read_flag, take_query

if TYPE_CHECKING:
    from typing_extensions import Self

# `parse_url` gives these with their types, as keywords need them.
_URL_OPTIONS = {
    **OWN_OPTIONS,
    **dict.fromkeys(("health_check_interval", "socket_connect_timeout", "socket_timeout"), float),
    **dict.fromkeys(("durable", "pacing", "ssl_check_hostname"), read_flag),
    **dict.fromkeys(("ssl_ca_certs", "ssl_ca_data", "ssl_certfile", "ssl_keyfile"), str),
    **dict.fromkeys(("ssl_cert_reqs", "ssl_server_name"), str),
    "keep_latest": int,
}


class Connection:
    """As a `connection_class`, it leaves the choice of transport to the address."""


class SSLConnection(Connection):
    """As a `connection_class`, it turns TLS on."""


class UnixDomainSocketConnection:
    """As a `connection_class`, it connects to the socket at `path`."""


class ConnectionPool:
    """Options for `Redis(connection_pool=...)`."""

    def __init__(
        self, connection_class: type = Connection, max_connections: int | None = None, **options: Any
    ) -> None:
        self.connection_class = connection_class
        self.max_connections = max_connections or 100
        self.connection_kwargs = options

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Hold `url` and `options`, as `Redis.from_url` takes them."""
        # The parts are for programs that read `connection_kwargs`. A client uses and validates `url`.
        with suppress(ValueError, AttributeError):
            parts = parse_url(url)
            options.update({name: parts[name] for name in ("host", "port", "db", "path") if name in parts})
        return cls(url=url, **options)

    def disconnect(self, inuse_connections: bool = True) -> Any:
        """Do nothing: the pool holds no connections."""

    close = disconnect


class BlockingConnectionPool(ConnectionPool):
    """A `ConnectionPool`. No call has to wait for a free connection."""

    def __init__(
        self,
        max_connections: int = 50,
        timeout: float | None = 20,
        connection_class: type = Connection,
        queue_class: type | None = None,
        **options: Any,
    ) -> None:
        super().__init__(connection_class, max_connections, **options)
        self.timeout = timeout


def parse_url(url: str) -> dict[str, Any]:
    """Turn `url` into the options of a `ConnectionPool`."""
    from urllib.parse import parse_qsl, unquote, urlsplit

    options: dict[str, Any] = {}
    parts = urlsplit(address := take_query(url, options, _URL_OPTIONS))
    has_one_host = not parts.scheme.endswith("+sentinel") and "," not in parts.netloc.rpartition("@")[2]
    if parts.scheme in ("memory", "local") or not has_one_host:
        return {**options, "url": address}
    found: dict[str, Any] = {"username": parts.username, "password": parts.password}
    if parts.scheme == "unix":
        found.update(path=parts.path, connection_class=UnixDomainSocketConnection)
    elif parts.scheme in ("redis", "valkey", "rediss", "valkeys"):
        found.update(host=parts.hostname, port=parts.port, db=parts.path.strip("/"))
        found.update(connection_class=SSLConnection if parts.scheme in ("rediss", "valkeys") else None)
    else:
        raise nearcast.ConfigurationError(f"unknown scheme {parts.scheme!r}")
    options.update(
        {name: unquote(part) if isinstance(part, str) else part for name, part in found.items() if part}
    )
    options.update(parse_qsl(parts.query))
    return {**options, "db": int(options["db"])} if "db" in options else options


def _without_pool(options: dict[str, Any]) -> dict[str, Any]:
    """A copy of `options`, with a pool or one of these connection classes replaced by plain options."""
    options = dict(options)
    if (pool := options.pop("connection_pool", None)) is not None:
        if not isinstance(pool, ConnectionPool):
            raise nearcast.ConfigurationError("connection_pool must be a nearcast.ConnectionPool")
        options.update({"connection_class": pool.connection_class, **pool.connection_kwargs})
    kind = options.get("connection_class")
    if kind in (Connection, SSLConnection, UnixDomainSocketConnection):
        del options["connection_class"]
    if kind is SSLConnection:
        options["ssl"] = True
    if "path" in options and (kind is UnixDomainSocketConnection or "url" in options):
        options["unix_socket_path"] = options.pop("path")
    return options
