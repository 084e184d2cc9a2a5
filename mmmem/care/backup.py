"""A copy of a memory as it was at one commit, while others go on writing."""

from contextlib import closing, nullcontext
from pathlib import Path

from mmmem.errors import StoreError
from mmmem.store.database import connect, holds_memory, new_memory
from mmmem.store.store import Store

# The index of words keeps those of deleted texts until it is made anew. That is all to scrub.
_CLEAN = """PRAGMA secure_delete = ON;
            INSERT INTO words (words) VALUES ('rebuild');
            INSERT OR REPLACE INTO meta SELECT 'scrubbed', value FROM meta WHERE name = 'erasures';
            PRAGMA incremental_vacuum"""


def back_up(store: Store, folder: Path) -> None:
    """Without free pages, and so without what was forgotten, and without what is derived."""
    if holds_memory(folder):
        raise StoreError(f"{folder} holds a memory already; name a new folder")

    def write(file: Path) -> None:
        store.database.copy_to(file)
        with closing(connect(file)) as copy:
            copy.execute(_CLEAN).fetchall()

    with store.locks.for_erasing() if store.database.is_writable() else nullcontext():
        new_memory(folder, write)
