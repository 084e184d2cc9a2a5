"""The routes that tell how things stand: health, events, pictures, and the page's views."""

import asyncio
import json
import math
from collections.abc import AsyncIterator
from time import monotonic
from typing import Annotated

import anyio
from fastapi import APIRouter, Header, HTTPException, Path, Query
from fastapi.responses import Response, StreamingResponse

from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.server import views
from mmmem.server.bodies import Watching
from mmmem.server.views import Json

router = APIRouter()
_POLL_SECONDS, _KEEP_ALIVE_SECONDS, _SECONDS_FOR_AN_IMAGE = 0.02, 15, 1


@router.get("/health")
def health(watch: Watching) -> Json:
    return watch.health()


@router.get("/events")
async def events(
    watch: Watching,
    kind: Annotated[list[str] | None, Query()] = None,
    last_event_id: Annotated[int | None, Header()] = None,
) -> Response:
    async def lines(number: int) -> AsyncIterator[str]:
        yield f"retry: 1000\nid: {number}\n\n"
        last_line = monotonic()
        while not watch.threads.stopping.is_set():
            for event in watch.events.since(number):
                number = event.number
                if kind is None or event.kind in kind:
                    content = json.dumps(event.content)
                    yield f"id: {number}\nevent: {event.kind}\ndata: {content}\n\n"
                    last_line = monotonic()
            if monotonic() - last_line > _KEEP_ALIVE_SECONDS:
                yield ": waiting\n\n"
                last_line = monotonic()
            await asyncio.sleep(2 * _POLL_SECONDS)

    newest = watch.events.last_number
    if last_event_id is not None:
        await anyio.to_thread.run_sync(watch.drop_forgotten)
    first = newest if last_event_id is None else min(last_event_id, newest)
    return StreamingResponse(lines(first), media_type="text/event-stream")


@router.get("/pictures/{keyframe}")
def picture(
    watch: Watching,
    keyframe: Annotated[int, Path(ge=1, lt=2**63)],
    side: Annotated[int | None, Query(ge=16, le=4096)] = None,
) -> Response:
    with watch.viewing() as memory:
        jpeg = memory.store.keyframes.jpeg(keyframe)
    if not jpeg:
        raise HTTPException(404, "the memory does not have that picture, or has given it up")
    return Response(
        to_jpeg(shrink(from_jpeg(jpeg), side), 75) if side else jpeg, media_type="image/jpeg"
    )


@router.get("/live")
async def live_picture(watch: Watching, source: str, seen: int = 0) -> Response:
    """Waits a moment for a picture other than the one with the number `seen`."""
    if (channel := watch.channels.get(source)) is None:
        raise HTTPException(404, "no live source has that name")
    channel.note_viewer()
    deadline = monotonic() + _SECONDS_FOR_AN_IMAGE
    while (number := channel.images_shown) in (seen, 0):
        if monotonic() > deadline or watch.threads.stopping.is_set():
            return Response(status_code=204)
        await asyncio.sleep(_POLL_SECONDS)
    if await anyio.to_thread.run_sync(watch.shows_forgotten, source):
        await asyncio.sleep(_SECONDS_FOR_AN_IMAGE)  # the page asks again at once
        return Response(status_code=204)
    jpeg = await anyio.to_thread.run_sync(channel.jpeg)
    return Response(jpeg, headers={"Picture-Number": str(number)}, media_type="image/jpeg")


@router.get("/tiers")
def tiers(watch: Watching, source: str) -> Json:
    with watch.viewing() as memory:
        return views.tiers(memory.store, source)


@router.get("/timeline")
def timeline(
    watch: Watching,
    source: str,
    count: Annotated[int, Query(ge=1, le=500)] = 40,
    before: float | None = None,
) -> Json:
    with watch.viewing() as memory:
        until = math.inf if before is None else before
        return {"events": views.timeline(memory.store, source, count, until)}


@router.get("/moment")
def moment(watch: Watching, source: str, time: float) -> Json:
    with watch.viewing() as memory:
        return views.moment_at(memory.store, source, time)


@router.get("/map")
def chart(watch: Watching, source: str) -> Json:
    with watch.viewing() as memory:
        return views.chart(memory.store, source)
