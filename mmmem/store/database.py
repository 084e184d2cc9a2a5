"""The SQLite file of a memory: creating it, migrating it, transactions and errors."""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import apsw

from mmmem.errors import DamageError, StoreError, first_line
from mmmem.io.paths import file_lock, make_private, private_file, private_folder

FORMAT_VERSION = 4
FILE_NAME = "memory.sqlite"
APPLICATION_ID = int.from_bytes(b"mmem")
_BUSY_SECONDS, _MAX_CACHED = 30, 1000
# With small pages, embeddings and images fill whole pages, so deleting one frees those pages.
_PAGE_BYTES = 1024
_WAYS_OUT: dict[type, str] = {
    apsw.FullError: "make room on the disk, or in the temporary folder, and run it again",
    apsw.BusyError: "another program is busy with it, so try again later",
}

Result = TypeVar("Result")


def holds_memory(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def connect(address: Path | str) -> apsw.Connection:
    """Opens a file or a URI. It never creates a file, which would get default permissions."""
    uri = address.absolute().as_uri() if isinstance(address, Path) else address
    connection = apsw.Connection(uri, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
    connection.set_busy_timeout(_BUSY_SECONDS * 1000)
    return connection


def is_in_use(file: Path) -> bool:
    """Whether any program has this database open."""
    try:
        with closing(connect(file)) as connection:
            connection.set_busy_timeout(0)
            connection.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").fetchall()
    except apsw.Error as error:
        return isinstance(error, apsw.BusyError)
    return False


class Database:
    def __init__(self, folder: Path | None, create: bool = True, migrate: bool = True) -> None:
        """Without a `folder`, the database is in RAM.

        A file of an earlier format is migrated. If it cannot be written, or without `migrate`, it
        is left unchanged and a migrated copy is read instead.
        """
        self.folder = folder
        self._transactions, self._is_a_copy, self._may_migrate = 0, False, migrate
        self._columns: dict[str, list[str]] = {}
        self._results: tuple[object, dict[Hashable, Any]] = None, {}
        if folder is not None and not holds_memory(folder):
            if not create:
                problem = "is not a memory" if folder.exists() else "does not exist"
                way_out = "make one with: mmmem ingest SOURCE --memory DIR"
                raise StoreError(f"{folder} {problem}; {way_out}")
            new_memory(folder, _write_tables)
        with self._explained():
            self._connection = connect(_address(folder) if folder else ":memory:")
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
        if self.folder and version < FORMAT_VERSION:
            if self._may_migrate and self.is_writable():
                self._migrate()
                for path in self.folder, *self.folder.iterdir():
                    make_private(path)
            else:
                self._read_a_migrated_copy()
        self.run("PRAGMA foreign_keys = ON")

    def _migrate(self) -> None:
        with self.transaction():
            for version in range(self.value("PRAGMA user_version") + 1, FORMAT_VERSION + 1):
                self.run((Path(__file__).parent / f"migrations/{version}.sql").read_text())
                self.run(f"PRAGMA user_version = {version}")

    def _read_a_migrated_copy(self) -> None:
        with closing(self._connection) as original:
            self._connection = connect("")  # a temporary file, which SQLite unlinks at once
            with self._connection.backup("main", original, "main") as backup:
                backup.step()
        self._migrate()
        self.run("PRAGMA query_only = ON")
        self._is_a_copy = True

    def run(self, sql: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """Returns the first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def columns(self, table: str) -> list[str]:
        """Returns no names if there is no such table."""
        if not self._columns.get(table):
            self._columns[table] = [row[1] for row in self.run(f"PRAGMA table_info({table})")]
        return self._columns[table]

    def insert(self, table: str, row: dict[str, Any]) -> int:
        """Adds the row, or replaces one that has the same primary key. Returns its rowid."""
        names, marks = ", ".join(row), ", ".join("?" * len(row))
        sql = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks}) RETURNING rowid"
        return int(self.value(sql, *row.values()))

    def copy_rows(
        self, source: "Database", table: str, where: str, *values: Any, **changes: object
    ) -> list[int]:
        """Copies another database's rows, with `changes` to some columns. Returns their ids."""
        columns = [name for name in source.columns(table) if name != "id"]
        rows = source.run(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}", *values)
        return [self.insert(table, dict(zip(columns, row, strict=True)) | changes) for row in rows]

    def add_tables(self, schema: str) -> None:
        """If the file must stay unchanged, the tables are temporary and so are empty."""
        if not (self._may_migrate and self.is_writable()):
            schema = schema.replace("IF NOT EXISTS ", "IF NOT EXISTS temp.")
        self.run(f"PRAGMA query_only = OFF; {schema}; PRAGMA query_only = {self._is_a_copy}")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self.run("BEGIN")
        try:
            yield
        finally:
            self._roll_back()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            self._transactions += 1
            self._roll_back()

    def _roll_back(self) -> None:
        if self._connection.in_transaction:
            self.run("ROLLBACK")

    @contextmanager
    def in_a_hurry(self) -> Iterator[None]:
        """Waits only 50 ms for a lock, for a write that is better skipped than delayed."""
        before = self.value("PRAGMA busy_timeout")
        self.run("PRAGMA busy_timeout = 50")
        try:
            yield
        finally:
            self.run(f"PRAGMA busy_timeout = {before}")

    def version(self) -> tuple[int, int]:
        """Changes after any connection has written, and after a rollback."""
        others = self.value("PRAGMA data_version")
        return others, self._connection.total_changes() + self._transactions

    def until_changed(self, name: Hashable, read: Callable[[], Result]) -> Result:
        """Caches the result of `read` under `name` until the database is next written."""
        if (version := self.version()) != self._results[0] or len(self._results[1]) > _MAX_CACHED:
            self._results = version, {}
        if name not in (results := self._results[1]):
            results[name] = read()
        return cast(Result, results[name])

    def is_writable(self) -> bool:
        if self.folder is None:
            return True
        paths = self.folder, self.folder / FILE_NAME
        return not self._is_a_copy and all(os.access(path, os.W_OK) for path in paths)

    def size_bytes(self) -> int:
        if self._connection.in_transaction:  # FTS5 would hold its new pages back until the commit
            self.run("SAVEPOINT measuring; RELEASE measuring")
        return int(self.value("PRAGMA page_count") * self.value("PRAGMA page_size"))

    def used_bytes(self) -> int:
        free = self.value("PRAGMA freelist_count") * self.value("PRAGMA page_size")
        return self.size_bytes() - int(free)

    def release_free_pages(self) -> None:
        self.run("PRAGMA incremental_vacuum")

    def copy_to(self, file: Path) -> None:
        """Writes a compact copy, which has none of the free pages."""
        self.run("PRAGMA query_only = OFF")  # which would forbid writing the other file
        try:
            self.run("VACUUM INTO ?", file.absolute().as_uri())
        finally:
            self.run(f"PRAGMA query_only = {self._is_a_copy}")

    def keep_log_short(self) -> None:
        self.run("PRAGMA wal_autocheckpoint = 1")
        self.run("PRAGMA journal_size_limit = 0")

    def empty_log(self) -> bool:
        """Truncates the write-ahead log. Returns False if a reader prevented that."""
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
        except apsw.ConnectionClosedError as error:
            raise StoreError("cannot use the memory, which is closed; open it again") from error
        except (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError) as error:
            raise self.damage(first_line(error)) from error
        except apsw.Error as error:
            if str(error).startswith(("no such table", "no such column")):
                raise self.damage(first_line(error)) from error
            way_out = _WAYS_OUT.get(type(error), "check its permissions and disk")
            raise StoreError(f"cannot use the memory {self.folder} ({error}); {way_out}") from error


def _address(folder: Path) -> str:
    """Reading a write-ahead log creates files, so a read-only folder is opened as immutable."""
    frozen = not os.access(folder, os.W_OK) and not (folder / f"{FILE_NAME}-wal").exists()
    return (folder / FILE_NAME).absolute().as_uri() + ("?immutable=1" if frozen else "")


def is_free_for_a_memory(folder: Path) -> bool:
    entries = folder.iterdir() if folder.is_dir() else ()
    return not folder.is_file() and all(each.name.startswith((".", FILE_NAME)) for each in entries)


def new_memory(folder: Path, write: Callable[[Path], object]) -> None:
    """Creates the database atomically, so that no program sees it without its tables.

    `write` fills an empty file that only its owner can read. SQLite gives its log the same mode.
    """
    try:
        if not is_free_for_a_memory(folder):
            raise StoreError(f"{folder} exists and is not a memory; name a new or empty folder")
        with file_lock(private_folder(folder) / f".{FILE_NAME}.lock"):
            if not holds_memory(folder):
                unfinished = folder / f"{FILE_NAME}.part"
                for leftover in folder.glob(f"{unfinished.name}*"):
                    leftover.unlink()
                try:
                    write(private_file(unfinished))
                    with closing(connect(unfinished)) as connection:
                        connection.pragma("journal_mode", "WAL")
                    unfinished.replace(folder / FILE_NAME)
                finally:
                    unfinished.unlink(missing_ok=True)
    except (OSError, apsw.Error) as error:
        raise StoreError(f"cannot create the memory {folder} ({error}); name another") from error


def _write_tables(file: Path) -> None:
    with closing(connect(file)) as connection:
        _create_tables(connection)


def _create_tables(connection: apsw.Connection) -> None:
    connection.execute(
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
