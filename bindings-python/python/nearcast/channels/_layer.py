"""The channel layer. A consumer's channel and its groups use Pub/Sub, and all else is stored."""

from __future__ import annotations

import os
import re
import secrets
from time import time
from typing import Any

from channels.exceptions import ChannelFull
from channels.layers import BaseChannelLayer

from ..asyncio import Redis
from ._encoding import decode, encode
from ._inboxes import DISCARD, FLUSH, FROM_OWNER, TO_CHANNEL, TO_GROUP, TO_MEMBER, Inboxes
from ._stream_channels import StreamChannels

_OWNER = re.compile(r"(nearcast[0-9a-f]{24})!")


def _owner_of(channel: str) -> str | None:
    """The process whose `new_channel` made it."""
    return found[1] if (found := _OWNER.search(channel)) else None


class ChannelLayer(BaseChannelLayer):  # type: ignore[misc]
    """The bus is `url`, else `$NEARCAST_URL`, else `local://`. Other options go to the client."""

    if not hasattr(BaseChannelLayer, "require_valid_channel_name"):  # Channels 4.2.0 has the older names.
        require_valid_channel_name = BaseChannelLayer.valid_channel_name
        require_valid_group_name = BaseChannelLayer.valid_group_name

    def __init__(
        self,
        url: str | None = None,
        prefix: str = "asgi",
        expiry: float = 60,
        group_expiry: float = 86_400,
        capacity: int = 100,
        channel_capacity: dict[Any, int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(expiry, capacity, self.compile_capacities(channel_capacity or {}))
        self.extensions = ["groups", "flush"]
        self.group_expiry = group_expiry
        self.prefix = prefix
        self._client = Redis.from_url(url or "", **options, decode_responses=True)
        self._streams = StreamChannels(self._client, prefix)
        self._inboxes = Inboxes(self._client, self.get_capacity)
        self._next_sweep = 0.0

    @property
    def _own(self) -> Inboxes:
        # A forked child must not answer to its parent's names.
        if self._inboxes.pid != os.getpid():
            self._inboxes = Inboxes(self._client, self.get_capacity)
        return self._inboxes

    async def new_channel(self, prefix: str = "specific") -> str:
        """A channel that only this process can receive from."""
        if not (own := self._own).is_subscribed:
            await own.pubsub.subscribe(f"{self.prefix}:to:{own.id}", f"{self.prefix}:to:all")
            own.is_subscribed = True
        if time() >= self._next_sweep:
            self._next_sweep = time() + self.expiry
            await self._leave_empty(*own.sweep())
        return f"{prefix}.{own.id}!{secrets.token_hex(8)}"

    async def send(self, channel: str, message: dict[str, Any]) -> None:
        """Raises `ChannelFull`, except for a channel of another process, which logs what does not fit."""
        self.require_valid_channel_name(channel)
        content, owner, own = encode(message), _owner_of(channel), self._own
        if owner is None:
            if not await self._streams.send(channel, content, self.get_capacity(channel), self.expiry):
                raise ChannelFull(channel)
        elif owner != own.id:
            await self._publish(f"to:{owner}", TO_CHANNEL, channel, "", content)
        else:
            with own.lock:
                (inbox := own.of(channel)).drop_expired(time())
                if len(inbox.messages) + inbox.expected >= inbox.capacity:
                    raise ChannelFull(channel)
                inbox.expected += 1
            # It goes by the bus, to keep its place among the messages of groups.
            try:
                await self._publish(f"to:{owner}", FROM_OWNER, channel, "", content)
            except Exception:
                inbox.expected = max(0, inbox.expected - 1)
                raise

    async def receive(self, channel: str) -> Any:
        """Wait for the next message. Cancelling loses none."""
        if (own := self._own).id + "!" in str(channel):
            return decode(await own.receive(channel))
        self.require_valid_channel_name(channel)
        if "!" in channel:
            raise ValueError(f"only the channel layer that made {channel!r} can receive from it")
        return decode(await self._streams.receive(channel))

    async def group_add(self, group: str, channel: str) -> None:
        """Make `channel` a member for `group_expiry` seconds from now."""
        self.require_valid_group_name(group)
        self.require_valid_channel_name(channel)
        if _owner_of(channel) != (own := self._own).id:
            return await self._streams.add(group, channel, self.group_expiry)
        own.read_all()
        with own.lock:
            own.groups.setdefault(group, {})[channel] = time() + self.group_expiry
        # Subscribing twice is harmless, and waits for a first subscribe that is still on its way.
        await own.pubsub.subscribe(f"{self.prefix}:group:{group}")

    async def group_discard(self, group: str, channel: str) -> None:
        """End a membership, if there is one."""
        self.require_valid_group_name(group)
        self.require_valid_channel_name(channel)
        if (owner := _owner_of(channel)) == (own := self._own).id:
            await own.catch_up()
            with own.lock:
                own.groups.get(group, {}).pop(channel, None)
            await self._leave_empty(group)
        elif owner:
            await self._publish(f"to:{owner}", DISCARD, channel, group, "")
        await self._streams.discard(group, channel)

    async def group_send(self, group: str, message: dict[str, Any]) -> None:
        """Send to every member. One that is full misses the message."""
        self.require_valid_group_name(group)
        await self._publish(f"group:{group}", TO_GROUP, "", group, content := encode(message))
        for channel in await self._streams.members(group, self.group_expiry):
            if owner := _owner_of(channel):
                await self._publish(f"to:{owner}", TO_MEMBER, channel, group, content)
            else:
                await self._streams.send(channel, content, self.get_capacity(channel), self.expiry)

    async def flush(self) -> None:
        """Drop every message and membership, in every process."""
        await self._publish("to:all", FLUSH, (own := self._own).id, "", "")
        await own.catch_up()
        own.clear()
        await self._leave_empty(*own.groups)
        await self._streams.flush()

    async def close(self) -> None:
        """Let go of the connection that sends, until it is next used. Messages and memberships stay."""
        await self._client.aclose()

    close_pools = close

    async def _leave_empty(self, *groups: str) -> None:
        for group in groups:
            if self._own.groups.get(group) == {}:
                self._own.groups.pop(group, None)
                await self._own.pubsub.unsubscribe(f"{self.prefix}:group:{group}")

    def _publish(self, topic: str, kind: str, channel: str, group: str, content: str) -> Any:
        deadline = int((time() + self.expiry) * 1000)
        return self._client.publish(
            f"{self.prefix}:{topic}", f"{kind} {deadline} {channel} {group} {content}"
        )
