"""The routes that add frames, videos and standing questions."""

import anyio
from fastapi import APIRouter, HTTPException, Request

from mmmem.errors import BusyError, InputError
from mmmem.live.alerts import as_json
from mmmem.live.plan import StandingQuestion
from mmmem.server.bodies import NewStandingQuestion, SentFrame, Watching
from mmmem.server.views import Json
from mmmem.sources.live import checked_name

router = APIRouter()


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
    return as_json(watch.standing.add(StandingQuestion(**body.model_dump())))


@router.delete("/questions/{name}", status_code=204)
def remove_standing_question(watch: Watching, name: str) -> None:
    if not watch.standing.remove(name):
        raise HTTPException(404, "there is no such standing question")
