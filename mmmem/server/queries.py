"""The routes that search and ask."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from mmmem.api import Memory
from mmmem.errors import BusyError, MmmemError
from mmmem.live.watch import Watch
from mmmem.qa.choice import checked_question
from mmmem.retrieval.query import DEFAULT_RADIUS, make_query, parse_point
from mmmem.server.bodies import Question, Watching, moment_json
from mmmem.server.views import Json

router = APIRouter()
Sources = Annotated[list[str] | None, Query()]


@router.get("/search")
def search(
    watch: Watching,
    q: str,
    k: int = 5,
    after: str | None = None,
    before: str | None = None,
    source: Sources = None,
    always: bool = False,
    near: str | None = None,
    radius: float = DEFAULT_RADIUS,
    pictures: bool = False,
) -> Json:
    filters: Json = {"after": after, "before": before, "source": source, "radius": radius}
    with watch.searching() as memory:
        moments = memory.search(q, k, always=always, near=parse_point(near), **filters)
    return {"moments": [moment_json(moment, pictures) for moment in moments]}


@router.get("/locate")
def locate(
    watch: Watching, q: str, source: str | None = None, always: bool = False, pictures: bool = False
) -> Json:
    with watch.searching() as memory:
        found = memory.locate(q, source=source, always=always)
    return {
        "location": found and found.to_json() | {"evidence": moment_json(found.evidence, pictures)}
    }


@router.get("/visits")
def visits(
    watch: Watching,
    q: str,
    after: str | None = None,
    before: str | None = None,
    source: Sources = None,
    pictures: bool = False,
) -> Json:
    with watch.searching() as memory:
        found = memory.visits(q, after=after, before=before, source=source)
    return {
        "visits": [
            each.to_json() | {"moment": moment_json(each.moment, pictures)} for each in found
        ]
    }


@router.get("/info")
def info(watch: Watching) -> Json:
    with watch.viewing() as memory:
        return memory.info().to_json()


@router.post("/ask")
async def ask(watch: Watching, request: Request, body: Question) -> Response:
    # A mistake should not have to wait for its turn.
    checked_question(body.question, body.options)
    make_query(body.question, None, body.after, body.before)
    loop, is_abandoned = asyncio.get_running_loop(), threading.Event()
    lines: asyncio.Queue[Json | None] = asyncio.Queue()

    def tell(line: Json | None) -> None:
        if is_abandoned.is_set() or watch.threads.stopping.is_set():
            raise BusyError("the answer was broken off")
        loop.call_soon_threadsafe(lines.put_nowait, line)

    def abandon() -> None:
        is_abandoned.set()
        answer.cancel()

    answer = asyncio.wrap_future(_submitted(watch, body, tell))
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


def _submitted(watch: Watch, body: Question, tell: Callable[[Json], None]) -> Future[Json]:
    shown = partial(moment_json, with_picture=body.pictures)

    def work(memory: Memory) -> Json:
        answer = memory.ask(
            **body.model_dump(exclude={"pictures", "stream"}),
            on_evidence=lambda moments: tell({"evidence": list(map(shown, moments))}),
            on_text=lambda piece: tell({"text": piece}),
        )
        return answer.to_json() | {"evidence": list(map(shown, answer.evidence))}

    return watch.llm_worker.submit("question", work)
