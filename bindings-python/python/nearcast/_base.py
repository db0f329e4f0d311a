"""What the blocking and the asyncio `Redis` share: how they are made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from . import _replies, _settings
from ._native import Client
from ._patching import ClientType
from .connection import ConnectionPool, _without_pool

if TYPE_CHECKING:
    from typing_extensions import Self

    from .retry import AbstractRetry


class BaseRedis(metaclass=ClientType):
    _client: Client
    _options: dict[str, Any]
    _read_options: Mapping[str, Any]
    _pool_class: ClassVar[type[ConnectionPool]]
    # Imported only when a retry is configured, because it imports redis-py.
    _retry_module: ClassVar[str]
    _retry: AbstractRetry | None = None
    # If a user replaces `execute_command`, `_publish_by_command` makes publishes go through it.
    _original_execute_command: ClassVar[Any]
    _publish_by_command: Callable[[], None]

    connection = None
    """Always `None`: a client has no connection of its own."""

    def __init__(
        self,
        host: str | None = None,
        port: int | str | None = None,
        db: int | str = 0,
        password: str | bytes | None = None,
        *,
        decode_responses: bool = False,
        mailbox_limit: int | str | None = None,
        memory_limit: int | str | None = None,
        pacing: bool = True,
        **options: Any,
    ) -> None:
        """Join the bus at `$NEARCAST_URL`, else `local://`: this user's processes on this host.

        `host`, `port` or `unix_socket_path` names a Redis or Valkey server instead. redis-py's other
        options are accepted; one that bears on security is honoured or refused. Beyond them:

        - `mailbox_limit`: the unread bytes that a `PubSub` holds before it loses messages (128 MiB).
        - `memory_limit`: the same for all of this process's subscribers on the bus (1 GiB).
        - `keep_latest`: the default for `pubsub()`.
        - `pacing`: whether publishers slow down for a reader that has fallen behind (`True`).
        - `durable`: whether writes to keys are on disk before they return. It needs `local:///a/folder`.
        """
        options.update(host=host, port=port, db=db, password=password, decode_responses=decode_responses)
        options.update(mailbox_limit=mailbox_limit, memory_limit=memory_limit, pacing=pacing)
        # Python calls `__init__` again each time a singleton subclass is constructed.
        if getattr(self, "_options", None) == options:
            return
        settings = _without_pool(options)
        _settings.connect(self._client, settings)
        self._options = options
        if (convert := _replies.read_converter(settings)) is not None:
            self._read_options = {"convert": convert}
        if settings.get("retry") or settings.get("retry_on_error") or settings.get("retry_on_timeout"):
            self._use_retry({**options, **settings})
        if type(self).execute_command is not type(self)._original_execute_command:
            self._publish_by_command()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "execute_command":
            self._publish_by_command()

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Make a client for `url`, such as `memory://`, `local://name` or `redis://host:6379`.

        An option in the URL's query wins over the same one given here.
        """
        if url is None:
            raise TypeError("the address must be a str, not None")
        return cls(url=url, **options)

    @classmethod
    def from_pool(cls, connection_pool: ConnectionPool) -> Self:
        """Make a client with the options that `connection_pool` holds."""
        return cls(connection_pool=connection_pool)

    @cached_property
    def connection_pool(self) -> ConnectionPool:
        """The pool that was given, or one that holds this client's options."""
        options = {name: value for name, value in self._options.items() if value is not None}
        make = self._pool_class.from_url if "url" in options else self._pool_class
        return options.get("connection_pool") or make(**options)

    def client(self) -> Self:
        """Make another client with the same options."""
        return self.from_pool(self.connection_pool)

    def get_connection_kwargs(self) -> dict[str, Any]:
        """The options that `connection_pool` holds."""
        return self.connection_pool.connection_kwargs

    def get_retry(self) -> AbstractRetry | None:
        """The policy for commands that fail, if there is one."""
        return self._retry

    def set_retry(self, retry: AbstractRetry | None) -> None:
        """Replace the policy for commands that fail."""
        self.get_connection_kwargs()["retry"] = retry
        self._use_retry({"retry": retry})

    def _use_retry(self, options: dict[str, Any]) -> None:
        self._retry = import_module(self._retry_module).Retry._from_options(options)
        if self._retry is not None and self._client._has_link():
            self._publish_by_command()

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.{type(self).__name__} {self._client.address}>"
