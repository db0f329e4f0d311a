"""Server-sent events that a browser resumes on any worker, with nothing missed.

uvicorn events:app --workers 4
curl -N localhost:8000/events          # in one terminal
curl -d hello localhost:8000/events    # in another
"""

import os
from collections.abc import AsyncIterator
from typing import Annotated

import nearcast.asyncio as redis
from fastapi import FastAPI, Header, HTTPException, Request
from fastapi.responses import StreamingResponse
from nearcast import DataError

app = FastAPI()
r = redis.Redis(decode_responses=True)


@app.post("/events")
async def announce(request: Request) -> str:
    text = (await request.body()).decode(errors="replace")
    return str(await r.xadd("events", {"text": text}, maxlen=10_000))


@app.get("/events")
async def events(last_event_id: Annotated[str | None, Header()] = None) -> StreamingResponse:
    gaps: list[int | None] = []
    try:
        entries = await r.follow("events", after=last_event_id, on_gap=gaps.append)
    except DataError as refusal:
        raise HTTPException(400, str(refusal)) from None

    async def frames() -> AsyncIterator[str]:
        yield f": worker {os.getpid()}\n\n"
        async for id, fields in entries:
            if gaps:
                gaps.clear()
                yield "event: reload\ndata:\n\n"
            lines = "".join(f"data: {line}\n" for line in fields["text"].splitlines() or [""])
            yield f"id: {id}\n{lines}\n"

    return StreamingResponse(frames(), media_type="text/event-stream")
