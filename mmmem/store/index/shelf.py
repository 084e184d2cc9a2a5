"""The files of the segments. The database lists each with its checksum, and any other is stale."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmmem.errors import StoreError
from mmmem.paths import private_file, private_folder
from mmmem.store.database import Database
from mmmem.store.index.entries import Entries
from mmmem.store.meta import Meta

INDEX_FOLDER = "index"
Range = tuple[str, int, int]
"""A table, and its first and last id."""


class Shelf:
    def __init__(self, database: Database, meta: Meta) -> None:
        self._database, self._meta = database, meta
        self._folder = database.folder and database.folder / INDEX_FOLDER

    def listed(self) -> dict[Range, tuple[int, int]]:
        """The checksum of each, and how many rows it was made of."""
        rows = self._database.run("SELECT kind, first_id, last_id, checksum, size FROM segments")
        return {row[:3]: row[3:] for row in rows}

    def read(self, range_: Range, checksum: int) -> bytes | None:
        """None if it is missing or damaged."""
        with suppress(OSError):
            if self._folder:
                content = self._path(range_, checksum).read_bytes()
                return content if zlib.crc32(content) == checksum else None
        return None

    def damaged(self) -> list[Range]:
        """A file that is merely missing, as from a backup, is not."""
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
        """Not if something was forgotten since its keys were read, nor if it cannot be written."""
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
        """Those that hold keys of these streams and of this table. `sweep` deletes their files."""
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
