"""One ingester of files at a time, and one observer for each stream.

The system releases the locks of a process that dies.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import Timeout

from mmmem.errors import LockedError, StoreError
from mmmem.journal import digest
from mmmem.paths import file_lock


class WriteLocks:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def for_files(self) -> AbstractContextManager[None]:
        return self._held("ingest", f"another ingester is writing to {self._folder}")

    def for_stream(self, name: str) -> AbstractContextManager[None]:
        return self._held(digest(name), f"another program is writing {name!r} to {self._folder}")

    def for_erasing(self, wait: bool = True) -> AbstractContextManager[None]:
        """Forgetting and backups take turns, since each would leave the other unfinished."""
        return self._held("erase", f"another program is rewriting {self._folder}", wait)

    @contextmanager
    def _held(self, name: str, refusal: str, wait: bool = False) -> Iterator[None]:
        if self._folder is None:
            yield
            return
        try:
            lock = file_lock(self._folder / f".{name}.lock", -1 if wait else 0)
            lock.acquire()
        except Timeout:
            raise LockedError(f"{refusal}; wait for it to finish, or stop it") from None
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder} ({error.strerror}); check its permissions"
            ) from None
        try:
            yield
        finally:
            lock.release()
