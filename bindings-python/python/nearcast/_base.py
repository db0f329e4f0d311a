"""What the blocking and the asyncio `Redis` share: how they are made."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _settings
from ._native import Client

if TYPE_CHECKING:
    from typing_extensions import Self


class BaseRedis:
    _client: Client

    def __init__(
        self,
        host: str | None = None,
        port: int | str | None = None,
        db: int | str = 0,
        password: str | bytes | None = None,
        *,
        decode_responses: bool = False,
        mailbox_limit: int | None = None,
        memory_limit: int | None = None,
        pacing: bool = True,
        **options: Any,
    ) -> None:
        """Join the bus at `$NEARCAST_URL`, else `local://`: this user's processes on this host.

        `host`, `port` or `unix_socket_path` names a Redis or Valkey server instead. redis-py's other
        options are accepted; one that bears on security is honoured or refused. Beyond them:

        - `mailbox_limit`: the unread bytes that a `PubSub` holds before it loses messages (32 MiB).
        - `memory_limit`: the same for all of this process's subscribers on the bus (1 GiB).
        - `pacing`: whether publishers slow down for a reader that has fallen behind (`True`).
        """
        options.update(host=host, port=port, db=db, password=password, decode_responses=decode_responses)
        options.update(mailbox_limit=mailbox_limit, memory_limit=memory_limit, pacing=pacing)
        _settings.connect(self._client, options)

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Make a client for `url`, such as `memory://`, `local://name` or `redis://host:6379`.

        An option in the URL's query wins over the same one given here.
        """
        if url is None:
            raise TypeError("the address must be a str, not None")
        return cls(url=url, **options)

    @classmethod
    def from_pool(cls, connection_pool: _settings.ConnectionPool) -> Self:
        """Make a client with the options that `connection_pool` holds."""
        return cls(connection_pool=connection_pool)

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.{type(self).__name__} {self._client.address}>"
