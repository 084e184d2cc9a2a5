"""The segments of the index: their entries, their files, and the search over all of them."""

from __future__ import annotations

import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmmem.config.extras import is_installed
from mmmem.config.settings import ArchiveSettings
from mmmem.errors import StoreError
from mmmem.io.paths import private_file, private_folder
from mmmem.io.terminal import Progress
from mmmem.store.database import Database
from mmmem.store.embeddings import EMBEDDING_TYPE
from mmmem.store.meta import Meta
from mmmem.types import Floats, unit_length

if TYPE_CHECKING:
    from mmmem.store.index.segment import Segment

ENTRY = np.dtype([("id", "<i8"), ("stream", "<i4"), ("time", "<f8"), ("position", "<f4", 3)])
Entries = NDArray[Any]
_NOWHERE = (np.nan,) * 3

INDEX_FOLDER = "index"
Range = tuple[str, int, int]
"""A table, and the first and last id that a segment covers."""
_FROM_ONE_SEGMENT = 8
"""One segment gives at most an eighth of the candidates, as long as the others have enough."""


class Kind(NamedTuple):
    table: str
    """Its ids only rise, and none is reused."""
    sql: str
    """Selects id, stream, time, pose, the embeddings' bytes and their width, given a condition."""
    embedding_type: str


FRAMES = Kind(
    "keyframes",
    """SELECT id, stream, time, pose, CAST(key || crop_keys AS BLOB), length(key) / 2
       FROM keyframes WHERE {}""",
    EMBEDDING_TYPE,
)
PASSAGES = Kind(
    "texts",
    """SELECT id, stream, time, NULL, key, length(key)
       FROM text_keys JOIN texts USING (id) WHERE {}""",
    "i1",
)
_KINDS = {kind.table: kind for kind in (FRAMES, PASSAGES)}
Filter = Callable[[Entries, NDArray[np.int32]], NDArray[np.bool_] | bool]
"""Takes entries and their streams. Returns a mask of those allowed, or one bool for all."""


def in_range(database: Database, kind: Kind, first: int, last: int) -> tuple[Entries, Floats]:
    return _read(database, kind, "id BETWEEN ? AND ?", first, last)


def _read(database: Database, kind: Kind, where: str, *values: Any) -> tuple[Entries, Floats]:
    """Returns entries and unit embeddings. Each crop of a frame is an entry of its own."""
    rows = database.run(kind.sql.format(where), *values)
    if not rows:
        return np.empty(0, ENTRY), np.empty((0, 0), np.float32)
    entries = [(*row[:3], json.loads(row[3])[:3] if row[3] else _NOWHERE) for row in rows]
    packed = b"".join(row[4] for row in rows)
    embeddings = np.frombuffer(packed, kind.embedding_type).reshape(-1, rows[0][5])
    counts = [len(row[4]) // embeddings[0].nbytes for row in rows]
    return np.array(entries, ENTRY).repeat(counts), unit_length(embeddings.astype(np.float32))


class SegmentFiles:
    def __init__(self, database: Database, meta: Meta) -> None:
        self._database, self._meta = database, meta
        self._folder = database.folder and database.folder / INDEX_FOLDER

    def listed(self) -> dict[Range, tuple[int, int]]:
        """Returns the checksum of each segment, and the number of rows that it was built from."""
        rows = self._database.run("SELECT kind, first_id, last_id, checksum, size FROM segments")
        return {row[:3]: row[3:] for row in rows}

    def read(self, range_: Range, checksum: int) -> bytes | None:
        """Returns None if the file is missing or damaged."""
        with suppress(OSError):
            if self._folder:
                content = self._path(range_, checksum).read_bytes()
                return content if zlib.crc32(content) == checksum else None
        return None

    def damaged(self) -> list[Range]:
        """A file that is only missing, as it is from a backup, does not count as damaged."""
        there = set(self._files())
        return [
            range_
            for range_, (checksum, _) in self.listed().items()
            if self._path(range_, checksum) in there and not self.read(range_, checksum)
        ]

    def withdraw_ranges(self, ranges: list[Range]) -> None:
        for each in ranges:
            sql = "DELETE FROM segments WHERE kind = ? AND last_id >= ? AND first_id <= ?"
            self._database.run(sql, *each)

    def write(self, range_: Range, content: bytes, entries: Entries, erasures: int) -> None:
        """Does nothing if anything was forgotten since the rows were read, or if writing fails."""
        database, checksum = self._database, zlib.crc32(content)
        streams = json.dumps(np.unique(entries["stream"]).tolist())
        facts = checksum, len(np.unique(entries["id"])), streams
        with suppress(OSError, StoreError), database.transaction():
            if self._folder and self._meta.erasures() == erasures:
                private_folder(self._folder)
                self.withdraw_ranges([range_])
                database.run("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?)", *range_, *facts)
                private_file(self._path(range_, checksum)).write_bytes(content)
                self._sweep()

    def withdraw(self, streams: Sequence[int] | None = None, kind: str | None = None) -> None:
        """Unlists the segments of these streams and this table. `sweep` deletes their files."""
        sql = """DELETE FROM segments WHERE kind = coalesce(?2, kind) AND (?1 IS NULL OR EXISTS
                 (SELECT 1 FROM json_each(streams)
                  WHERE value IN (SELECT value FROM json_each(?1))))"""
        self._database.run(sql, None if streams is None else json.dumps(streams), kind)

    def sweep(self) -> None:
        with self._database.transaction():
            self._sweep()

    def _sweep(self) -> None:
        kept = {self._path(range_, checksum) for range_, (checksum, _) in self.listed().items()}
        for file in set(self._files()) - kept:
            file.unlink()

    def _files(self) -> Iterator[Path]:
        return self._folder.glob("*.safetensors") if self._folder else iter(())

    def _path(self, range_: Range, checksum: int) -> Path:
        return Path(self._folder or "", f"{range_[0]}-{range_[1]}-{checksum:08x}.safetensors")


class Index:
    def __init__(self, database: Database, meta: Meta) -> None:
        self._database, self._meta = database, meta
        self.files = SegmentFiles(database, meta)
        self.settings: ArchiveSettings | None = None
        self._segments: dict[Range, Segment] = {}
        self._tails: dict[str, tuple[int, Segment]] = {}
        """For each table, the last id that was read and the rows after its last full segment."""
        self._erasures = 0

    def is_in_use(self) -> bool:
        # On macOS, FAISS brings a second OpenMP, which crashes beside PyTorch's.
        if self.settings is None or sys.platform == "darwin":
            return False
        if max(map(self._last_id, _KINDS)) <= self.settings.index_above:  # spares the count
            return False
        has_more = "EXISTS (SELECT 1 FROM {} LIMIT 1 OFFSET ?1)"
        tables = "keyframes INDEXED BY keyframes_by_event", "texts INDEXED BY texts_by_origin"
        sql = f"SELECT {' OR '.join(map(has_more.format, tables))}"
        is_large = partial(self._database.value, sql, most := self.settings.index_above)
        if not self._database.until_changed(("is above", most), is_large):
            return False
        return is_installed("archive", "a quick search of this much footage", "faiss")

    def renew(self, damaged: list[Range]) -> None:
        self.files.withdraw_ranges(damaged)
        self._segments = {}
        self.update()

    def update(self) -> None:
        """Loads or builds the segments that are not in RAM. Call it outside any transaction."""
        if not self.is_in_use():
            return
        from mmmem.store.index.segment import Segment

        if self._erasures != self._meta.erasures():
            self._erasures, self._segments, self._tails = self._meta.erasures(), {}, {}
        if not (wanted := [each for each in self._whole_ranges() if each not in self._segments]):
            return
        listed, self._tails = self.files.listed(), {}
        current = [e for e in wanted if e in listed and not self._is_outdated(e, listed[e][1])]

        def load(range_: Range) -> Segment | None:
            content = self.files.read(range_, listed[range_][0])
            return Segment.from_bytes(content) if content else None

        loaded = zip(current, _threads().map(load, current), strict=True)
        self._segments |= {each: segment for each, segment in loaded if segment}
        if unbuilt := [each for each in wanted if each not in self._segments]:
            self._build(unbuilt)

    def nearest(self, kind: Kind, embedding: Floats, count: int, allowed: Filter) -> Entries:
        """Returns up to `count` entries that still exist, best first by their exact embeddings."""
        segments = [each for (table, *_), each in self._segments.items() if table == kind.table]
        segments.append(self._tail(kind))

        def ask(most: int) -> list[tuple[Floats, Entries]]:
            return list(_threads().map(lambda s: s.nearest(embedding, most, allowed), segments))

        found = ask(share := count // (_FROM_ONE_SEGMENT if segments[_FROM_ONE_SEGMENT:] else 1))
        if share < count and sum(len(scores) for scores, _ in found) < count:  # after a filter
            found = ask(count)
        rough, entries = map(np.concatenate, zip(*found, strict=True))
        best = entries["id"][np.argsort(-rough)[:count]]
        chosen = "id IN (SELECT value FROM json_each(?))"
        entries, embeddings = _read(self._database, kind, chosen, json.dumps(best.tolist()))
        if not len(embeddings):
            return entries
        return entries[np.argsort(-(embeddings @ embedding), kind="stable")]

    def _last_id(self, table: str) -> int:
        sql = "SELECT seq FROM sqlite_sequence WHERE name = ?"
        return int(self._database.value(sql, table) or 0)

    def _whole_ranges(self) -> list[Range]:
        assert self.settings is not None
        size = self.settings.index_segment
        return [
            (table, first, first + size - 1)
            for table in _KINDS
            for first in range(1, self._last_id(table) - size + 2, size)
        ]

    def _is_outdated(self, range_: Range, rows: int) -> bool:
        """Whether a limit has evicted over half of the rows that a segment was built from."""
        limits, (table, first, last) = self._meta.limits(), range_
        sql = f"SELECT count(*) FROM {table} WHERE id BETWEEN ? AND ?"
        return limits.has_any() and self._database.value(sql, first, last) < rows / 2

    def _build(self, ranges: list[Range]) -> None:
        from mmmem.store.index.segment import Segment

        with Progress("Indexing", len(ranges), "segments") as bar:
            for each in ranges:
                entries, embeddings = in_range(self._database, _KINDS[each[0]], *each[1:])
                self._segments[each] = segment = Segment.compressed(entries, embeddings)
                self.files.write(each, segment.to_bytes(), entries, self._erasures)
                bar.advance()

    def _tail(self, kind: Kind) -> Segment:
        from mmmem.store.index.segment import Segment

        ends = (last for table, _, last in self._segments if table == kind.table)
        read, tail = self._tails.get(kind.table) or (max(ends, default=0), Segment())
        if (last := self._last_id(kind.table)) > read:
            tail.add(*in_range(self._database, kind, read + 1, last))
        self._tails[kind.table] = max(read, last), tail
        return tail


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "index")
