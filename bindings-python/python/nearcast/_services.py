"""Services and `watch_channels`, blocking the thread or the greenlet."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import nearcast

from . import _native
from ._blocking import finish
from ._types import Encodable

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")
DEFAULT_TIMEOUT = 30.0


def log_problem(text: str) -> None:
    import logging

    logging.getLogger("nearcast").warning("%s", text)


class BaseRequest:
    __slots__ = ("_replier", "data")

    def __init__(self, parts: tuple[Any, _native.Replier]) -> None:
        self.data, self._replier = parts


class Request(BaseRequest):
    """One request. Any thread may answer it, once. If it is collected unanswered, it fails."""

    __slots__ = ()

    def reply(self, data: Encodable) -> None:
        """Give the caller `data`. For a request that was dispatched, this does nothing."""
        if (task := self._replier.answer(data, False)) is not None:
            finish(task)

    def fail(self, why: object) -> None:
        """Have the caller raise `ResponderError` with the text of `why`."""
        if (task := self._replier.answer(text_of(why), True)) is not None:
            finish(task)


def text_of(why: object) -> bytes:
    if isinstance(why, BaseException):
        why = str(why) or type(why).__name__
    return why if isinstance(why, bytes) else str(why).encode(errors="backslashreplace")


class Receiver(Generic[_T]):
    """A responder's requests or a watcher's changes. Threads may share it, and each item goes to one."""

    def __init__(self, native: _native.Receiver, make: Callable[[Any], _T]) -> None:
        self._native = native
        self._make = make
        finish(native.begin())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _T:
        while True:
            if (item := self._native.take()) is None:
                try:
                    if not finish(self._native.wait()):
                        raise StopIteration
                except nearcast.ConnectionError:
                    # Its client has closed, and callers must not go on choosing it.
                    self.close()
                    raise
            elif isinstance(item, str):
                log_problem(item)
            else:
                return self._make(item)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the loop, from any thread. Requests that it has not given out go to the other responders."""
        finish(self._native.close())


class Services:
    __slots__ = ()
    _client: _native.Client

    def request(self, name: Encodable, data: Encodable, timeout: float | None = DEFAULT_TIMEOUT) -> Any:
        """Send `data` to one of the responders of the service `name`, and return its reply.

        Raises `NoResponderError` if there is none, `ResponderError` if it fails the request, drops it,
        loses it or dies, and `TimeoutError` after `timeout` seconds.
        """
        return finish(_native.request(self._client, name, data, timeout))

    def dispatch(self, name: Encodable, data: Encodable) -> None:
        """Send `data` to one responder, and wait for no reply. Raises `NoResponderError` if there is none."""
        finish(_native.dispatch(self._client, name, data))

    def requests(self, name: Encodable, *, copy: bool = True) -> Receiver[Request]:
        """Become a responder of the service `name`, and iterate over the requests that come to this one.

        With `copy=False`, a request's `data` is a read-only `memoryview`, valid for as long as it is kept.
        """
        return Receiver(_native.Receiver.of_requests(self._client, name, copy), Request)

    def wait_for_responders(self, name: Encodable, count: int = 1, timeout: float | None = None) -> int:
        """Wait until the service `name` has `count` responders, and return how many it has.

        Raises `TimeoutError` after `timeout` seconds.
        """
        return int(finish(_native.wait_for_responders(self._client, name, count, timeout)))

    def watch_channels(self, pattern: Encodable = "*") -> Receiver[tuple[Any, int]]:
        """Iterate over `(channel, count)`: each matching channel that has subscribers, then each change."""
        return Receiver(_native.Receiver.of_channels(self._client, pattern), tuple)
