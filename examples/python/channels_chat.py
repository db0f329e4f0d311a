"""Django Channels' chat, on several workers with no Redis.

uvicorn channels_chat:application --workers 3
python -m websockets ws://localhost:8000/rooms/lobby
"""

import os
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.conf import settings
from django.urls import path

settings.configure(CHANNEL_LAYERS={"default": {"BACKEND": "nearcast.channels.ChannelLayer"}})


class ChatConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    async def connect(self) -> None:
        self.room = "chat_" + self.scope["url_route"]["kwargs"]["room"]
        await self.channel_layer.group_add(self.room, self.channel_name)
        await self.accept()
        await self.send(f"You are on worker {os.getpid()}")

    async def disconnect(self, code: int) -> None:
        await self.channel_layer.group_discard(self.room, self.channel_name)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self.channel_layer.group_send(self.room, {"type": "chat.message", "text": text_data or ""})

    async def chat_message(self, event: dict[str, Any]) -> None:
        await self.send(event["text"])


application = URLRouter([path("rooms/<slug:room>", ChatConsumer.as_asgi())])
