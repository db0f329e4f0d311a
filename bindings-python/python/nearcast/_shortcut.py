"""Decides which of a redis-py connection's commands can run on the caller's thread, and keeps their replies.

The others go through a socket to a listener's session. Nothing overtakes those, and once one of them
has changed the session's state, as `SUBSCRIBE` does, all go that way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from redis import ResponseError

from ._native import Client, Requests, Task, direct_commands, stateful_commands
from ._replies import checked

Command = Sequence[Any]

_STATEFUL = frozenset(stateful_commands())


class Unpacked:
    """A pipeline's commands, which are packed only if they have to go through the socket."""

    def __init__(self, commands: list[Command], pack: Callable[[list[Command]], list[bytes]]) -> None:
        self.commands = commands
        self._pack = pack

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._pack(self.commands))


def _is_transaction(commands: list[Command]) -> bool:
    return len(commands) > 2 and (commands[0][0], commands[-1][0]) == ("MULTI", "EXEC")


def _words(command: Command) -> list[str]:
    """Those that name it."""
    name = command[0] if command else ""
    words = (str(name, "latin-1") if isinstance(name, bytes) else str(name)).upper().split()
    return [*words, *_words(command[1:2])] if words == ["CLIENT"] else words


class Shortcut:
    """For one session. It is made anew at each connect."""

    def __init__(self, bus: Client | None = None, encoder: Any = None, db: int = 0) -> None:
        self.replies: deque[Any] = deque()
        # The replies that the socket still owes.
        self.unread = 0
        self._db = db
        self._direct = frozenset(() if bus is None else direct_commands(bus))
        self.is_usable = bool(self._direct)
        self.client = Client()
        if bus is not None:
            self.client._derive(bus, db, encoder.encoding, encoder.encoding_errors)

    @property
    def is_open(self) -> bool:
        return self.is_usable and not self.unread

    def takes(self, name: Any) -> bool:
        return self.is_usable and not self.unread and type(name) is str and name in self._direct

    def start(self, commands: list[Command]) -> Task | None:
        """A task for `commands`, if all can take the shortcut. Give its replies to `finish`."""
        inner = commands[1:-1] if (is_transaction := _is_transaction(commands)) else commands
        if not all(self.takes(command[0]) for command in inner):
            return None
        return Requests(self.client, [(tuple(command), {}) for command in inner], is_transaction).task()

    def finish(self, commands: list[Command], replies: list[Any]) -> bool:
        """Return `False` if a transaction was refused. The session then says which of its commands was."""
        if _is_transaction(commands):
            if getattr(replies[0], "status_code", None) == "ERR":
                return False
            self.replies += [b"OK", *[b"QUEUED"] * (len(commands) - 2)]
        self.replies += replies
        return True

    def note_sent(self, commands: list[Command] | None) -> None:
        """`None` is for bytes that the caller has packed, which could be anything."""
        if not self.is_usable:
            return
        self.unread += len(commands or ())
        inner = commands[1:-1] if commands and _is_transaction(commands) else commands
        self.is_usable = inner is not None and not any(map(self._changes_state, inner))

    def _changes_state(self, command: Command) -> bool:
        return not _STATEFUL.isdisjoint(_words(command)) and tuple(command) != ("SELECT", self._db or None)

    def note_read(self, failure: BaseException | None = None) -> None:
        """After a failure that is not a reply, it is unknown what the socket still owes."""
        self.unread = max(0, self.unread - 1)
        self.is_usable = self.is_usable and (failure is None or isinstance(failure, ResponseError))

    def next_reply(self, encoder: Any, is_raw: bool) -> Any:
        reply = checked(self.replies.popleft())
        return reply if is_raw or not encoder.decode_responses else _decoded(reply, encoder)


def _decoded(reply: Any, encoder: Any) -> Any:
    return [_decoded(item, encoder) for item in reply] if isinstance(reply, list) else encoder.decode(reply)
