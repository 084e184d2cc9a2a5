"""The streams of a memory: which recording each one is, and how far it has been written."""

import logging
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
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
    """A counter, which is largest for the stream that was written last."""
    file_bytes: int | None = None
    """The size that the file had when it was fingerprinted."""
    stated_seconds: float | None = None
    """The length that its source declares, which may be wrong."""
    camera: str | None = None
    """The name that it shares with the other files of a recorder's camera."""
    file_modified: int | None = None
    """In nanoseconds. With the path and the size, it identifies a file without reading it."""
    packets: str | None = None
    """A digest of the video, sound and subtitle packets, which editing a tag does not change."""
    dated_by_user: bool = False

    @property
    def expected_end(self) -> float:
        return self.end_time if self.complete else max(self.end_time, self.stated_seconds or 0)

    def is_version_of(self, other: "Stream") -> bool:
        """Whether both come from one recording: the same file, or an edited version of it."""
        if self.fingerprint and self.fingerprint == other.fingerprint:
            return True
        if self.packets and (self.packets, self.started_at) == (other.packets, other.started_at):
            return True
        if not self.path or self.path != other.path:
            return False
        # Cameras and scripts reuse a file name for another day's recording.
        apart = self.started_at and other.started_at and abs(self.started_at - other.started_at)
        if not apart or apart.total_seconds() <= max(self.expected_end, other.expected_end):
            return True
        is_another_zone = apart <= FURTHEST_ZONE and not apart % ZONE_STEP
        return is_another_zone and not (self.packets and other.packets)

    def is_as_long_as(self, other: "Stream") -> bool:
        return abs(self.expected_end - other.expected_end) <= 1

    def own_file(self) -> VideoFile | AudioFile | None:
        """Returns its file if the content matches, since a foreign memory may name any path."""
        if not (self.path and Path(self.path).is_file()):
            return None
        if MediaFile(path := Path(self.path)).fingerprint() != self.fingerprint:
            return None
        return VideoFile(path) if self.frames_seen else AudioFile(path)

    def window(self, query: Query) -> TimeRange:
        """Converts the time filters of a query to seconds of this stream."""

        def seconds(when: float | datetime | None, otherwise: float) -> float:
            if isinstance(when, datetime):
                assert self.started_at is not None
                return (when - self.started_at).total_seconds()
            return otherwise if when is None else when

        after, before = seconds(query.after, -math.inf), seconds(query.before, math.inf)
        after, before = max(after, query.within[0]), min(before, query.within[1])
        # Seconds and a date may cross in one stream and not in another; that leaves it empty.
        return (after, before) if after <= before else (math.inf, -math.inf)

    def is_retagged(self, stream: "Stream") -> bool:
        """Whether its file is that of `stream` with edited tags, rather than a second copy."""
        is_a_copy = stream.path and stream.path != self.path and Path(stream.path).exists()
        return bool(self.packets) and self.packets == stream.packets and not is_a_copy

    def date_of(self, time: float) -> str | None:
        if self.started_at is None:
            return None
        return (self.started_at + timedelta(seconds=round(time, 3))).isoformat()

    def local_date_of(self, time: float) -> str | None:
        """Uses this computer's time zone as it was on that date, with daylight saving time."""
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
        """The end is exclusive, unless the range is an instant or reaches the stream's end."""
        is_exclusive = self.start < self.end < self.stream.end_time
        return math.nextafter(self.end, 0) if is_exclusive else self.end


_COLUMNS = [field.name for field in fields(Stream)]
# Most streams of a large memory have the same settings.
_parsed_settings = lru_cache(maxsize=64)(StreamSettings.model_validate_json)


class Streams:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Stream]:
        return list(self._database.until_changed("streams", lambda: self._where("true")))

    def count(self) -> int:
        return int(self._database.value("SELECT count(*) FROM streams"))

    def observed(self) -> list[Stream]:
        """Returns the streams that come from no file."""
        return self._where("fingerprint IS NULL")

    def with_fingerprint(self, fingerprint: str) -> Stream | None:
        return next(iter(self._where("fingerprint = ?", fingerprint)), None)

    def with_name(self, name: str) -> Stream | None:
        return next(iter(self._where("name = ?", storable(name))), None)

    def with_id(self, stream: int) -> Stream | None:
        return next(iter(self._where("id = ?", stream)), None)

    def named(self, name: str) -> Stream:
        """Returns the one stream with this name, or the newest version of the file at this path."""
        first, *others = self.matching(name)
        if others and first.camera:
            raise InputError(
                f"{name!r} has {1 + len(others)} files; name one, such as {first.name}"
            )
        return [first, *others][-1]

    def matching(self, name: str) -> list[Stream]:
        """Returns the stream of this name, a file's versions, a camera's files or a pattern's."""
        if stream := self.with_name(name):
            return [stream]
        if versions := self.all_at_path(str(Path(name.replace("\0", "")).resolve())):
            return versions
        streams, bare = self.all(), name.rstrip("/")
        if files := [each for each in streams if each.camera and bare in _camera_names(each)]:
            return files
        if "*" in name and (alike := [each for each in streams if fnmatchcase(each.name, name)]):
            return alike
        names = {each.camera for each in streams if each.camera} | {each.name for each in streams}
        hint = f"did you mean {nearest(name, names)!r}?" if names else "ingest it first"
        raise InputError(f"the memory has no source {name!r}; {hint}")

    def chosen(self, names: Sequence[str]) -> list[Stream]:
        """Returns the streams that match any of the names, or all if no name is given."""
        matches = {each.id: each for name in names for each in self.matching(name)}
        return list(matches.values()) if names else self.all()

    def selected(self, query: Query) -> list[Stream]:
        """Returns the streams that the query names. A filter by date leaves out undated ones."""
        chosen = self.chosen(query.sources)
        for number in query.possible_dates if chosen else ():
            check_is_no_date(number, end=max(stream.expected_end for stream in chosen))
        if not any(isinstance(when, datetime) for when in (query.after, query.before)):
            return chosen
        if undated := [stream.name for stream in chosen if stream.started_at is None]:
            names = name_some(undated)
            if len(undated) == len(chosen):
                raise InputError(
                    f"no start date is known for {names}; filter by seconds, or ingest with --start"
                )
            log.warning("Left out for want of a start date: %s", names)
        return [stream for stream in chosen if stream.started_at]

    def fingerprints(self, stream: Stream) -> set[str]:
        """Returns its file's fingerprint, and those from before the file grew or was retagged."""
        sql = "SELECT fingerprint FROM earlier_fingerprints WHERE stream = ?"
        earlier = (each for (each,) in self._database.run(sql, stream.id))
        return {stream.fingerprint, *earlier} if stream.fingerprint else set()

    def add_earlier_fingerprint(self, stream: int, fingerprint: str) -> None:
        sql = "INSERT OR IGNORE INTO earlier_fingerprints VALUES (?, ?)"
        self._database.run(sql, stream, fingerprint)

    def with_any(self, fingerprints: set[str]) -> Stream | None:
        """Returns the stream whose file has one of these fingerprints, or else once had one."""
        had = "id IN (SELECT stream FROM earlier_fingerprints WHERE fingerprint = ?)"
        found = (self._where(sql, e) for sql in ("fingerprint = ?", had) for e in fingerprints)
        return next((each[0] for each in found if each), None)

    def recordings_like(self, stream: Stream, fingerprints: set[str]) -> list[Stream]:
        """Returns the streams of the same recording as `stream`, which had these fingerprints."""
        found = [self.with_any(fingerprints), *self.versions_of(stream)]
        return list({each.id: each for each in found if each}.values())

    def at_path(self, path: str) -> Stream | None:
        """Returns the newest version, if the file at this path has changed."""
        return next(reversed(self.all_at_path(path)), None)

    def all_at_path(self, path: str) -> list[Stream]:
        return self._where("path = ?", storable(path))

    def versions_of(self, stream: Stream) -> list[Stream]:
        """Returns them oldest first, with `stream` itself unless it is another memory's."""
        alike = self._where(
            # The limit keeps a folder of identical clips from being quadratic.
            """fingerprint = ? OR path = ? OR id IN
               (SELECT id FROM streams WHERE packets = ? AND started_at IS ? LIMIT 8)""",
            *(stream.fingerprint, stream.path, stream.packets, stream.date_of(0)),
        )
        return [each for each in alike if each.is_version_of(stream)]

    def remove(self, stream: Stream) -> None:
        """Deleting its row cascades to every row that belongs to it."""
        self._database.run("DELETE FROM streams WHERE id = ?", stream.id)

    def reserve_id(self) -> int:
        """A stream needs its id before its first commit, and another may begin meanwhile."""
        sql = """INSERT INTO meta VALUES ('last_stream', 1)
                 ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"""
        return int(self._database.value(sql))

    def free_name(self, name: str, path: Path | None) -> str:
        """Returns `name` if it is unused, or else adds the file's folder, or else a number."""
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
    """A camera that is named in its files' names can also be selected by their folder."""
    return stream.camera, stream.path and camera_folder(Path(stream.path))


def storable(text: str) -> str:
    """Replaces invalid Unicode, which file names may contain and SQLite rejects."""
    return text.encode(errors="replace").decode()


def _stream(row: dict[str, Any]) -> Stream:
    row["settings"] = _parsed_settings(row["settings"])
    row["started_at"] = row["started_at"] and datetime.fromisoformat(row["started_at"])
    row["complete"], row["dated_by_user"] = bool(row["complete"]), bool(row["dated_by_user"])
    return Stream(**row)
