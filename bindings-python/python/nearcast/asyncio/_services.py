"""Services and `watch_channels` on an asyncio loop."""

from __future__ import annotations

from asyncio import sleep
from collections.abc import Callable, Coroutine, Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import nearcast

from .. import _native
from .._services import DEFAULT_TIMEOUT, BaseRequest, log_problem, text_of
from .._types import Encodable
from ._loop import finish

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")


class _Answer(Coroutine[Any, Any, None]):
    """An answer that has been started. Unlike an `async def`'s, it gives no warning if no one awaits it."""

    __slots__ = ("_steps",)

    def __init__(self, task: _native.Task | None) -> None:
        self._steps = _steps_of(task)

    def __await__(self) -> Generator[Any, Any, None]:
        return self._steps

    def send(self, value: Any) -> Any:
        return self._steps.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._steps.throw(*exception)

    def close(self) -> None:
        self._steps.close()


def _steps_of(task: _native.Task | None) -> Generator[Any, Any, None]:
    if task is not None:
        yield from finish(task).__await__()


class Request(BaseRequest):
    """One request. Any task or thread may answer it, once. If it is collected unanswered, it fails."""

    __slots__ = ()

    def reply(self, data: Encodable) -> Coroutine[Any, Any, None]:
        """Give the caller `data`. Await the result to wait until it is sent, and to hear of an error."""
        return _Answer(self._replier.answer(data, False))

    def fail(self, why: object) -> Coroutine[Any, Any, None]:
        """Have the caller raise `ResponderError` with the text of `why`."""
        return _Answer(self._replier.answer(text_of(why), True))


class Receiver(Generic[_T]):
    """A responder's requests or a watcher's changes. Tasks may share it, and each item goes to one.

    A read that is cancelled loses nothing. Awaiting the receiver itself waits until it has started.
    """

    def __init__(self, native: _native.Receiver, make: Callable[[Any], _T]) -> None:
        self._native = native
        self._make = make
        native.begin().cancel()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await finish(self._native.begin())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _T:
        # Yield before taking the item, so that a cancellation here loses nothing.
        if _native.is_time_slice_over():
            await sleep(0)
        while True:
            if (item := self._native.take()) is None:
                try:
                    if not await finish(self._native.wait()):
                        raise StopAsyncIteration
                except nearcast.ConnectionError:
                    # Its client has closed, and callers must not go on choosing it.
                    await self.aclose()
                    raise
            elif isinstance(item, str):
                log_problem(item)
            else:
                return self._make(item)

    async def aclose(self) -> None:
        """End the loop, from any task. Requests that it has not given out go to the other responders."""
        await finish(self._native.close())


class Services:
    _client: _native.Client

    async def request(self, name: Encodable, data: Encodable, timeout: float | None = DEFAULT_TIMEOUT) -> Any:
        """Send `data` to one of the responders of the service `name`, and return its reply.

        Raises `NoResponderError` if there is none, `ResponderError` if it fails the request, drops it,
        loses it or dies, and `TimeoutError` after `timeout` seconds.
        """
        if _native.is_time_slice_over():
            await sleep(0)
        return await finish(_native.request(self._client, name, data, timeout))

    async def dispatch(self, name: Encodable, data: Encodable) -> None:
        """Send `data` to one responder, and wait for no reply. Raises `NoResponderError` if there is none."""
        await finish(_native.dispatch(self._client, name, data))
        if _native.is_time_slice_over():
            await sleep(0)

    def requests(self, name: Encodable, *, copy: bool = True) -> Receiver[Request]:
        """Become a responder of the service `name`, and iterate over the requests that come to this one.

        With `copy=False`, a request's `data` is a read-only `memoryview`, valid for as long as it is kept.
        """
        return Receiver(_native.Receiver.of_requests(self._client, name, copy), Request)

    async def wait_for_responders(self, name: Encodable, count: int = 1, timeout: float | None = None) -> int:
        """Wait until the service `name` has `count` responders, and return how many it has.

        Raises `TimeoutError` after `timeout` seconds.
        """
        return int(await finish(_native.wait_for_responders(self._client, name, count, timeout)))

    def watch_channels(self, pattern: Encodable = "*") -> Receiver[tuple[Any, int]]:
        """Iterate over `(channel, count)`: each matching channel that has subscribers, then each change."""
        return Receiver(_native.Receiver.of_channels(self._client, pattern), tuple)
