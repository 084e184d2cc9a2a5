"""The routes for live sources, alerts and status, and the views of the tiers."""

import asyncio
import json
import math
from collections.abc import AsyncIterator
from time import monotonic
from typing import Annotated

import anyio
import numpy as np
from fastapi import APIRouter, Header, HTTPException, Path, Query, Request
from fastapi.responses import Response, StreamingResponse

from mmmem.errors import InputError
from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.live.alerts import as_json
from mmmem.live.plan import StandingQuestion
from mmmem.server import views
from mmmem.server.bodies import NewStandingQuestion, SentFrame
from mmmem.server.parameters import Repeated, Watching
from mmmem.server.views import Json

_POLL_SECONDS, _KEEP_ALIVE_SECONDS, _FRAME_WAIT_SECONDS = 0.02, 15, 1


router = APIRouter()


@router.get("/info")
def info(watch: Watching) -> Json:
    with watch.viewing() as memory:
        return memory.info().to_json()


@router.post("/frames")
def push_frame(watch: Watching, frame: SentFrame) -> Json:
    return {"source": frame.source, "time": watch.push(frame.source, frame.as_pending())}


@router.post("/sound", status_code=204)
async def push_sound(watch: Watching, request: Request, source: str = "camera") -> None:
    """The body is mono sound at 16 kHz that ends now, as little-endian 16-bit integers."""
    if len(content := await request.body()) % 2:
        raise InputError("sound takes two bytes for each sample")
    samples = np.frombuffer(content, "<i2").astype(np.float32) / np.float32(2**15)
    await anyio.to_thread.run_sync(watch.push_sound, source, samples)


@router.get("/alerts")
def alerts(watch: Watching) -> Json:
    standing = watch.standing
    with watch.viewing() as memory:
        clips = memory.store.alert_clips.alerted()
    return {
        "questions": [as_json(q) | {"is_planned": standing.is_planned(q)} for q in standing.all()],
        "alerts": [each | {"has_clip": _instant(each) in clips} for each in standing.alerts],
    }


@router.get("/alerts/{number}/clip")
def alert_clip(watch: Watching, number: int) -> Response:
    with watch.viewing() as memory:
        for alert in watch.standing.alerts:
            if alert["id"] == number and (mp4 := memory.store.alert_clips.mp4(*_instant(alert))):
                return Response(mp4, media_type="video/mp4")
    raise HTTPException(404, "that alert has no clip yet, or the budget has evicted it")


def _instant(alert: Json) -> tuple[str, float]:
    return alert["moment"]["source"], alert["moment"]["time"]


@router.post("/questions", status_code=201)
def add_standing_question(watch: Watching, body: NewStandingQuestion) -> Json:
    return as_json(watch.add_question(StandingQuestion(**body.model_dump())))


@router.delete("/questions/{name}", status_code=204)
def remove_standing_question(watch: Watching, name: str) -> None:
    if not watch.standing.remove(name):
        raise HTTPException(404, "there is no such standing question")
    watch.events.publish("questions", {})


@router.get("/health")
def health(watch: Watching) -> Json:
    return watch.health()


@router.get("/events")
async def events(
    watch: Watching, kind: Repeated = None, last_event_id: Annotated[int | None, Header()] = None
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
        raise HTTPException(404, "the memory does not have that image, or has evicted it")
    if side:
        jpeg = to_jpeg(shrink(from_jpeg(jpeg), side), 75)
    return Response(jpeg, media_type="image/jpeg")


@router.get("/live")
async def live_picture(watch: Watching, source: str, seen: int = 0) -> Response:
    """Waits up to a second for a frame other than the one with the number `seen`."""
    if (channel := watch.channels.get(source)) is None:
        raise HTTPException(404, "no live source has that name")
    channel.note_viewer()
    deadline = monotonic() + _FRAME_WAIT_SECONDS
    while (number := channel.images_shown) in (seen, 0):
        if monotonic() > deadline or watch.threads.stopping.is_set():
            return Response(status_code=204)
        await asyncio.sleep(_POLL_SECONDS)
    if await anyio.to_thread.run_sync(watch.shows_forgotten, source):
        await asyncio.sleep(_FRAME_WAIT_SECONDS)  # the page asks again at once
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
        return views.top_down_map(memory.store, source)
