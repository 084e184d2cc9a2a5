"""The routes that search and ask."""

import asyncio
import json
import threading
from base64 import b64encode
from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from mmmem.api import Memory
from mmmem.errors import BusyError, MmmemError, StaleError
from mmmem.io.times import format_seconds
from mmmem.live.watch import Watch
from mmmem.qa.chat import Chat
from mmmem.qa.choice import checked_question
from mmmem.qa.time_filter import for_search
from mmmem.qa.tools.toolbox import READING
from mmmem.retrieval.query import DEFAULT_RADIUS, make_query, parse_place, parse_point
from mmmem.server.bodies import Question, Search
from mmmem.server.parameters import Repeated, Watching
from mmmem.server.views import Json
from mmmem.types import Moment

router = APIRouter()


def _moment_json(moment: Moment, with_jpeg: bool) -> Json:
    return moment.to_json() | ({"jpeg": b64encode(moment.jpeg).decode()} if with_jpeg else {})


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
    return _found(watch, q, k, pictures, always=always, near=parse_point(near), **filters)


@router.post("/search")
def search_by_image(watch: Watching, body: Search) -> Json:
    filters = body.model_dump(include={"after", "before", "source", "always"})
    return _found(watch, body.q, body.k, body.pictures, image=body.picture(), **filters)


def _found(watch: Watch, text: str | None, k: int, pictures: bool, **options: Any) -> Json:
    with watch.searching() as memory:
        moments, timed = memory.search(text, k, **options), None
        if text:
            query = make_query(text, source=options["source"])
            if (read := for_search(memory.store, query)).text != query.text:
                timed = {"text": read.text, "after": read.after, "before": read.before}
    return {"moments": [_moment_json(each, pictures) for each in moments], "time_filter": timed}


@router.get("/locate")
def locate(
    watch: Watching, q: str, source: str | None = None, always: bool = False, pictures: bool = False
) -> Json:
    with watch.searching() as memory:
        found = memory.locate(q, source=source, always=always)
    location = found and found.to_json() | {"evidence": _moment_json(found.evidence, pictures)}
    return {"location": location}


@router.get("/things")
def things(watch: Watching, q: str | None = None, source: str | None = None) -> Json:
    with watch.searching() as memory:
        return {"things": [each.to_json() for each in memory.things(q, source=source)]}


@router.get("/rooms")
def rooms(watch: Watching, source: str | None = None) -> Json:
    with watch.searching() as memory:
        return {"rooms": [each.to_json() for each in memory.rooms(source)]}


@router.get("/route")
def route(watch: Watching, goal: str, start: str | None = None, source: str | None = None) -> Json:
    with watch.searching() as memory:
        found = memory.route(parse_place(goal), start and parse_place(start), source=source)
    return {"route": found and found.to_json()}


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


@router.get("/unusual")
def unusual(
    watch: Watching,
    k: int = 10,
    after: str | None = None,
    before: str | None = None,
    source: Repeated = None,
    always: bool = False,
    pictures: bool = False,
) -> Json:
    with watch.searching() as memory:
        found = memory.unusual(k, always=always, after=after, before=before, source=source)
    return {"moments": [_moment_json(each, pictures) for each in found]}


@router.get("/tools")
def tools(watch: Watching) -> Json:
    with watch.viewing() as memory:
        return {"tools": memory.tools().schemas()}


@router.post("/tools/{name}")
def call_tool(watch: Watching, name: str, arguments: Annotated[Json | None, Body()] = None) -> Json:
    with watch.searching() if name in READING else watch.editing() as memory:
        reply = memory.tools().call(name, arguments)
    if name not in READING:
        watch.events.publish("library", {})
    return reply.to_json()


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
        to_json, notices = partial(_moment_json, with_jpeg=body.pictures), []
        revision = memory.store.revision()

        def tell(line: Json | None) -> None:
            if revision.is_stale():
                raise StaleError("something was forgotten while this was answered; ask again")
            if line:
                send(line)

        def on_evidence(moments: list[Moment]) -> None:
            tell({"evidence": list(map(to_json, moments))})
            if notice := "" if body.options else _outages(watch, moments):
                notices.append(notice)
                tell({"text": notice})

        asker: Memory | Chat = memory
        record = None
        if body.conversation:
            asker, record = watch.conversations.resume(body.conversation, memory)
        result = asker.ask(
            **body.model_dump(exclude={"pictures", "stream", "conversation"}),
            on_evidence=on_evidence,
            on_text=lambda piece: tell({"text": piece}),
        )
        tell(None)
        content = result.to_json() | {"answer": "".join([*notices, result.answer])}
        if record:
            record({"question": body.question, "source": body.source} | content)
        return content | {"evidence": list(map(to_json, result.evidence))}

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


@router.get("/conversations/{name}")
def conversation(watch: Watching, name: str) -> Json:
    with watch.viewing() as memory:
        return {"turns": watch.conversations.turns(name, memory.store)}


@router.delete("/conversations/{name}", status_code=204)
def end_conversation(watch: Watching, name: str) -> None:
    watch.conversations.end(name)


def _outages(watch: Watch, moments: list[Moment]) -> str:
    """Says so if what is cited as the present is the last frame of a camera that is down."""
    lines = []
    for source, moment in {m.source: m for m in moments if m.tier == "spatial"}.items():
        if outage := watch.outage(source):
            date = (
                moment.at and f"{datetime.fromisoformat(moment.at).astimezone():%Y-%m-%d %H:%M:%S}"
            )
            lines.append(
                f"{source} {outage}. This is from {date or format_seconds(moment.time)}:\n"
            )
    return "".join(lines)
