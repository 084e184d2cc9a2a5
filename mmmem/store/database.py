"""The SQLite file of a memory: creating it, checking its format, transactions and errors."""

import os
import sqlite3
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from filelock import FileLock

from mmmem.errors import DamageError, StoreError, first_line

FORMAT_VERSION = 1
FILE_NAME = "memory.sqlite"
APPLICATION_ID = int.from_bytes(b"mmem")
_BUSY_SECONDS, _MOST_RESULTS = 30, 1000
# With small pages, keys and pictures fill whole pages of their own, and dropping one frees those.
_PAGE_BYTES = 1024
_OLDEST_SQLITE = 3, 35
_WAYS_OUT = {
    "SQLITE_FULL": "make room on the disk, or in the temporary folder, and run it again",
    "SQLITE_BUSY": "another program is busy with it, so try again later",
}

Result = TypeVar("Result")


def holds_memory(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


class Database:
    def __init__(self, folder: Path | None, create: bool = True) -> None:
        """Without a folder, the database is in RAM."""
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}; install one with 3.35 or later"
            )
        self.folder = folder
        self._transactions = 0
        self._results: tuple[object, dict[Hashable, Any]] = None, {}
        if folder is not None and not holds_memory(folder):
            if not create:
                problem = "is not a memory" if folder.exists() else "does not exist"
                way_out = "make one with: mmmem ingest SOURCE --memory DIR"
                raise StoreError(f"{folder} {problem}; {way_out}")
            new_memory(folder, _write_tables)
        with self._explained():
            self._connection = sqlite3.connect(
                _address(folder) if folder else ":memory:",
                uri=True,
                timeout=_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._prepare()
            except BaseException:
                self._connection.close()
                raise

    def _prepare(self) -> None:
        if self.folder is None:
            _create_tables(self._connection)
            self.run("PRAGMA temp_store = MEMORY")
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise StoreError(f"{self.folder} is not a memory: its {FILE_NAME} is not mmmem's")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise StoreError(
                f"{self.folder} was written by a newer mmmem (format {version}; "
                f"this one reads up to {FORMAT_VERSION}); upgrade mmmem to open it"
            )
        self.run("PRAGMA foreign_keys = ON")

    def run(self, sql: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """One consistent view while an ingester goes on."""
        self.run("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._transactions += 1
            self._connection.rollback()

    @contextmanager
    def in_a_hurry(self) -> Iterator[None]:
        """For a write that is better left out than waited for."""
        self.run("PRAGMA busy_timeout = 50")
        try:
            yield
        finally:
            self.run(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def version(self) -> tuple[int, int]:
        """Differs after any connection has written, and after a rollback."""
        own = self._connection.total_changes + self._transactions
        return self.value("PRAGMA data_version"), own

    def until_changed(self, name: Hashable, read: Callable[[], Result]) -> Result:
        """What `read` gives, which is called again only after a write."""
        if (version := self.version()) != self._results[0] or len(self._results[1]) > _MOST_RESULTS:
            self._results = version, {}
        if name not in (results := self._results[1]):
            results[name] = read()
        return cast(Result, results[name])

    def is_writable(self) -> bool:
        return self.folder is None or os.access(self.folder, os.W_OK)

    def size_bytes(self) -> int:
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def used_bytes(self) -> int:
        free = self.value("PRAGMA freelist_count") * self.value("PRAGMA page_size")
        return self.size_bytes() - int(free)

    def release_free_pages(self) -> None:
        # Python runs one step of this statement, and a step releases one page.
        for _ in range(self.value("PRAGMA freelist_count")):
            self.run("PRAGMA incremental_vacuum(1)")

    def keep_log_short(self) -> None:
        self.run("PRAGMA wal_autocheckpoint = 1")
        self.run("PRAGMA journal_size_limit = 0")

    def empty_log(self) -> bool:
        """False if a reader stood in the way."""
        return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()

    def damage(self, cause: str) -> DamageError:
        return DamageError(
            f"the memory {self.folder} is damaged ({cause}); restore a backup, or ingest again"
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise StoreError(f"cannot use the memory ({error}); open it again") from error
        except sqlite3.Error as error:
            # Python's own errors, as for a text that is no UTF-8, have no name.
            name = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            has_other_tables = str(error).startswith(("no such table", "no such column"))
            if has_other_tables or name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self.damage(first_line(error)) from error
            way_out = _WAYS_OUT.get(name, "check its permissions and disk")
            raise StoreError(f"cannot use the memory {self.folder} ({error}); {way_out}") from error


def _address(folder: Path) -> str:
    """Even a reader of a log must create files, so a folder that allows none is read without."""
    frozen = not os.access(folder, os.W_OK) and not (folder / f"{FILE_NAME}-wal").exists()
    return (folder / FILE_NAME).absolute().as_uri() + ("?immutable=1" if frozen else "")


def new_memory(folder: Path, write: Callable[[Path], object]) -> None:
    """The file appears whole or not at all, so nobody meets a memory without its tables."""
    try:
        if folder.is_file() or (folder.is_dir() and any(map(_is_foreign, folder.iterdir()))):
            raise StoreError(f"{folder} exists and is not a memory; name a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{FILE_NAME}.lock"):
            if not holds_memory(folder):
                unfinished = folder / f"{FILE_NAME}.part"
                for leftover in folder.glob(f"{unfinished.name}*"):
                    leftover.unlink()
                try:
                    write(unfinished)
                    with closing(sqlite3.connect(unfinished)) as connection:
                        connection.execute("PRAGMA journal_mode = WAL")
                    unfinished.replace(folder / FILE_NAME)
                finally:
                    unfinished.unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot create the memory {folder} ({error}); name another") from error


def _is_foreign(entry: Path) -> bool:
    return not entry.name.startswith((".", FILE_NAME))


def _write_tables(file: Path) -> None:
    with closing(sqlite3.connect(file)) as connection:
        _create_tables(connection)


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.executescript(
        f"""
        PRAGMA page_size = {_PAGE_BYTES};
        PRAGMA auto_vacuum = INCREMENTAL;
        PRAGMA application_id = {APPLICATION_ID};
        PRAGMA user_version = {FORMAT_VERSION};
        BEGIN;
        {Path(__file__).with_name("schema.sql").read_text()}
        COMMIT;
        """
    )
