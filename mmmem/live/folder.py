"""Follows a folder of recordings, and queues the files that are new or have changed."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mmmem.errors import StoreError
from mmmem.io.journal import digest
from mmmem.io.threads import ThreadGroup
from mmmem.live.events import Events
from mmmem.sources.discover import recordings_in
from mmmem.sources.library import Library
from mmmem.sources.media_file import modified_of
from mmmem.store.files import File
from mmmem.store.store import Store
from mmmem.store.streams import storable

_SETTLED_SECONDS = 2
_ABSENT = "missing", "removed"
# Polling works on network drives too, which send no notices of changes.
_LEAST_PAUSE_SECONDS, _SHARE_SPENT_SCANNING = 1, 0.05


class Folder:
    def __init__(self, path: Path, store: Store, threads: ThreadGroup, events: Events) -> None:
        self.path, self._store, self._threads, self._events = path, store, threads, events
        self.paths: dict[str, Path] = {}
        """Each file that is there, by its key. A memory's own rows never name what is read."""
        self.library = Library()
        """The last scan's listings. Listing a folder anew for each file would be quadratic."""
        self._last_seen: dict[str, File] = {}

    def run(self) -> None:
        while True:
            started = time.thread_time()
            with suppress(StoreError):  # the next scan tries again
                self._scan()
            spent = time.thread_time() - started
            self._threads.pause(max(_LEAST_PAUSE_SECONDS, spent / _SHARE_SPENT_SCANNING))

    def _scan(self) -> None:
        found = list(self._files(library := Library()))
        self.library = library
        self.paths = {file.key: path for file, path in found}
        seen = {file.key: file for file, _ in found}
        # A file that is being copied is left until it stops changing.
        long_ago = time.time_ns() - _SETTLED_SECONDS * 10**9
        settled = {
            key: file
            for key, file in seen.items()
            if self._last_seen.get(key) == file
            or (not self._last_seen and file.modified < long_ago)
        }
        self._last_seen = seen
        if any(self._changes(settled)):
            with self._store.write():
                for file in list(self._changes(settled)):
                    self._store.files.save(file)
                gone = (e for e in self._store.files.all() if e.state == "missing" and not e.stream)
                self._store.files.drop(gone)
            self._events.publish("library", {})

    def _files(self, library: Library) -> Iterator[tuple[File, Path]]:
        for path in recordings_in(self.path):
            with suppress(OSError):  # it has gone meanwhile
                status, beside = path.stat(), map(Path.stat, library.subtitle_files(path))
                subtitles = digest([(each.st_size, each.st_mtime_ns) for each in beside])[:16]
                key, name = digest(os.fsencode(path).hex()), str(path.relative_to(self.path))
                facts = status.st_size, modified_of(status), subtitles
                if path.is_file():
                    yield File(key, False, storable(name), *facts), path

    def _changes(self, settled: dict[str, File]) -> Iterator[File]:
        known = {each.key: each for each in self._store.files.all() if not each.is_upload}
        removed = {(e.size, e.modified) for e in known.values() if e.state == "removed"}
        for key, new in settled.items():
            if (old := known.get(key)) is None:
                if (new.size, new.modified) not in removed:  # it stays out under another name
                    yield new
            elif old.state == "removed":
                if _facts(old)[:2] != _facts(new)[:2]:  # its row still keeps the old content out
                    yield from (replace(old, key=f"{key} {old.id}"), new)
            elif old.state == "missing" or _facts(old) != _facts(new):
                yield replace(new, id=old.id, stream=old.stream)
        gone = [e for k, e in known.items() if k not in self.paths and e.state not in _ABSENT]
        for old in gone:
            stream = None if old.state == "duplicate" else old.stream
            yield replace(old, state="missing", detail="", stream=stream)
        orphaned = {each.stream for each in gone if each.state == "added"}
        for key, copy in known.items():
            if copy.stream and copy.stream in orphaned and key in self.paths:
                yield replace(settled.get(key, copy), id=copy.id, state="waiting", detail="")


def _facts(file: File) -> tuple[int, int, str]:
    return file.size, file.modified, file.subtitles
