"""Adds recordings for an assistant, in the background, from the folders that the user allowed."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from mmmem.api import Memory
from mmmem.errors import InputError, MmmemError, StoreError
from mmmem.ingest.captions import caption_batch
from mmmem.io.threads import Stopped
from mmmem.live.queued_file import queued_file, share_done
from mmmem.qa.tools.declaration import Json, ToolReply, paged
from mmmem.qa.tools.toolbox import Page
from mmmem.sources.discover import recordings_in
from mmmem.sources.library import MEDIA_SUFFIXES

log = logging.getLogger(__name__)

_LISTED = 50


class Adder:
    patience_seconds = 45.0
    """Clients give up on a call after a minute, so a longer one returns its progress instead."""

    def __init__(self, folders: Sequence[Path], open_memory: Callable[[], Memory]) -> None:
        if missing := [each for each in folders if not each.expanduser().is_dir()]:
            raise InputError(f"{missing[0]} is no folder; give --allow a folder of recordings")
        self._folders = [each.expanduser().resolve() for each in folders]
        self._open_memory, self._worker = open_memory, ThreadPoolExecutor(1, "adding")
        self._jobs: dict[Path, tuple[Future[Json], Json]] = {}
        self._lock, self._stopping = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._worker.shutdown(cancel_futures=True)

    def recordings(
        self,
        name: Annotated[str, Field(description="Only paths that contain this")] = "",
        page: Page = 1,
    ) -> ToolReply:
        """Lists the video and sound files in the folders that the user has allowed."""
        paths = (each for folder in self._folders for each in recordings_in(folder))
        found = [str(each) for each in paths if name.casefold() in str(each).casefold()]
        files, rest = paged(found, page, _LISTED)
        folders = list(map(str, self._folders))
        result = {"folders": folders, "total": len(found), "files": files}
        return ToolReply(result | {"next": rest + "Give one to `add`."})

    def add(self, path: Annotated[str, Field(description="As `recordings` lists it")]) -> ToolReply:
        """Adds a recording to the memory, which takes up to a third of its length. It can be
        searched as far as it has come. Calling again tells the progress."""
        file = self._allowed(path)
        with self._lock:
            if file not in self._jobs:
                progress = {"step": "waiting", "done": 0}
                self._jobs[file] = self._worker.submit(self._ingest, file, progress), progress
                self._worker.submit(self._caption)
            job, progress = self._jobs[file]
            if not job.done():
                hint = "It goes on in the background. Call `add` again to wait for it."
                return ToolReply({"state": "adding", **progress, "next": hint})
            del self._jobs[file]
        hint = "Call `overview` with this source."
        return ToolReply({"state": "added", **job.result(), "next": hint})

    def _allowed(self, path: str) -> Path:
        """Links are followed first. What is outside gets the same reply as what is missing."""
        for folder in self._folders if "\0" not in path else ():
            file = (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111
            is_inside = any(map(file.is_relative_to, self._folders))
            if is_inside and file.suffix.lower() in MEDIA_SUFFIXES and file.is_file():
                return file
        raise InputError("the allowed folders hold no such recording; `recordings` lists them")

    def _ingest(self, file: Path, progress: Json) -> Json:
        def report(step: str, reached: float) -> None:
            if self._stopping.is_set():
                raise Stopped
            done = share_done(step, reached, seconds)
            progress.update(step=step, done=max(progress["done"], round(min(done, 0.99), 2)))

        source = queued_file(file, None, report)
        seconds = source.describe(1).seconds
        with self._open_memory() as memory:
            memory.ingest(source, captions=False)
            if not (stream := memory.store.streams.with_fingerprint(source.fingerprint())):
                raise StoreError(f"the budget leaves no room for {file.name}")
        return {"source": stream.name, "seconds": round(stream.end_time, 1)}

    def _caption(self) -> None:
        """Titles the chapters while no file waits. Nothing else depends on it."""
        try:
            with self._open_memory() as memory:
                store, settings = memory.store, memory.settings.captions
                while settings.enabled and not self._is_wanted_elsewhere():
                    if not (event := store.texts.newest_without_caption(0)):
                        return
                    caption_batch(store, memory.models, settings, [event])
        except MmmemError as error:
            log.warning("Captions are not being written: %s", error)

    def _is_wanted_elsewhere(self) -> bool:
        return self._stopping.is_set() or any(not j.done() for j, _ in list(self._jobs.values()))
