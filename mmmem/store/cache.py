"""The caches: memories of single files, visual tokens and evaluation results, and their bounds."""

import logging
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import apsw
from filelock import Timeout
from pydantic import ByteSize, TypeAdapter, ValidationError

from mmmem.errors import InputError, StoreError
from mmmem.io.journal import digest
from mmmem.io.paths import (
    cache_folder,
    cache_part,
    file_lock,
    made_cache_folder,
    private_file,
    private_folder,
)
from mmmem.sources.addresses import DOWNLOADS
from mmmem.store.database import FILE_NAME, connect, holds_memory, is_in_use

log = logging.getLogger(__name__)

MEMORIES, TOKENS_FOLDER, EVALUATION = "memories", "values", "evaluation.sqlite"
DEFAULT_BOUND = "10GB"
# The part `written` is never removed, because mmmem recognises its own outputs by it.
PARTS = {
    TOKENS_FOLDER: "visual tokens",
    "batches": "interrupted batches",
    EVALUATION: "results of eval",
    "int8": "quantised models",
    "calibrations": "calibrations of encoders",
    "fingerprints": "fingerprints of files",
}
_FOLDERS = MEMORIES, DOWNLOADS
_LINKS, _TEMPORARY, _LOCK = "links", "temporary", ".in-use.lock"
_SECONDS_BETWEEN_SWEEPS, _SHARE_BETWEEN_SWEEPS = 600, 0.02
_last_sweeps: dict[Path, tuple[float, int]] = {}
"""For each cache, when this process last swept it, and the bytes that it has added since."""

_KEPT_IN_RAM = 256
# The token cache evicts after growing by this fraction, since listing its folder is slow.
_SLACK = 0.01


@dataclass(frozen=True)
class Entry:
    path: Path
    kind: str
    bytes: int
    used: float
    """When it was last used, in seconds since 1970."""

    def sources(self) -> list[str]:
        """Returns the files that a cached memory was made from, or those of a download."""
        if self.kind == DOWNLOADS:
            return [str(each) for each in _files(self.path)]
        return [path or name for name, path in self._read("SELECT name, path FROM streams")]

    def has_edits(self) -> bool:
        """Whether it holds what cannot be made again: notes, names, marked ranges or uploads."""
        sql = """SELECT 1 FROM marks UNION ALL SELECT 1 FROM streams WHERE path IS NULL
                 UNION ALL SELECT 1 FROM texts WHERE origin IN ('note', 'correction') LIMIT 1"""
        return bool(self._read(sql) or self._read("SELECT 1 FROM examples LIMIT 1"))

    def remove(self) -> bool:
        """Returns False, and removes nothing, if a program is using it."""
        database = self.path / FILE_NAME if self.kind == MEMORIES else self.path
        if database.suffix == ".sqlite" and is_in_use(database):
            return False
        if self.kind == MEMORIES:
            database.unlink(missing_ok=True)  # first, so that no half of a memory is left
            shutil.rmtree(self.path, ignore_errors=True)
        elif self.kind == DOWNLOADS:
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            erase(self.kind)
        return True

    def _read(self, sql: str) -> list[tuple[str, str]]:
        with suppress(apsw.Error), closing(connect(self.path / FILE_NAME)) as connection:
            return connection.execute(sql).fetchall()  # type: ignore[return-value]
        return []


def bound() -> int:
    size = os.environ.get("MMMEM_CACHE_SIZE") or DEFAULT_BOUND
    try:
        return int(TypeAdapter(ByteSize).validate_python(size))
    except ValidationError:
        raise InputError(f"MMMEM_CACHE_SIZE cannot be {size!r}; write it as 10GB") from None


def entries() -> list[Entry]:
    """Returns each cached memory and each other part, least recently used first."""
    _remove_abandoned()
    places = [(e, kind) for kind in _FOLDERS for e in _named_by_digests(cache_folder() / kind)]
    places += [(cache_folder() / name, name) for name in PARTS]
    found = []
    for path, kind in places:
        with suppress(OSError):  # another program has just removed it
            if facts := [file.stat() for file in _files(path)]:
                size, used = sum(f.st_size for f in facts), max(f.st_mtime for f in facts)
                found.append(Entry(path, kind, size, used))
    return sorted(found, key=lambda entry: entry.used)


def hold_to_bound(added_bytes: int = 0) -> None:
    """Removes the least recently used entries, except those that are in use or were edited.

    Measuring the cache for each of many files would be quadratic, so it waits until that has grown.
    """
    most, (swept_at, added) = bound(), _last_sweeps.get(cache_folder(), (0, 0))
    added += added_bytes
    if time.time() - swept_at < _SECONDS_BETWEEN_SWEEPS and added < _SHARE_BETWEEN_SWEEPS * most:
        _last_sweeps[cache_folder()] = swept_at, added
        return
    _last_sweeps[cache_folder()] = time.time(), 0
    held = entries()
    excess = sum(entry.bytes for entry in held) - most
    for entry in held:
        if excess > 0 and entry.kind != "int8" and not entry.has_edits() and entry.remove():
            excess -= entry.bytes
    remove_stale_links()


def memories() -> list[Path]:
    return sorted(filter(holds_memory, _named_by_digests(cache_folder() / MEMORIES)))


def link(memory: Path, variant: str, keys: Iterable[str | None]) -> None:
    """Registers the memory under `keys`, a file's path and fingerprint, and marks it as used."""
    with suppress(OSError):  # a cache that cannot be written can still be read
        for key in filter(None, keys):
            folder = private_folder(cache_part(_LINKS) / digest(key))
            private_file(folder / f"{memory.name}.{variant}")
        private_file(memory / ".used").touch()


def linked(keys: Iterable[str | None]) -> dict[Path, str]:
    """Returns the memories registered under any of `keys`, each with its settings' variant."""
    folders = (cache_folder() / _LINKS / digest(key) for key in keys if key)
    links = (each for folder in folders for each in sorted(folder.glob("*")))
    found = {cache_folder() / MEMORIES / each.stem: each.suffix[1:] for each in links}
    return {folder: variant for folder, variant in found.items() if holds_memory(folder)}


def remove_stale_links() -> None:
    for each in [e for own in _named_by_digests(cache_folder() / _LINKS) for e in own.glob("*")]:
        if not (cache_folder() / MEMORIES / each.stem).exists():
            with suppress(OSError):  # the folder has other links
                each.unlink()
                each.parent.rmdir()


def erase(part: str) -> None:
    for file in _files(cache_folder() / part):
        file.unlink(missing_ok=True)


def erase_evaluation() -> None:
    """Erases all results, since they are stored by digest and one file's cannot be picked out."""
    if not (file := cache_folder() / EVALUATION).exists():
        return
    try:
        with closing(connect(file)) as connection:
            if connection.execute("SELECT 1 FROM results LIMIT 1").get:
                log.info("The results that `eval` has cached go too")
            sql = "DELETE FROM results; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
            connection.execute(sql).fetchall()
    except apsw.BusyError:
        raise StoreError(f"an `eval` is writing {file}; forget when it has finished") from None
    except apsw.Error:  # it is damaged, and so of no use
        erase(EVALUATION)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yields a folder that is deleted afterwards, or by the next caller if this one is killed."""
    _remove_abandoned()
    with file_lock(cache_part(_TEMPORARY) / _LOCK):
        folder = Path(mkdtemp(prefix="mmmem-", dir=cache_part(_TEMPORARY)))
        (lock := file_lock(folder / _LOCK)).acquire()
    try:
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned() -> None:
    if not (parent := cache_folder() / _TEMPORARY).is_dir():
        return
    with suppress(OSError), file_lock(parent / _LOCK):
        for folder in parent.glob("mmmem-*/"):
            with suppress(Timeout, OSError):
                with file_lock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder, ignore_errors=True)


def _named_by_digests(folder: Path) -> list[Path]:
    """The user may keep other files in the cache's folder, and those must never be removed."""
    return [each for each in folder.glob("*") if re.search(r"[0-9a-f]{16}", each.name)]


def _files(path: Path) -> list[Path]:
    if path.name == EVALUATION:
        found = [path.with_name(path.name + ending) for ending in ("", "-wal", "-shm")]
    else:
        found = list(path.rglob("*")) if path.parent.name in _FOLDERS else _named_by_digests(path)
    return [file for file in found if file.is_file()]


class TokenCache:
    """An LRU cache of a video-LLM's visual tokens, in RAM and on disk. Write errors are ignored."""

    def __init__(self, memory_folder: Path | None, limit_bytes: float) -> None:
        self._folder = memory_folder / TOKENS_FOLDER if memory_folder and limit_bytes else None
        self._limit_bytes = limit_bytes
        self._in_ram: dict[str, bytes] = {}
        self._added_bytes = limit_bytes

    def get(self, name: str) -> bytes | None:
        if name not in self._in_ram and self._folder:
            with suppress(OSError):
                self._keep_in_ram(name, (self._folder / name).read_bytes())
                os.utime(self._folder / name)
        return self._in_ram.get(name)

    def put(self, name: str, value: bytes) -> None:
        self._keep_in_ram(name, value)
        if self._folder:
            with suppress(OSError):
                private_folder(self._folder)
                unfinished = private_file(self._folder / f"{name}.{os.getpid()}")
                with unfinished.open("wb") as file:
                    file.write(value)
                    file.flush()
                    os.fsync(file.fileno())
                unfinished.replace(self._folder / name)
                self._added_bytes += len(value)
                if self._added_bytes >= self._limit_bytes * _SLACK:
                    self._evict(self._folder)

    def clear_ram(self) -> None:
        self._in_ram.clear()

    def _keep_in_ram(self, name: str, value: bytes) -> None:
        self._in_ram[name] = value
        if len(self._in_ram) > _KEPT_IN_RAM:
            del self._in_ram[next(iter(self._in_ram))]

    def _evict(self, folder: Path) -> None:
        self._added_bytes = 0
        files = {file: file.stat() for file in folder.iterdir()}
        excess = sum(status.st_size for status in files.values()) - self._limit_bytes
        for file in sorted(files, key=lambda each: files[each].st_mtime_ns):
            if excess <= 0:
                break
            file.unlink()
            excess -= files[file].st_size


class Results:
    """Caches the outputs of models during evaluations, as bytes by name."""

    def __init__(self) -> None:
        self._database = connect(private_file(made_cache_folder() / EVALUATION))
        self._database.execute(
            """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
               CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, value BLOB)"""
        ).fetchall()
        self._added_bytes = 0

    def get(self, name: str) -> bytes | None:
        sql = "SELECT value FROM results WHERE name = ?"
        value: bytes | None = self._database.execute(sql, [name]).get
        return value

    def put(self, name: str, value: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO results VALUES (?, ?)", [name, value])
        self._added_bytes += len(value)

    def close(self) -> None:
        self._database.close()
        hold_to_bound(self._added_bytes)
