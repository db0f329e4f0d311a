"""A WebSocket chat whose clients hear each other, whichever worker they reach.

    pip install fastapi uvicorn websockets
    uvicorn --app-dir examples/python chat:app --workers 4
    python -m websockets ws://127.0.0.1:8000/rooms/lobby    # in two terminals

To span hosts, set NEARCAST_URL=redis://... on each.
"""

import asyncio
import os

import nearcast.asyncio as redis
from fastapi import FastAPI, WebSocket

app = FastAPI()
r = redis.Redis(decode_responses=True)


async def forward(pubsub: redis.client.PubSub, socket: WebSocket) -> None:
    async for message in pubsub.listen():
        await socket.send_text(message["data"])


@app.websocket("/rooms/{room}")
async def chat(socket: WebSocket, room: str) -> None:
    await socket.accept()
    async with r.pubsub(ignore_subscribe_messages=True) as pubsub:
        await pubsub.subscribe(f"chat:{room}")
        await socket.send_text(f"You are on worker {os.getpid()}")
        forwarding = asyncio.create_task(forward(pubsub, socket))
        try:
            async for text in socket.iter_text():
                await r.publish(f"chat:{room}", text)
        finally:
            forwarding.cancel()
            await asyncio.gather(forwarding, return_exceptions=True)
