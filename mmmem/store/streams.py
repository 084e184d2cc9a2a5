"""The streams of a memory: which recording each is, and how far it has been written."""

import logging
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from mmmem.config.settings import StreamSettings
from mmmem.errors import InputError, name_some, nearest, stored_content
from mmmem.io.times import MAX_TIME, check_is_no_date, format_seconds
from mmmem.sources.dates import FURTHEST_ZONE, ZONE_STEP, camera_folder
from mmmem.sources.media_file import AudioFile, MediaFile
from mmmem.sources.video_file import VideoFile
from mmmem.store.database import Database
from mmmem.types import Query, TimeRange

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stream:
    id: int
    name: str
    settings: StreamSettings
    path: str | None = None
    fingerprint: str | None = None
    """None for a stream of observed frames."""
    started_at: datetime | None = None
    """The date of time 0."""
    world: str | None = None
    """The coordinate frame of its poses."""
    first_time: float = 0.0
    last_time: float = 0.0
    """The time of the last frame written, after which an ingest resumes."""
    end_time: float = 0.0
    frames_seen: int = 0
    frames_encoded: int = 0
    complete: bool = False
    last_write: int = 0
    """Largest for the stream that was written last."""
    file_bytes: int | None = None
    """How much of the file the fingerprint is of."""
    stated_seconds: float | None = None
    """The length that its source declares, which may be wrong."""
    camera: str | None = None
    """The name that it shares with the other files of a recorder's camera."""
    file_modified: int | None = None
    """Nanoseconds. With the path and the size, it tells a known file without reading it."""
    packets: str | None = None
    """A digest of its pictures, sound and subtitles, which stays when a tag is edited."""
    dated_by_user: bool = False

    @property
    def expected_end(self) -> float:
        return self.end_time if self.complete else max(self.end_time, self.stated_seconds or 0)

    def is_version_of(self, other: "Stream") -> bool:
        """Whether both are of one recording: the same file, or what it was changed into."""
        if self.fingerprint and self.fingerprint == other.fingerprint:
            return True
        if self.packets and (self.packets, self.started_at) == (other.packets, other.started_at):
            return True
        if not self.path or self.path != other.path:
            return False
        # Cameras and scripts use a name again for another day's recording.
        apart = self.started_at and other.started_at and abs(self.started_at - other.started_at)
        if not apart or apart.total_seconds() <= max(self.expected_end, other.expected_end):
            return True
        is_another_zone = apart <= FURTHEST_ZONE and not apart % ZONE_STEP
        return is_another_zone and not (self.packets and other.packets)

    def is_as_long_as(self, other: "Stream") -> bool:
        return abs(self.expected_end - other.expected_end) <= 1

    def own_file(self) -> VideoFile | AudioFile | None:
        """By its content, since a memory from someone else may name any file here."""
        if not (self.path and Path(self.path).is_file()):
            return None
        if MediaFile(path := Path(self.path)).fingerprint() != self.fingerprint:
            return None
        return VideoFile(path) if self.frames_seen else AudioFile(path)

    def window(self, query: Query) -> TimeRange:
        """The time filters of a query, in its own seconds."""

        def seconds(when: float | datetime | None, otherwise: float) -> float:
            if isinstance(when, datetime):
                assert self.started_at is not None
                return (when - self.started_at).total_seconds()
            return otherwise if when is None else when

        after, before = seconds(query.after, -math.inf), seconds(query.before, math.inf)
        # Seconds and a date may cross in one stream and not in another; that leaves it empty.
        return (after, before) if after <= before else (math.inf, -math.inf)

    def is_tagged_anew(self, stream: "Stream") -> bool:
        """Whether its file is that of `stream` with other tags, and no copy beside it."""
        is_in_its_place = stream.path == self.path or not (
            stream.path and Path(stream.path).exists()
        )
        return bool(self.packets) and self.packets == stream.packets and is_in_its_place

    def date_of(self, time: float) -> str | None:
        if self.started_at is None:
            return None
        return (self.started_at + timedelta(seconds=round(time, 3))).isoformat()

    def local_date_of(self, time: float) -> str | None:
        """In this computer's zone as it was then, summer time included."""
        if self.started_at is None:
            return None
        return (self.started_at + timedelta(seconds=time)).astimezone().isoformat("T", "seconds")


class Stretch(NamedTuple):
    """A time range of one stream, in seconds."""

    stream: Stream
    start: float
    end: float

    def __str__(self) -> str:
        end = "the end" if self.end >= MAX_TIME else format_seconds(self.end)
        return f"{format_seconds(self.start)}-{end} of {self.stream.name}"

    def last_instant(self) -> float:
        """What begins as it ends is not part of it."""
        return (
            math.nextafter(self.end, 0)
            if self.start < self.end < self.stream.end_time
            else self.end
        )


_COLUMNS = [field.name for field in fields(Stream)]


class Streams:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Stream]:
        return list(self._database.until_changed("streams", lambda: self._where("true")))

    def observed(self) -> list[Stream]:
        """Those that come from no file."""
        return self._where("fingerprint IS NULL")

    def with_fingerprint(self, fingerprint: str) -> Stream | None:
        return next(iter(self._where("fingerprint = ?", fingerprint)), None)

    def with_name(self, name: str) -> Stream | None:
        return next(iter(self._where("name = ?", storable(name))), None)

    def with_id(self, stream: int) -> Stream | None:
        return next(iter(self._where("id = ?", stream)), None)

    def named(self, name: str) -> Stream:
        """By its name or its file's path."""
        first, *others = self.matching(name)
        if others and first.camera:
            raise InputError(
                f"{name!r} has {1 + len(others)} files; name one, such as {first.name}"
            )
        return [first, *others][-1]

    def matching(self, name: str) -> list[Stream]:
        """The stream of this name, or all versions of the file at this path, or a camera's."""
        if stream := self.with_name(name):
            return [stream]
        if versions := self.all_at_path(str(Path(name.replace("\0", "")).resolve())):
            return versions
        streams, bare = self.all(), name.rstrip("/")
        if segments := [each for each in streams if each.camera and bare in _camera_names(each)]:
            return segments
        names = {each.camera for each in streams if each.camera} | {each.name for each in streams}
        hint = f"did you mean {nearest(name, names)!r}?" if names else "ingest it first"
        raise InputError(f"the memory has no source {name!r}; {hint}")

    def chosen(self, names: Sequence[str]) -> list[Stream]:
        """Those that match any of the names, or without a name all."""
        matches = {each.id: each for name in names for each in self.matching(name)}
        return list(matches.values()) if names else self.all()

    def selected(self, query: Query) -> list[Stream]:
        """Those that the query names, and whose times its filters can be held against."""
        chosen = self.chosen(query.sources)
        for number in query.possible_dates if chosen else ():
            check_is_no_date(number, end=max(stream.expected_end for stream in chosen))
        return _datable(chosen, query)

    def fingerprints(self, stream: Stream) -> set[str]:
        """Of its file as it is, and as it was before it grew or was tagged anew."""
        sql = "SELECT fingerprint FROM earlier_fingerprints WHERE stream = ?"
        earlier = (each for (each,) in self._database.run(sql, stream.id))
        return {stream.fingerprint, *earlier} if stream.fingerprint else set()

    def add_earlier_fingerprint(self, stream: int, fingerprint: str) -> None:
        sql = "INSERT OR IGNORE INTO earlier_fingerprints VALUES (?, ?)"
        self._database.run(sql, stream, fingerprint)

    def with_any(self, fingerprints: set[str]) -> Stream | None:
        """The one whose file has one of these fingerprints, or else had one."""
        had = "id IN (SELECT stream FROM earlier_fingerprints WHERE fingerprint = ?)"
        found = (self._where(sql, e) for sql in ("fingerprint = ?", had) for e in fingerprints)
        return next((each[0] for each in found if each), None)

    def recordings_like(self, stream: Stream, fingerprints: set[str]) -> list[Stream]:
        """Those of the recording that `stream`, which has had these fingerprints, is of."""
        found = [self.with_any(fingerprints), *self.versions_of(stream)]
        return list({each.id: each for each in found if each}.values())

    def at_path(self, path: str) -> Stream | None:
        """The newest, if the file there has changed."""
        return next(reversed(self.all_at_path(path)), None)

    def all_at_path(self, path: str) -> list[Stream]:
        return self._where("path = ?", storable(path))

    def versions_of(self, stream: Stream) -> list[Stream]:
        """Oldest first. `stream` may be another memory's; if it is this one's, it is among them."""
        alike = self._where(
            # The limit keeps a folder of identical clips from being quadratic.
            """fingerprint = ? OR path = ? OR id IN
               (SELECT id FROM streams WHERE packets = ? AND started_at IS ? LIMIT 8)""",
            *(stream.fingerprint, stream.path, stream.packets, stream.date_of(0)),
        )
        return [each for each in alike if each.is_version_of(stream)]

    def remove(self, stream: Stream) -> None:
        """With every row that belongs to it."""
        self._database.run("DELETE FROM streams WHERE id = ?", stream.id)

    def reserve_id(self) -> int:
        """A stream needs it before its first commit, and another may begin meanwhile."""
        sql = """INSERT INTO meta VALUES ('last_stream', 1)
                 ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"""
        return int(self._database.value(sql))

    def free_name(self, name: str, path: Path | None) -> str:
        """`name` if no stream has it, else with its folder, else with a number."""
        for plain in name, *([f"{path.parent.name}/{name}"] if path else []):
            if self.with_name(plain) is None:
                return storable(plain)

        def is_free(number: int) -> bool:
            return self.with_name(f"{name} ({number})") is None

        # Some recorders give every file one name, so trying each number would be quadratic.
        free = next(2**power for power in count(1) if is_free(2**power))
        numbers = range(free // 2 + 1, free)
        return storable(f"{name} ({numbers.start + bisect_left(numbers, True, key=is_free)})")

    def save(self, stream: Stream) -> None:
        row = vars(stream) | {
            "settings": stream.settings.model_dump_json(),
            "started_at": stream.date_of(0),
            "path": stream.path and storable(stream.path),
        }
        self._database.run(
            f"INSERT INTO streams ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) "
            f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _COLUMNS)}",
            *row.values(),
        )

    def lengthen(self, stream: Stream, end: float) -> None:
        sql = "UPDATE streams SET end_time = max(end_time, ?) WHERE id = ?"
        self._database.run(sql, end, stream.id)

    def next_write(self) -> int:
        return int(self._database.value("SELECT coalesce(max(last_write), 0) + 1 FROM streams"))

    def _where(self, condition: str, *values: Any) -> list[Stream]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM streams WHERE {condition} ORDER BY id"
        rows = self._database.run(sql, *values)
        with stored_content("the list of streams"):
            return [_stream(dict(zip(_COLUMNS, row, strict=True))) for row in rows]


def _camera_names(stream: Stream) -> tuple[str | None, ...]:
    """A camera that is named in its files' names is also known by their folder."""
    return stream.camera, stream.path and camera_folder(Path(stream.path))


def storable(text: str) -> str:
    """File names need not be valid Unicode, and SQLite's texts must."""
    return text.encode(errors="replace").decode()


# The streams of an archive share a few settings.
_parsed_settings = lru_cache(maxsize=64)(StreamSettings.model_validate_json)


def _stream(row: dict[str, Any]) -> Stream:
    row["settings"] = _parsed_settings(row["settings"])
    row["started_at"] = row["started_at"] and datetime.fromisoformat(row["started_at"])
    row["complete"], row["dated_by_user"] = bool(row["complete"]), bool(row["dated_by_user"])
    return Stream(**row)


def _datable(streams: list[Stream], query: Query) -> list[Stream]:
    if not any(isinstance(when, datetime) for when in (query.after, query.before)):
        return streams
    if undated := [stream.name for stream in streams if stream.started_at is None]:
        names = name_some(undated)
        if len(undated) == len(streams):
            raise InputError(
                f"no start date is known for {names}; filter by seconds, or ingest with --start"
            )
        log.warning("Left out for want of a start date: %s", names)
    return [stream for stream in streams if stream.started_at]
