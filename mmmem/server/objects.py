"""The routes that follow an object, and that teach, list and remove names."""

import json
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain, islice, takewhile

from fastapi import APIRouter
from fastapi.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from mmmem.errors import BusyError, MmmemError
from mmmem.server.bodies import NewExample, NewTrack
from mmmem.server.parameters import Watching
from mmmem.server.views import Json

MAX_TRACKED_FRAMES = 3600
_ONE_TRACK_AT_A_TIME = threading.Lock()
router = APIRouter()


@router.post("/track")
def track(watch: Watching, body: NewTrack) -> Response:
    """Streams one JSON line for each frame."""

    def lines() -> Generator[str, None, None]:
        # A track that its client has just left takes a frame or so to end.
        if not _ONE_TRACK_AT_A_TIME.acquire(timeout=3):
            raise BusyError("another object is being followed; try again when that has ended")
        with ExitStack() as held:
            held.callback(_ONE_TRACK_AT_A_TIME.release)
            points = held.enter_context(watch.opened()).track(**body.model_dump())
            points = takewhile(lambda _: not watch.threads.stopping.is_set(), points)
            for point in islice(points, MAX_TRACKED_FRAMES):
                yield json.dumps({"source": point.source} | point.to_json()) + "\n"

    made = lines()
    first = list(islice(made, 1))  # a refusal is then still a status

    def with_errors() -> Iterator[str]:
        try:
            yield from chain(first, made)
        except MmmemError as error:
            yield json.dumps({"error": str(error)}) + "\n"

    return _Closing(with_errors(), made)


@router.get("/names")
def names(watch: Watching) -> Json:
    with watch.viewing() as memory:
        return {"names": [each.to_json() for each in memory.names()]}


@router.post("/names", status_code=201)
def teach(watch: Watching, body: NewExample) -> Json:
    with watch.editing() as memory:
        given = body.model_dump(exclude={"image"})
        return memory.teach(**given, images=body.pictures()).to_json()


@router.delete("/names/{name:path}", status_code=204)
def remove_name(watch: Watching, name: str, example: int | None = None) -> None:
    with watch.editing() as memory:
        memory.remove_name(name, example)


class _Closing(StreamingResponse):
    """Ends the track when its client leaves, which Starlette leaves to the garbage collector."""

    def __init__(self, lines: Iterator[str], track: Generator[str, None, None]) -> None:
        super().__init__(lines, media_type="application/x-ndjson")
        self._track = track

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._track.close()
