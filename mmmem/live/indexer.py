"""Takes uploads, and ingests them and a folder's files one at a time. The queue is stored."""

import logging
import secrets
import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

from mmmem.api import Memory
from mmmem.errors import (
    DriveError,
    LockedError,
    ModelError,
    SourceError,
    StaleError,
    StoreError,
    first_line,
)
from mmmem.ingest.pipeline import Pipeline
from mmmem.io.journal import digest
from mmmem.io.paths import private_file, private_folder
from mmmem.io.threads import Stopped, ThreadGroup
from mmmem.live.events import Events
from mmmem.live.folder import Folder
from mmmem.live.queued_file import STEPS, queued_file, share_done
from mmmem.live.recorder import Load
from mmmem.sources.media_file import AudioFile, MediaFile
from mmmem.sources.video_file import VideoFile
from mmmem.store.files import File
from mmmem.store.store import Store
from mmmem.store.streams import storable

log = logging.getLogger(__name__)

_ARRIVING = ".arriving"
_STEP_OF_PROGRESS, _RETRY_SECONDS = 0.01, 60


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
        self._retries: dict[int, float] = {}
        """When each failed file is tried again, if the cause may pass."""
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
        files, version = self._store.files, None
        for each in (each for each in files.all() if each.state == "failed"):
            if not each.is_upload or files.upload_path(each.key).exists():
                self._retries[each.id or 0] = 0
        while True:
            self._threads.pause(0.2)
            paths = self._folder.paths if self._folder else {}
            with suppress(StoreError):
                if due := [n for n, at in self._retries.items() if at <= monotonic()]:
                    with self._store.write():
                        files.retry_failed(due)
                    self._retries = {n: at for n, at in self._retries.items() if n not in due}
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
                outcome = self._ingest(file := self._identified(file, path), path)
            except Stopped:
                raise
            except (_PausedError, LockedError, StaleError):  # another writer goes first
                return False
            except Exception as error:  # one video must not end the others
                outcome = replace(file, state="failed", detail=storable(first_line(error)))
                log.warning("%s is not added: %s", file.name, outcome.detail)
                if isinstance(error, OSError | ModelError | DriveError):
                    self._retries[file.id or 0] = monotonic() + _RETRY_SECONDS
            finally:
                self.progress = {}
            self._record(file, outcome)
        return file.is_upload or not files.has_waiting_upload()

    def _identified(self, file: File, path: Path) -> File:
        known = replace(file, content=digest(MediaFile(path).fingerprint()))
        with self._store.write():
            if self._store.files.with_id(file.id or 0) != file:
                raise _PausedError
            self._store.files.save(known)
        return known

    def _ingest(self, file: File, path: Path) -> File:
        memory, store, seconds = self._memory, self._store, 0.0
        steps = len(STEPS) if memory.settings.words.enabled else 1

        def report(step: str, reached: float) -> None:
            self._threads.pause(1 if self._load.shedding == "frames" else 0)  # cameras cannot wait
            if self._pausing.locked():
                raise _PausedError
            done = share_done(step, reached, seconds, steps)
            if done >= self.progress.get("done", -1) + _STEP_OF_PROGRESS:
                self.progress = {"id": file.id, "step": step, "done": round(min(done, 0.99), 3)}
                self._publish(file, "adding", step=step, done=self.progress["done"])

        library = self._folder.library if self._folder and not file.is_upload else None
        source = queued_file(path, file.name if file.is_upload else None, report, library)
        if not file.is_upload and store.files.is_removed(source):
            return replace(file, state="removed", name="", stream=None)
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
                if not (own or file.is_upload):  # another recording may now have its old path
                    store.streams.save(replace(known, path=storable(str(path.resolve()))))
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
        if file.is_upload and stream and store.marks.of(stream.id, "forgotten"):
            with store.locks.for_erasing():
                store.files.cut_forgotten(store.streams, store.marks)
        if outcome.state == "removed":
            self._events.publish("library", {})
            return
        state = "failed" if outcome.state == "failed" else "added"
        self._publish(file, state, source=stream and stream.name, detail=outcome.detail)

    def _publish(self, file: File, state: str, **more: object) -> None:
        self._events.publish("upload", {"name": file.name, "state": state} | more)
