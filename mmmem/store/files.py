"""The library's files: the queue of those that wait, what became of each, and the uploads kept."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from mmmem.errors import SourceError
from mmmem.io.journal import digest
from mmmem.sources.cutting import cut_from, cut_out
from mmmem.sources.media_file import AudioFile, MediaFile
from mmmem.sources.video_file import VideoFile
from mmmem.store.database import Database
from mmmem.store.marks import Marks
from mmmem.store.streams import Stream, Streams

log = logging.getLogger(__name__)

State = Literal["waiting", "added", "duplicate", "failed", "missing", "removed"]
UPLOADS_FOLDER = "videos"


@dataclass(frozen=True)
class File:
    key: str
    is_upload: bool
    name: str
    size: int
    modified: int = 0
    subtitles: str = ""
    """A digest of the subtitle files beside it."""
    content: str = ""
    """A digest of its fingerprint. It links a file to a stream that is still being written."""
    state: State = "waiting"
    detail: str = ""
    """A message, or for a removed file a digest of its packets."""
    stream: int | None = None
    id: int | None = None


_COLUMNS = ", ".join(each.name for each in fields(File))


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[File]:
        return self._where("true")

    def with_id(self, file: int) -> File | None:
        return next(iter(self._where("id = ?", file)), None)

    def of(self, stream: Stream) -> list[File]:
        condition = "stream = ? OR content = ? AND state != 'removed'"
        return self._where(condition, stream.id, digest(stream.fingerprint))

    def is_removed(self, source: MediaFile) -> bool:
        """Whether it has the content of a removed file, or its packets under other tags."""
        if not self._where("state = 'removed' LIMIT 1"):  # spares reading its packets
            return False
        if self._where("content = ? AND state = 'removed' LIMIT 1", digest(source.fingerprint())):
            return True
        return bool(self._where("detail = ? AND state = 'removed' LIMIT 1", digest(source.packets)))

    def retry_failed(self, ids: Iterable[int]) -> None:
        sql = "UPDATE files SET state = 'waiting', detail = '' WHERE id = ? AND state = 'failed'"
        for each in ids:
            self._database.run(sql, each)

    def waiting(self) -> list[File]:
        """Uploads come first, since someone waits for them."""
        return self._where("state = 'waiting' ORDER BY is_upload DESC, id")

    def has_waiting_upload(self) -> bool:
        return bool(self._where("is_upload AND state = 'waiting' LIMIT 1"))

    def is_queued(self, name: str) -> bool:
        return bool(self._where("state = 'waiting' AND name = ? LIMIT 1", name))

    def unsettled(self, count: int) -> list[File]:
        """Those that have not become a video of their own, with the failures first."""
        condition = """state IN ('failed', 'duplicate', 'waiting')
                       ORDER BY state = 'waiting', is_upload DESC, id LIMIT ?"""
        return self._where(condition, count)

    def counts(self) -> Counter[str]:
        return Counter(dict(self._database.run("SELECT state, count(*) FROM files GROUP BY 1")))

    def save(self, file: File) -> None:
        marks = ", ".join("?" * len(fields(File)))
        self._database.run(f"REPLACE INTO files ({_COLUMNS}) VALUES ({marks})", *astuple(file))

    def drop(self, files: Iterable[File]) -> None:
        for file in files:
            self._database.run("DELETE FROM files WHERE id = ?", file.id)

    def remove(self, files: Iterable[File], packets: str | None = None) -> None:
        """Erases their names, and keeps them from being added again."""
        sql = (
            "UPDATE files SET state = 'removed', name = '', detail = ?, stream = NULL WHERE id = ?"
        )
        for file in files:
            self._database.run(sql, digest(packets) if packets else "", file.id)

    def acknowledge(self, file: File) -> None:
        """Takes a duplicate off the list. It then counts as another place of its video."""
        self._database.run("UPDATE files SET state = 'added', detail = '' WHERE id = ?", file.id)

    def upload_path(self, key: str) -> Path:
        """It is alone in its folder and has no suffix, so a playlist cannot reach other files."""
        assert self._database.folder is not None
        return self._database.folder / UPLOADS_FOLDER / re.sub(r"\W", "_", f"{key:_<1}") / "upload"

    def sweep(self) -> None:
        """Deletes the uploads that have been removed."""
        for file in self._where("is_upload AND state = 'removed'") if self._database.folder else ():
            if (folder := self.upload_path(file.key).parent).exists():
                shutil.rmtree(folder)
            self.drop([file])

    def recording_of(self, stream: Stream) -> VideoFile | AudioFile | None:
        """The stream's own file or its upload, if one is at hand and still has the same content."""
        if own := stream.own_file():
            return own
        uploads = (each for each in self.of(stream) if each.is_upload and self._database.folder)
        return next(filter(None, (self._upload(each, stream) for each in uploads)), None)

    def cut_forgotten(self, streams: Streams, marks: Marks) -> None:
        """Removes forgotten ranges from the uploads. One that cannot be cut is deleted."""
        uploads = self._where("is_upload AND state IN ('added', 'failed')")
        for file in uploads if self._database.folder else ():
            ranges = marks.of(file.stream or 0, "forgotten")
            stream = streams.with_id(file.stream or 0) if ranges else None
            if stream and (upload := self._upload(file, stream)):
                try:
                    if cut_from(upload.path) != (stream.fingerprint, ranges):
                        cut_out(upload, stream.fingerprint or "", ranges)
                except ValueError as error:
                    log.warning("The copy of %s cannot be cut (%s), so it goes", file.name, error)
                    upload.path.unlink()

    def _upload(self, file: File, stream: Stream) -> VideoFile | AudioFile | None:
        if not (path := self.upload_path(file.key)).is_file():
            return None
        with suppress(SourceError, ValueError):
            cut = cut_from(path)
            if (cut[0] if cut else MediaFile(path).fingerprint()) == stream.fingerprint:
                return VideoFile(path) if stream.frames_seen else AudioFile(path)
        return None

    def _where(self, condition: str, *values: Any) -> list[File]:
        rows = self._database.run(f"SELECT {_COLUMNS} FROM files WHERE {condition}", *values)
        return [File(*row) for row in rows]
