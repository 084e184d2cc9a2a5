"""Videos uploaded through the server, which are ingested one at a time and then deleted."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from mmmem.api import Memory
from mmmem.errors import BusyError, LockedError, SourceError, first_line
from mmmem.io.threads import Stopped, ThreadGroup
from mmmem.live.events import Events
from mmmem.live.recorder import Load
from mmmem.sources.sound import Samples
from mmmem.sources.source import SourceInfo
from mmmem.sources.video_file import VideoFile
from mmmem.store.cache import temporary_folder
from mmmem.types import Frame

log = logging.getLogger(__name__)

MOST_WAITING = 3


class Upload(VideoFile):
    """Its file is alone in a folder and has no suffix, so a playlist cannot reach other files."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, ExitStack()
        super().__init__(self.folder.enter_context(temporary_folder()) / "upload")
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.on_sound: Callable[[], None] = lambda: None

    def describe(self, fps: float) -> SourceInfo:
        with self._naming_errors():
            info = super().describe(fps)
        return replace(info, name=self.name, path=None, assumed_zone=None)

    def path_as_named(self) -> Path:
        return Path(self.name)

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        with self._naming_errors():
            for frame in super().frames(fps, longest_side, after):
                self.on_frame(frame)
                yield frame

    def sound(self, track: int | None = None) -> Iterator[tuple[int, Samples]]:
        for piece in super().sound(track):
            self.on_sound()
            yield piece

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            raise SourceError(str(error).replace(str(self.path), self.name)) from None


class Uploads:
    def __init__(self, memory: Memory, threads: ThreadGroup, events: Events, load: Load) -> None:
        self._memory, self._threads, self._events, self._load = memory, threads, events, load
        self._capacity = threading.Semaphore(MOST_WAITING)
        self._waiting: SimpleQueue[Upload] = SimpleQueue()

    @contextmanager
    def receiving(self, name: str) -> Iterator[Upload]:
        """Yields an upload for the caller to write to its `path`, and then queues it."""
        if not self._capacity.acquire(blocking=False):
            raise BusyError(f"{MOST_WAITING} videos are being added; try again when one is done")
        upload = Upload(name)
        try:
            yield upload
        except BaseException:
            self._discard(upload)
            raise
        self._publish(upload, "waiting")
        self._waiting.put(upload)

    def run(self) -> None:
        while True:
            self._threads.pause()
            with suppress(Empty):
                upload = self._waiting.get(timeout=0.2)
                try:
                    self._ingest(upload)
                except Stopped:
                    raise
                except Exception as error:  # one video must not end the watch
                    log.warning("%s is not added: %s", upload.name, first_line(error))
                    self._publish(upload, "failed", detail=first_line(error))
                finally:
                    self._discard(upload)

    def _ingest(self, upload: Upload) -> None:
        seconds = upload.describe(1).seconds

        def on_frame(frame: Frame) -> None:
            self._threads.pause(1 if self._load.shedding == "frames" else 0)  # cameras cannot wait
            self._publish(upload, "adding", done=seconds and round(min(1, frame.time / seconds), 3))

        upload.on_frame, upload.on_sound = on_frame, self._threads.pause
        while True:
            try:
                self._memory.ingest(upload, captions=False)
                break
            except LockedError:  # it was accepted, so it waits for the other program's ingest
                self._threads.pause(1)
        stream = self._memory.store.streams.with_fingerprint(upload.fingerprint())
        self._publish(upload, "added", source=stream and stream.name)

    def _publish(self, upload: Upload, state: str, **more: object) -> None:
        self._events.publish("upload", {"name": upload.name, "state": state} | more)

    def _discard(self, upload: Upload) -> None:
        upload.folder.close()
        self._capacity.release()
