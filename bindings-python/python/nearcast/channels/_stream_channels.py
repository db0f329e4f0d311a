"""Streams keep what no one process owns: named channels, and the members that other processes added."""

from __future__ import annotations

from asyncio import Task, ensure_future, shield, wait
from collections import deque
from math import ceil
from time import time
from typing import Any

import nearcast

from ..asyncio import Redis

# A group's members are the consumers of this group of an empty stream, which makes a set with ages.
_MEMBERS = "members"


class StreamChannels:
    def __init__(self, client: Redis, prefix: str) -> None:
        self._client = client
        self._prefix = prefix
        # What has been taken from a channel for a `receive` that may since have been cancelled.
        self._taken: dict[str, deque[str]] = {}
        # The reads that are waiting, which end when there is something in `_taken` instead.
        self._reads: dict[Task[Any], str] = {}

    async def send(self, channel: str, content: str, capacity: int, expiry: float) -> bool:
        """Return `False` if the channel is full."""
        key, now = f"{self._prefix}:channel:{channel}", time()
        oldest = max(0, int((now - expiry) * 1000))
        _, length = (
            await self._client.pipeline().xtrim(key, minid=oldest, approximate=False).xlen(key).execute()
        )
        if has_room := length < capacity:
            fields = {"deadline": now + expiry, "content": content}
            await self._client.pipeline().xadd(key, fields).expire(key, ceil(expiry)).execute()  # type: ignore[arg-type]
        return bool(has_room)

    async def receive(self, channel: str) -> str:
        key = f"{self._prefix}:channel:{channel}"
        while not (taken := self._taken.get(channel)):
            # Unlike `xread`, this has one shape whatever the client's options.
            read = ensure_future(
                self._client.execute_command("XREAD", "COUNT", 1, "BLOCK", 0, "STREAMS", key, 0)
            )
            self._reads[read] = channel
            try:
                await wait([read])
            finally:
                del self._reads[read]
                read.cancel()
            if not read.cancelled():
                [(_, [(id, fields)])] = read.result()
                await shield(ensure_future(self._take(channel, key, id, fields)))
        if len(taken) == 1:
            del self._taken[channel]
        return taken.popleft()

    async def _take(self, channel: str, key: str, id: str, fields: dict[str, str]) -> None:
        # Of the receivers that have seen it, the one that deletes it has it.
        if await self._client.xdel(key, id) and float(fields["deadline"]) >= time():
            self._taken.setdefault(channel, deque()).append(fields["content"])
            for read, name in self._reads.copy().items():
                if name == channel:
                    read.get_loop().call_soon_threadsafe(read.cancel)

    async def add(self, group: str, channel: str, expiry: float) -> None:
        key, pipeline = f"{self._prefix}:members:{group}", self._client.pipeline()
        pipeline.xgroup_create(key, _MEMBERS, mkstream=True).xgroup_delconsumer(key, _MEMBERS, channel)
        pipeline.xgroup_createconsumer(key, _MEMBERS, channel).expire(key, ceil(expiry))
        for reply in await pipeline.execute(raise_on_error=False):
            if isinstance(reply, Exception) and not str(reply).startswith("BUSYGROUP"):
                raise reply

    async def discard(self, group: str, channel: str) -> None:
        if await self._client.exists(key := f"{self._prefix}:members:{group}"):
            await (
                self._client.pipeline()
                .xgroup_delconsumer(key, _MEMBERS, channel)
                .execute(raise_on_error=False)
            )

    async def members(self, group: str, expiry: float) -> list[str]:
        if not await self._client.exists(key := f"{self._prefix}:members:{group}"):
            return []
        try:
            members = await self._client.xinfo_consumers(key, _MEMBERS)
        except nearcast.ResponseError as refusal:
            if "no such key" in str(refusal):
                return []
            raise
        for member in members:
            if member["idle"] >= expiry * 1000:
                await self.discard(group, member["name"])
        return [member["name"] for member in members if member["idle"] < expiry * 1000]

    async def flush(self) -> None:
        self._taken.clear()
        async for key in self._client.scan_iter(count=1000, _type="stream"):
            if key.startswith((f"{self._prefix}:channel:", f"{self._prefix}:members:")):
                await self._client.delete(key)
