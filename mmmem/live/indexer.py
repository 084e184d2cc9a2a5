"""Takes uploads, and ingests them and a folder's files one at a time. The queue is stored."""

import logging
import secrets
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmmem.api import Memory
from mmmem.errors import LockedError, SourceError, StaleError, StoreError, first_line
from mmmem.ingest.pipeline import Pipeline
from mmmem.io.paths import private_file, private_folder
from mmmem.io.threads import Stopped, ThreadGroup
from mmmem.live.events import Events
from mmmem.live.folder import Folder
from mmmem.live.queued_file import STEPS, queued_file
from mmmem.live.recorder import Load
from mmmem.sources.media_file import AudioFile
from mmmem.sources.video_file import VideoFile
from mmmem.store.files import File
from mmmem.store.store import Store

log = logging.getLogger(__name__)

_ARRIVING = ".arriving"
_STEP_OF_PROGRESS = 0.01


class _PausedError(Exception):
    pass


class Indexer:
    def __init__(
        self,
        memory: Memory,
        folder: Folder | None,
        threads: ThreadGroup,
        events: Events,
        load: Load,
    ) -> None:
        self._memory, self._store, self._folder = memory, memory.store, folder
        self._threads, self._events, self._load = threads, events, load
        self._working, self._pausing = threading.Lock(), threading.Lock()
        self._arriving = self._store.files.upload_path("any").parents[1] / _ARRIVING
        self.progress: Mapping[str, Any] = {}
        """The `id` of the file that is being added, its `step`, and the share that is `done`."""

    @contextmanager
    def receiving(self) -> Iterator[Path]:
        """Yields the path to write an upload to. It is deleted unless it is given to `queue`."""
        folder = private_folder(private_folder(self._arriving) / secrets.token_hex(16))
        try:
            yield private_file(folder / "upload")
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def queue(self, store: Store, path: Path, name: str) -> float | None:
        """Keeps a whole upload, and returns its length in seconds. A refusal is recorded too."""
        file = File(path.parent.name, True, name, path.stat().st_size)
        try:
            seconds = queued_file(path, name).describe(1).seconds
        except SourceError as error:
            with store.write():
                store.files.save(replace(file, state="failed", detail=str(error)))
            self._publish(file, "failed", detail=str(error))
            raise
        with store.write():
            store.files.save(file)
            path.parent.rename(store.files.upload_path(file.key).parent)
        self._publish(file, "waiting")
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Breaks the ingest off, so that a video can be removed. It resumes afterwards."""
        with self._pausing, self._working:
            yield

    def run(self) -> None:
        shutil.rmtree(self._arriving, ignore_errors=True)
        version = None
        while True:
            self._threads.pause(0.2)
            paths = self._folder.paths if self._folder else {}
            with suppress(StoreError):
                if version != (version := (self._store.database.version(), len(paths))):
                    is_done = all(self._add(each, paths) for each in self._store.files.waiting())
                    version = version if is_done else None

    def _add(self, file: File, paths: Mapping[str, Path]) -> bool:
        """Returns false if the queue must be read again."""
        files = self._store.files
        path = files.upload_path(file.key) if file.is_upload else paths.get(file.key)
        if path is None:
            return True
        with self._working:
            if self._pausing.locked() or files.with_id(file.id or 0) != file:
                return False
            try:
                outcome = self._ingest(file, path)
            except Stopped:
                raise
            except (_PausedError, LockedError, StaleError):  # another writer goes first
                return False
            except Exception as error:  # one video must not end the others
                log.warning("%s is not added: %s", file.name, first_line(error))
                outcome = replace(file, state="failed", detail=first_line(error))
            finally:
                self.progress = {}
            self._record(file, outcome)
        return file.is_upload or not files.has_waiting_upload()

    def _ingest(self, file: File, path: Path) -> File:
        memory, store, seconds = self._memory, self._store, 0.0
        steps = STEPS if memory.settings.words.enabled else STEPS[:1]

        def report(step: str, reached: float) -> None:
            self._threads.pause(1 if self._load.shedding == "frames" else 0)  # cameras cannot wait
            if self._pausing.locked():
                raise _PausedError
            done = (STEPS.index(step) + min(1, reached / (seconds or 1e9))) / len(steps)
            if done >= self.progress.get("done", -1) + _STEP_OF_PROGRESS:
                self.progress = {"id": file.id, "step": step, "done": round(min(done, 0.99), 3)}
                self._publish(file, "adding", step=step, done=self.progress["done"])

        source = queued_file(path, file.name if file.is_upload else None, report)
        if isinstance(source, AudioFile) and not memory.settings.words.enabled:
            raise SourceError(f"{file.name} has no video, and this memory's preset hears no speech")
        seconds = source.describe(1).seconds or 0
        with store.locks.for_files():
            report(STEPS[0], 0)
            if (known := store.streams.with_fingerprint(source.fingerprint())) and known.complete:
                own = store.files.recording_of(known)
                if own and not own.path.samefile(path):
                    detail = f"It is the same as {known.name}."
                    return replace(file, state="duplicate", detail=detail, stream=known.id)
            pipeline = Pipeline(store, memory.models, memory.settings, captions=False)
            if failures := pipeline.run([source], tell_known=False):
                raise failures[0]
        stream = store.streams.with_fingerprint(source.fingerprint())
        if stream is None:
            raise StoreError("the budget leaves no room for it")
        losses = source.losses if isinstance(source, VideoFile) else ""
        detail = f"{losses[:1].upper()}{losses[1:]}." * bool(losses)
        return replace(file, state="added", detail=detail, stream=stream.id)

    def _record(self, file: File, outcome: File) -> None:
        store = self._store
        with store.write():
            if store.files.with_id(file.id or 0) != file:  # it has changed meanwhile
                return
            stream = store.streams.with_id(outcome.stream or 0)
            if stream and outcome.state == "added":  # the row of its former place
                store.files.drop(each for each in store.files.of(stream) if each.state == "missing")
            store.files.save(replace(outcome, stream=stream.id if stream else None))
        if file.is_upload and outcome.state == "duplicate":
            shutil.rmtree(store.files.upload_path(file.key).parent, ignore_errors=True)
        state = "failed" if outcome.state == "failed" else "added"
        self._publish(file, state, source=stream and stream.name, detail=outcome.detail)

    def _publish(self, file: File, state: str, **more: object) -> None:
        self._events.publish("upload", {"name": file.name, "state": state} | more)
