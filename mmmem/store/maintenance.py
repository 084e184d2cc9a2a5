"""Checks and repairs a memory, and backs it up."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from mmmem.backends.models import Models
from mmmem.errors import StoreError, name_some
from mmmem.io.terminal import Progress
from mmmem.store.database import connect, holds_memory, new_memory
from mmmem.store.files import UPLOADS_FOLDER
from mmmem.store.forgetting import scrub
from mmmem.store.store import Store
from mmmem.store.tiers import Finding, is_readable
from mmmem.types import Fault

log = logging.getLogger(__name__)


# The full-text index holds the words of deleted texts until it is rebuilt.
_CLEAN = """PRAGMA secure_delete = ON;
            INSERT INTO words (words) VALUES ('rebuild');
            INSERT OR REPLACE INTO meta SELECT 'scrubbed', value FROM meta WHERE name = 'erasures';
            PRAGMA incremental_vacuum"""


def check(store: Store, models: Models, repair: bool) -> list[Fault]:
    """Raises `DamageError` if the tables themselves are broken. Others may write meanwhile."""
    faults, repair = [], repair and store.database.is_writable()
    for problem, mend in _findings(store, models, repair):
        if repair and mend:
            mend()
        faults.append(Fault(problem, bool(mend), bool(repair and mend)))
    paths = [(stream.name, stream.path) for stream in store.streams.all()]
    if moved := [name for name, path in paths if path and not Path(path).exists()]:
        log.info("Not where they were, which only `clip` minds: %s", name_some(moved))
    return faults


def _findings(store: Store, models: Models, may_write: bool) -> Iterator[Finding]:
    yield from _database_findings(store, may_write)
    streams = store.streams.all()
    with Progress("Checking", sum(stream.end_time for stream in streams), "s") as bar:
        for stream in streams:
            for tier in store.tiers:
                yield from tier.check(stream, models)
            bar.advance(stream.end_time)
    if not is_readable(store.meta.consolidated_slots):
        yield "the abstract tier is damaged", partial(store.repair, store.states.reconsolidate)
    if not store.meta.is_scrubbed():
        problem = "deleted pages are left from an interrupted `forget` or `reindex`"
        yield problem, partial(scrub, store)
    if damaged := store.index.files.damaged():
        yield f"{len(damaged)} files of the index are damaged", partial(store.index.renew, damaged)
    if may_write:
        store.states.consolidate_if_discarded()
        store.index.update()


def _database_findings(store: Store, may_write: bool) -> Iterator[Finding]:
    run = store.database.run
    if (problems := [line for (line,) in run("PRAGMA integrity_check")]) != ["ok"]:
        # From 3.44 on, SQLite checks the full-text index here too.
        others = [line for line in problems if "fts5" not in line.lower()]
        if not all(" index " in line for line in others):
            raise store.database.damage(" ".join(others[0].split()[-12:]))
        if others:
            yield "an index of the database is damaged", partial(run, "REINDEX")
    for table, row, parent, _ in run("PRAGMA foreign_key_check"):
        yield f"row {row} of {table} belongs to none of {parent}", None
    # FTS5 is checked by a statement that counts as a write.
    verify = "INSERT INTO words (words, rank) VALUES ('integrity-check', 1)"
    is_named = any("fts5" in line.lower() for line in problems)
    if is_named or (may_write and not is_readable(run, verify)):
        yield "the index of words is damaged", store.texts.rebuild_index


def back_up(store: Store, folder: Path) -> None:
    """Copies the database and the uploads. Free pages and caches may hold forgotten data."""
    if holds_memory(folder):
        raise StoreError(f"{folder} holds a memory already; name a new folder")

    def write(file: Path) -> None:
        store.database.copy_to(file)
        with closing(connect(file)) as copy:
            copy.execute(_CLEAN).fetchall()

    with store.locks.for_erasing() if store.database.is_writable() else nullcontext():
        new_memory(folder, write)
        if store.folder and (uploads := store.folder / UPLOADS_FOLDER).exists():
            shutil.copytree(uploads, folder / UPLOADS_FOLDER, ignore=shutil.ignore_patterns(".*"))
