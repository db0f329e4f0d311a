"""The stream commands, under redis-py's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, get_args

import nearcast

from ._arguments import flags, given, whole
from ._command_base import Bool, CommandBase, Int, Other
from ._types import Encodable

RefPolicy = Literal["KEEPREF", "DELREF", "ACKED"]


def _policy(command: str, ref_policy: str) -> str:
    if ref_policy not in get_args(RefPolicy):
        raise nearcast.DataError(f"{command} ref_policy must be one of: KEEPREF, DELREF, ACKED")
    return ref_policy


def _listed(command: str, ref_policy: str, ids: tuple[Encodable, ...]) -> list[Any]:
    if not ids:
        raise nearcast.DataError(f"{command} requires at least one message ID")
    return [_policy(command, ref_policy), "IDS", len(ids), *ids]


def _trimming(maxlen: int | None, minid: Encodable | None, approximate: bool, limit: int | None) -> list[Any]:
    if maxlen is not None and minid is not None:
        raise nearcast.DataError("Only one of ``maxlen`` or ``minid`` may be specified")
    words: list[Any] = ["MAXLEN", maxlen] if maxlen is not None else [] if minid is None else ["MINID", minid]
    if words and approximate:
        words.insert(1, "~")
    return words if limit is None else [*words, "LIMIT", limit]


def _reading(
    command: str, streams: Mapping[Any, Encodable], count: int | None, block: int | None
) -> list[Any]:
    if not isinstance(streams, Mapping) or not streams:
        raise nearcast.DataError(f"{command} streams must be a non empty dict")
    limits = given(COUNT=whole(f"{command} count", count, 1), BLOCK=whole(f"{command} block", block))
    return [*limits, "STREAMS", *streams, *streams.values()]


class StreamCommands(CommandBase[Int, Bool, Other]):
    def xadd(
        self,
        name: Encodable,
        fields: Mapping[Any, Encodable],
        id: Encodable = "*",
        maxlen: int | None = None,
        approximate: bool = True,
        nomkstream: bool = False,
        minid: Encodable | None = None,
        limit: int | None = None,
        ref_policy: RefPolicy | None = None,
    ) -> Other:
        """Add an entry to a stream, and return its id.

        `maxlen` or `minid` then trims the stream: exactly, or with `approximate` in steps of 100 entries.
        With `nomkstream`, a missing stream stays missing and the result is `None`.
        `ref_policy` is as for `xdelex`.
        """
        if (type(fields) is not dict and not isinstance(fields, Mapping)) or not fields:
            raise nearcast.DataError("XADD fields must be a non-empty dict")
        words: list[Encodable] = ["XADD", name, "NOMKSTREAM"] if nomkstream else ["XADD", name]
        if maxlen is not None or minid is not None or limit is not None:
            words += _trimming(whole("XADD maxlen", maxlen), minid, approximate, limit)
        if ref_policy is not None:
            words.append(_policy("XADD", ref_policy))
        words.append(id)
        for pair in fields.items():
            words += pair
        return self.execute_command(*words)

    def xlen(self, name: Encodable) -> Int:
        """Count a stream's entries."""
        return self.execute_command("XLEN", name)

    def xrange(
        self, name: Encodable, min: Encodable = "-", max: Encodable = "+", count: int | None = None
    ) -> Other:
        """List `(id, fields)` for the entries from `min` to `max`. An id that starts with `(` is left out."""
        return self.execute_command("XRANGE", name, min, max, *given(COUNT=whole("XRANGE count", count, 1)))

    def xrevrange(
        self, name: Encodable, max: Encodable = "+", min: Encodable = "-", count: int | None = None
    ) -> Other:
        """Like `xrange`, newest first."""
        limit = given(COUNT=whole("XREVRANGE count", count, 1))
        return self.execute_command("XREVRANGE", name, max, min, *limit)

    def xread(
        self, streams: Mapping[Any, Encodable], count: int | None = None, block: int | None = None
    ) -> Other:
        """List `[name, entries]` for each stream that has entries after the id that it is mapped to.

        With `block`, wait that many milliseconds for one, or with 0 for ever.
        """
        return self.execute_command("XREAD", *_reading("XREAD", streams, count, block), **self._read_options)

    def xreadgroup(
        self,
        groupname: Encodable,
        consumername: Encodable,
        streams: Mapping[Any, Encodable],
        count: int | None = None,
        block: int | None = None,
        noack: bool = False,
        claim_min_idle_time: int | None = None,
    ) -> Other:
        """Like `xread`, for a group's member. The id `>` reads new entries, any other pending ones.

        With `claim_min_idle_time`, it first takes entries that have been pending for so many milliseconds,
        and each entry ends with its idle time and its number of earlier deliveries.
        """
        claim = given(CLAIM=whole("XREADGROUP claim_min_idle_time", claim_min_idle_time))
        words = (*flags(NOACK=noack), *claim, *_reading("XREADGROUP", streams, count, block))
        return self.execute_command(
            "XREADGROUP", "GROUP", groupname, consumername, *words, **self._read_options
        )

    def xack(self, name: Encodable, groupname: Encodable, *ids: Encodable) -> Int:
        """Acknowledge entries, and count those that were pending."""
        return self.execute_command("XACK", name, groupname, *ids)

    def xdel(self, name: Encodable, *ids: Encodable) -> Int:
        """Delete entries, and count those that existed."""
        return self.execute_command("XDEL", name, *ids)

    def xdelex(self, name: Encodable, *ids: Encodable, ref_policy: RefPolicy = "KEEPREF") -> Other:
        """Delete entries, and list for each 1 if it went, -1 if it is missing, or 2 if it has to stay.

        `KEEPREF` leaves them pending in groups, and `DELREF` does not.
        `ACKED` deletes only those that every group has acknowledged.
        """
        return self.execute_command("XDELEX", name, *_listed("XDELEX", ref_policy, ids))

    def xackdel(
        self, name: Encodable, groupname: Encodable, *ids: Encodable, ref_policy: RefPolicy = "KEEPREF"
    ) -> Other:
        """Acknowledge pending entries, and then delete them as `xdelex` does."""
        return self.execute_command("XACKDEL", name, groupname, *_listed("XACKDEL", ref_policy, ids))

    def xtrim(
        self,
        name: Encodable,
        maxlen: int | None = None,
        approximate: bool = True,
        minid: Encodable | None = None,
        limit: int | None = None,
        ref_policy: RefPolicy | None = None,
    ) -> Int:
        """Delete the oldest entries, down to `maxlen` or up to `minid`, and count them."""
        if maxlen is None and minid is None:
            raise nearcast.DataError("One of ``maxlen`` or ``minid`` must be specified")
        policy = () if ref_policy is None else (_policy("XTRIM", ref_policy),)
        return self.execute_command("XTRIM", name, *_trimming(maxlen, minid, approximate, limit), *policy)

    def xgroup_create(
        self,
        name: Encodable,
        groupname: Encodable,
        id: Encodable = "$",
        mkstream: bool = False,
        entries_read: int | None = None,
    ) -> Bool:
        """Make a group that starts after `id`. `mkstream` makes the stream too, if it is missing."""
        words = (*flags(MKSTREAM=mkstream), *given(ENTRIESREAD=entries_read))
        return self.execute_command("XGROUP CREATE", name, groupname, id, *words)

    def xgroup_setid(
        self, name: Encodable, groupname: Encodable, id: Encodable, entries_read: int | None = None
    ) -> Bool:
        """Have a group go on after `id`."""
        return self.execute_command("XGROUP SETID", name, groupname, id, *given(ENTRIESREAD=entries_read))

    def xgroup_destroy(self, name: Encodable, groupname: Encodable) -> Bool:
        """Delete a group, and say whether it existed."""
        return self.execute_command("XGROUP DESTROY", name, groupname)

    def xgroup_createconsumer(self, name: Encodable, groupname: Encodable, consumername: Encodable) -> Int:
        """Add a member to a group. Return 1, or 0 if it was there."""
        return self.execute_command("XGROUP CREATECONSUMER", name, groupname, consumername)

    def xgroup_delconsumer(self, name: Encodable, groupname: Encodable, consumername: Encodable) -> Int:
        """Remove a member, and count its pending entries, which no one will now be given."""
        return self.execute_command("XGROUP DELCONSUMER", name, groupname, consumername)

    def xpending(self, name: Encodable, groupname: Encodable) -> Other:
        """Sum up the entries that a group has read and not acknowledged."""
        return self.execute_command("XPENDING", name, groupname)

    def xpending_range(
        self,
        name: Encodable,
        groupname: Encodable,
        min: Encodable | None,
        max: Encodable | None,
        count: int | None,
        consumername: Encodable | None = None,
        idle: int | None = None,
    ) -> Other:
        """List pending entries: all, or those of one member, or those held for `idle` milliseconds."""
        if all(value is None for value in (min, max, count, consumername, idle)):
            return self.xpending(name, groupname)
        if min is None or max is None or count is None:
            raise nearcast.DataError("XPENDING must be provided with min, max and count parameters")
        whole("XPENDING count", int(count))
        whole("XPENDING idle", int(idle or 0))
        member = () if consumername is None else (consumername,)
        return self.execute_command("XPENDING", name, groupname, *given(IDLE=idle), min, max, count, *member)

    def xclaim(
        self,
        name: Encodable,
        groupname: Encodable,
        consumername: Encodable,
        min_idle_time: int,
        message_ids: Sequence[Encodable],
        idle: int | None = None,
        time: int | None = None,
        retrycount: int | None = None,
        force: bool = False,
        justid: bool = False,
    ) -> Other:
        """Take over and list the pending entries that have been held for `min_idle_time` milliseconds."""
        if not isinstance(message_ids, list | tuple) or not message_ids:
            raise nearcast.DataError("XCLAIM message_ids must be a non empty list or tuple of message IDs")
        return self.execute_command(
            "XCLAIM",
            *(name, groupname, consumername, whole("XCLAIM min_idle_time", min_idle_time), *message_ids),
            *given(IDLE=idle, TIME=time, RETRYCOUNT=retrycount),
            *flags(FORCE=force, JUSTID=justid),
            **({"convert": list} if justid else {}),
        )

    def xautoclaim(
        self,
        name: Encodable,
        groupname: Encodable,
        consumername: Encodable,
        min_idle_time: int,
        start_id: Encodable = "0-0",
        count: int | None = None,
        justid: bool = False,
    ) -> Other:
        """Like `xclaim`, from `start_id` on. Return the next start, the entries and the deleted ids."""
        whole("XAUTOCLAIM min_idle_time", int(min_idle_time))
        whole("XAUTOCLAIM count", int(count or 0))
        return self.execute_command(
            "XAUTOCLAIM",
            *(name, groupname, consumername, min_idle_time, start_id),
            *given(COUNT=count),
            *flags(JUSTID=justid),
            **({"convert": itemgetter(1)} if justid else {}),
        )

    def xinfo_stream(self, name: Encodable, full: bool = False) -> Other:
        """Describe a stream, with `full` its groups and first entries too."""
        return self.execute_command("XINFO STREAM", name, *flags(FULL=full))

    def xinfo_groups(self, name: Encodable) -> Other:
        """Describe each of a stream's groups."""
        return self.execute_command("XINFO GROUPS", name)

    def xinfo_consumers(self, name: Encodable, groupname: Encodable) -> Other:
        """Describe each of a group's members."""
        return self.execute_command("XINFO CONSUMERS", name, groupname)
