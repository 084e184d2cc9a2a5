"""The routes of the HTTP API: queries, then inputs, then status and the web page's views."""

import asyncio
import json
import math
import threading
from base64 import b64encode
from collections.abc import AsyncIterator
from functools import partial
from time import monotonic
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from mmmem.api import Memory
from mmmem.errors import BusyError, InputError, MmmemError
from mmmem.io.images import from_jpeg, shrink, to_jpeg
from mmmem.live.alerts import as_json
from mmmem.live.plan import StandingQuestion
from mmmem.live.watch import Watch
from mmmem.qa.choice import checked_question
from mmmem.retrieval.query import DEFAULT_RADIUS, make_query, parse_point
from mmmem.server import views
from mmmem.server.bodies import NewStandingQuestion, Question, SentFrame
from mmmem.server.views import Json
from mmmem.sources.live import checked_name
from mmmem.types import Moment

_POLL_SECONDS, _KEEP_ALIVE_SECONDS, _FRAME_WAIT_SECONDS = 0.02, 15, 1


async def _watch(request: Request) -> Watch:
    watch: Watch = request.app.state.watch
    return watch


def _moment_json(moment: Moment, with_jpeg: bool) -> Json:
    return moment.to_json() | ({"jpeg": b64encode(moment.jpeg).decode()} if with_jpeg else {})


Watching = Annotated[Watch, Depends(_watch)]
Repeated = Annotated[list[str] | None, Query()]
router = APIRouter()


@router.get("/search")
def search(
    watch: Watching,
    q: str,
    k: int = 5,
    after: str | None = None,
    before: str | None = None,
    source: Repeated = None,
    always: bool = False,
    near: str | None = None,
    radius: float = DEFAULT_RADIUS,
    pictures: bool = False,
) -> Json:
    filters: Json = {"after": after, "before": before, "source": source, "radius": radius}
    with watch.searching() as memory:
        moments = memory.search(q, k, always=always, near=parse_point(near), **filters)
    return {"moments": [_moment_json(moment, pictures) for moment in moments]}


@router.get("/locate")
def locate(
    watch: Watching, q: str, source: str | None = None, always: bool = False, pictures: bool = False
) -> Json:
    with watch.searching() as memory:
        found = memory.locate(q, source=source, always=always)
    location = found and found.to_json() | {"evidence": _moment_json(found.evidence, pictures)}
    return {"location": location}


@router.get("/visits")
def visits(
    watch: Watching,
    q: str,
    after: str | None = None,
    before: str | None = None,
    source: Repeated = None,
    pictures: bool = False,
) -> Json:
    with watch.searching() as memory:
        found = memory.visits(q, after=after, before=before, source=source)
    listed = [each.to_json() | {"moment": _moment_json(each.moment, pictures)} for each in found]
    return {"visits": listed}


@router.get("/info")
def info(watch: Watching) -> Json:
    with watch.viewing() as memory:
        return memory.info().to_json()


@router.post("/ask")
async def ask(watch: Watching, request: Request, body: Question) -> Response:
    # Validates first, so that a bad request does not wait in the LLM worker's queue.
    checked_question(body.question, body.options)
    make_query(body.question, None, body.after, body.before)
    loop, is_abandoned = asyncio.get_running_loop(), threading.Event()
    lines: asyncio.Queue[Json | None] = asyncio.Queue()

    def send(line: Json | None) -> None:
        if is_abandoned.is_set() or watch.threads.stopping.is_set():
            raise BusyError("the answer was broken off")
        loop.call_soon_threadsafe(lines.put_nowait, line)

    def work(memory: Memory) -> Json:
        to_json = partial(_moment_json, with_jpeg=body.pictures)
        result = memory.ask(
            **body.model_dump(exclude={"pictures", "stream"}),
            on_evidence=lambda moments: send({"evidence": list(map(to_json, moments))}),
            on_text=lambda piece: send({"text": piece}),
        )
        return result.to_json() | {"evidence": list(map(to_json, result.evidence))}

    def abandon() -> None:
        is_abandoned.set()
        answer.cancel()

    answer = asyncio.wrap_future(watch.llm_worker.submit("question", work))
    if not body.stream:
        while not (await asyncio.wait([answer], timeout=0.5))[0]:
            if await request.is_disconnected():
                abandon()
                return Response(status_code=204)
        return JSONResponse(answer.result())
    answer.add_done_callback(lambda _: lines.put_nowait(None))

    async def reply() -> AsyncIterator[str]:
        try:
            while line := await lines.get():
                yield json.dumps(line) + "\n"
            yield json.dumps(await answer) + "\n"
        except MmmemError as error:
            yield json.dumps({"error": str(error)}) + "\n"
        finally:
            abandon()

    return StreamingResponse(reply(), media_type="application/x-ndjson")


@router.post("/frames")
def push_frame(watch: Watching, frame: SentFrame) -> Json:
    return {"source": frame.source, "time": watch.push(frame.source, frame.as_pending())}


@router.post("/videos", status_code=202)
async def add_video(watch: Watching, request: Request, name: str) -> Json:
    watch.check_takes_footage()
    if name in watch.channels:
        raise InputError(f"a live source is called {name!r}; rename the file")
    with watch.uploads.receiving(checked_name(name)) as upload:
        async with await anyio.open_file(upload.path, "wb") as file:
            async for piece in request.stream():
                if watch.threads.stopping.is_set():
                    raise BusyError("mmmem is stopping")
                await file.write(piece)
        info = await anyio.to_thread.run_sync(upload.describe, 1)
    return {"name": name, "seconds": info.seconds}


@router.get("/alerts")
def alerts(watch: Watching) -> Json:
    return {"questions": list(map(as_json, watch.standing.all())), "alerts": watch.standing.alerts}


@router.post("/questions", status_code=201)
def add_standing_question(watch: Watching, body: NewStandingQuestion) -> Json:
    return as_json(watch.add_question(StandingQuestion(**body.model_dump())))


@router.delete("/questions/{name}", status_code=204)
def remove_standing_question(watch: Watching, name: str) -> None:
    if not watch.standing.remove(name):
        raise HTTPException(404, "there is no such standing question")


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
