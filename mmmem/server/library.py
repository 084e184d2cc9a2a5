"""The routes of the library: listing, adding, playing, annotating and removing videos."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import chain, takewhile
from pathlib import Path as FilePath, PurePath
from typing import Annotated

import anyio
from fastapi import APIRouter, HTTPException, Path, Query, Request
from fastapi.responses import FileResponse, Response, StreamingResponse
from starlette.background import BackgroundTask
from starlette.types import Message, Receive, Scope, Send

from mmmem.errors import BusyError, InputError
from mmmem.io.times import format_seconds
from mmmem.server.bodies import NewNote
from mmmem.server.parameters import Watching
from mmmem.server.views import Json
from mmmem.sources.live import checked_name
from mmmem.sources.playback import converted, media_type
from mmmem.store.cache import temporary_folder
from mmmem.store.catalogue import Order, entry_of, page_of
from mmmem.store.clips import clip
from mmmem.store.edits import whole_stretch
from mmmem.store.store import Store
from mmmem.store.streams import Stream, Stretch

MAX_CLIP_SECONDS = 600
_FILES_LISTED, _LINES_OF_A_CAMERA = 100, 500

Seconds = Annotated[float, Query(ge=0, le=1e9)]
Number = Annotated[int, Path(ge=1, lt=2**63)]
router = APIRouter()


def _stream(store: Store, name: str) -> Stream:
    """By its name in the memory alone, so that no request can name a path."""
    if (stream := store.streams.with_name(name)) is None:
        raise HTTPException(404, "the memory has no video of that name")
    return stream


@router.get("/videos")
def videos(
    watch: Watching,
    name: str = "",
    order: Order = "added",
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    count: Annotated[int, Query(ge=1, le=500)] = 48,
) -> Json:
    with watch.viewing() as memory, (store := memory.store).snapshot():
        total, streams = page_of(store, name, order, offset, count)
        return {"total": total, "videos": [entry_of(store, each) for each in streams]}


@router.get("/files")
def files(watch: Watching) -> Json:
    """The files that wait, have failed or were duplicates."""
    progress = watch.indexer.progress
    with watch.viewing() as memory:
        listed, counts = memory.store.files.unsettled(_FILES_LISTED), memory.store.files.counts()
        if progress and (current := memory.store.files.with_id(progress["id"])):
            listed = [current, *(each for each in listed if each.id != current.id)]
    entries = [{"id": f.id, "name": f.name, "state": f.state, "detail": f.detail} for f in listed]
    if entries and entries[0]["id"] == progress.get("id"):
        entries[0] |= {"state": "adding", **progress}
    return {"counts": {n: counts[n] for n in ("waiting", "failed", "duplicate")}, "files": entries}


@router.delete("/files/{number}", status_code=204)
def dismiss_file(watch: Watching, number: Number) -> None:
    """Takes a file off that list, and keeps it out."""
    with watch.indexer.paused(), watch.editing() as memory:
        store = memory.store
        if not (file := store.files.with_id(number)) or file.state in ("added", "missing"):
            raise HTTPException(404, "no such file is listed")
        for stream in store.streams.all() if file.state != "duplicate" and file.content else ():
            if not stream.complete and file in store.files.of(stream) and file.stream is None:
                memory.forget(source=stream.name, versions=False)  # the part that was added
        with store.write():
            if file.state == "duplicate" and not file.is_upload:
                store.files.acknowledge(file)
            else:
                store.files.remove([file])
        store.files.sweep()
    watch.events.publish("library", {})


@router.post("/videos", status_code=202)
async def add_video(watch: Watching, request: Request, name: str) -> Json:
    watch.check_takes_footage()
    if checked_name(name) in watch.channels:
        raise InputError(f"a live source is called {name!r}; rename the file")
    with watch.indexer.receiving() as path:
        async with await anyio.open_file(path, "wb") as file:
            async for piece in request.stream():
                if watch.threads.stopping.is_set():
                    raise BusyError("mmmem is stopping")
                await file.write(piece)

        def queue() -> float | None:
            with watch.editing() as memory:
                return watch.indexer.queue(memory.store, path, name)

        return {"name": name, "seconds": await anyio.to_thread.run_sync(queue)}


@router.get("/videos/{name:path}")
def recording(watch: Watching, name: str, start: Seconds | None = None) -> Response:
    """The file itself, with `Range`. With `start`, or a forgotten span, it is converted."""
    with Store(watch.folder, create=False) as store:  # checking a file's content may take long
        file = store.files.recording_of(stream := _stream(store, name))
        with store.snapshot():
            hidden, read = store.marks.of(stream.id, "forgotten"), store.revision().number
            end = whole_stretch(store, _stream(store, name)).end
    if file is None:
        raise HTTPException(404, "its recording is not at hand")

    def is_stale() -> bool:
        with watch.viewing() as memory:
            return watch.threads.stopping.is_set() or memory.store.revision().number != read

    if start is None and not hidden:
        kind = (media_type(file) or "application/octet-stream").partition(";")[0]
        return _FileUntilStale(file.path, kind, is_stale)
    fragments = converted(file, start or 0, end, hidden)
    whole = chain([next(fragments)], fragments)  # a failure is then still a status
    return StreamingResponse(takewhile(lambda _: not is_stale(), whole), 200, None, "video/mp4")


class _FileUntilStale(FileResponse):
    """Breaks off once anything is forgotten. A browser then asks for the rest anew."""

    chunk_size = 2**20

    def __init__(self, path: FilePath, kind: str, is_stale: Callable[[], bool]) -> None:
        super().__init__(path, media_type=kind)
        self._is_stale = is_stale

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unless_stale(message: Message) -> None:
            if await anyio.to_thread.run_sync(self._is_stale):
                raise BusyError("something has been forgotten meanwhile; ask again")
            await send(message)

        with suppress(BusyError):
            await super().__call__(scope, receive, send_unless_stale)


@router.delete("/videos/{name:path}", status_code=204)
def forget_video(
    watch: Watching, name: str, after: Seconds | None = None, before: Seconds | None = None
) -> None:
    """Forgets the video, or a span of it. A file of the user's is never deleted."""
    if name in watch.channels and (after, before) == (None, None):
        raise HTTPException(409, "it is being watched; forget a span, or stop watching it first")
    with watch.indexer.paused(), watch.editing() as memory:
        # Each version of a file has a card of its own, and the user has chosen one.
        source = _stream(memory.store, name).name
        memory.forget(source=source, after=after, before=before, versions=False)
    watch.drop_forgotten()
    watch.events.publish("library", {})


@router.get("/video")
def video(watch: Watching, source: str) -> Json:
    """All that the page shows beside one video or camera."""
    with watch.viewing() as memory, (store := memory.store).snapshot():
        stream = _stream(store, source)
        outline = store.summaries.of(stream, may_be_outdated=True)
        passages = store.texts.of_stream(stream.id)
        passages = passages if stream.fingerprint else passages[-_LINES_OF_A_CAMERA:]
        return entry_of(store, stream) | {
            "chapters": [each._asdict() for each in outline.headings] if outline else [],
            "transcript": [each.to_json() for each in passages],
            "forgotten": store.marks.of(stream.id, "forgotten"),
        }


@router.get("/playback")
def playback(watch: Watching, source: str) -> Json:
    """Whether the recording is at hand, and its MIME type if it may be played as it is."""
    with Store(watch.folder, create=False) as store:
        stream = _stream(store, source)
        file, hidden = store.files.recording_of(stream), store.marks.of(stream.id, "forgotten")
    return {"is_at_hand": bool(file), "type": media_type(file) if file and not hidden else None}


@router.get("/clip")
def download_clip(watch: Watching, source: str, after: Seconds, before: Seconds) -> Response:
    if before - after > MAX_CLIP_SECONDS:
        raise InputError(
            f"a clip has at most {MAX_CLIP_SECONDS} seconds; use `mmmem clip` for more"
        )
    with ExitStack() as held, Store(watch.folder, create=False) as store:
        stream, path = _stream(store, source), held.enter_context(temporary_folder()) / "clip.mp4"
        clip(store, Stretch(stream, after, min(before, whole_stretch(store, stream).end)), path)
        stem = f"{PurePath(source).stem} {format_seconds(after)}"
        name = re.sub(r"[^\w. -]+", "-", stem) + ".mp4"
        return FileResponse(path, filename=name, background=BackgroundTask(held.pop_all().close))


@router.post("/notes", status_code=201)
def add_note(watch: Watching, body: NewNote) -> Json:
    with watch.editing() as memory:
        _stream(memory.store, body.source)
        note = memory.note(**body.model_dump())
    watch.events.publish("library", {})
    return note.to_json()


@router.delete("/notes/{number}", status_code=204)
def remove_note(watch: Watching, number: Number) -> None:
    with watch.editing() as memory:
        memory.remove_note(number)
    watch.events.publish("library", {})
