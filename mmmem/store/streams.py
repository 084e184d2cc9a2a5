"""The streams of a memory, each with its resume position and tier state."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from typing import Any

from torch import Tensor

from mmmem.errors import InputError, nearest, stored_content
from mmmem.memory.hierarchy import Hierarchy
from mmmem.settings import StreamSettings
from mmmem.store.database import Database
from mmmem.store.tensors import pack, unpack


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

    @property
    def expected_end(self) -> float:
        return self.end_time if self.complete else max(self.end_time, self.stated_seconds or 0)

    def date_of(self, time: float) -> str | None:
        if self.started_at is None:
            return None
        return (self.started_at + timedelta(seconds=round(time, 3))).isoformat()

    def local_date_of(self, time: float) -> str | None:
        """In this computer's zone as it was then, summer time included."""
        if self.started_at is None:
            return None
        return (self.started_at + timedelta(seconds=time)).astimezone().isoformat("T", "seconds")


_COLUMNS = [field.name for field in fields(Stream)]


class Streams:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Stream]:
        return list(self._database.until_changed("streams", lambda: self._where("true")))

    def with_fingerprint(self, fingerprint: str) -> Stream | None:
        return next(iter(self._where("fingerprint = ?", fingerprint)), None)

    def with_name(self, name: str) -> Stream | None:
        return next(iter(self._where("name = ?", storable(name))), None)

    def named(self, name: str) -> Stream:
        """By its name or its file's path."""
        if found := self.with_name(name) or self.at_path(
            str(Path(name.replace("\0", "")).resolve())
        ):
            return found
        names = [stream.name for stream in self.all()]
        hint = f"did you mean {nearest(name, names)!r}?" if names else "ingest it first"
        raise InputError(f"the memory has no source {name!r}; {hint}")

    def at_path(self, path: str) -> Stream | None:
        """The newest, if the file there has changed."""
        return next(reversed(self._where("path = ?", storable(path))), None)

    def reserve_id(self) -> int:
        """A stream needs it before its first commit, and another may begin meanwhile."""
        sql = """INSERT INTO meta VALUES ('last_stream', 1)
                 ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"""
        return int(self._database.value(sql))

    def free_name(self, name: str, path: Path | None) -> str:
        """`name` if no stream has it, else with its folder, else with a number."""
        with_folder = [f"{path.parent.name}/{name}"] if path else []
        candidates = chain([name], with_folder, (f"{name} ({number})" for number in count(2)))
        return next(storable(each) for each in candidates if self.with_name(each) is None)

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

    def save_state(self, stream: Stream, tensors: dict[str, Tensor]) -> None:
        self._database.run(
            """INSERT INTO stream_states VALUES (?, ?)
               ON CONFLICT DO UPDATE SET tensors = excluded.tensors""",
            stream.id,
            pack(tensors, final=stream.complete),
        )

    def save_newest_jpeg(self, stream: Stream, jpeg: bytes) -> None:
        self._database.run("INSERT OR REPLACE INTO newest_pictures VALUES (?, ?)", stream.id, jpeg)

    def state(self, stream: Stream) -> dict[str, Tensor]:
        sql = "SELECT tensors FROM stream_states WHERE stream = ?"
        return unpack(self._database.value(sql, stream.id))

    def hierarchy(self, stream: Stream) -> Hierarchy:
        hierarchy = Hierarchy(stream.settings, stream.id)
        if stream.frames_seen:
            with stored_content(f"the state of {stream.name}"):
                hierarchy.load_state_dict(self.state(stream))
        return hierarchy

    def newest_jpeg(self, stream: Stream) -> bytes:
        sql = "SELECT jpeg FROM newest_pictures WHERE stream = ?"
        return bytes(self._database.value(sql, stream.id) or b"")

    def _where(self, condition: str, *values: Any) -> list[Stream]:
        sql = f"SELECT {', '.join(_COLUMNS)} FROM streams WHERE {condition} ORDER BY id"
        rows = self._database.run(sql, *values)
        return [_stream(dict(zip(_COLUMNS, row, strict=True))) for row in rows]


def storable(text: str) -> str:
    """File names need not be valid Unicode, and SQLite's texts must."""
    return text.encode(errors="replace").decode()


# The streams of an archive share a few settings.
_parsed_settings = lru_cache(maxsize=64)(StreamSettings.model_validate_json)


@stored_content("the list of streams")
def _stream(row: dict[str, Any]) -> Stream:
    row["settings"] = _parsed_settings(row["settings"])
    row["started_at"] = row["started_at"] and datetime.fromisoformat(row["started_at"])
    row["complete"] = bool(row["complete"])
    return Stream(**row)
