"""A copy of a memory as it was at one commit, while others go on writing."""

from pathlib import Path

from mmmem.errors import StoreError
from mmmem.store.database import holds_memory, new_memory
from mmmem.store.store import Store


def back_up(store: Store, folder: Path) -> None:
    """Without free pages, and so without what was forgotten, and without what is derived."""
    if holds_memory(folder):
        raise StoreError(f"{folder} holds a memory already; name a new folder")
    new_memory(folder, lambda file: store.database.run("VACUUM INTO ?", file.absolute().as_uri()))
