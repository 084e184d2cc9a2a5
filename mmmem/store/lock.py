"""One ingester at a time. The system releases the lock of a process that dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmmem.errors import StoreError


class IngestLock:
    """Re-entrant for its owner, so that one `Memory` may observe and ingest."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._lock = (
            FileLock(folder / ".ingest.lock", timeout=0, thread_local=False) if folder else None
        )

    @contextmanager
    def held(self) -> Iterator[None]:
        if self._lock is None:
            yield
            return
        try:
            self._lock.acquire()
        except Timeout:
            raise StoreError(
                f"another ingester is writing to {self._folder}; wait for it to finish, or stop it"
            ) from None
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder} ({error.strerror}); check its permissions"
            ) from None
        try:
            yield
        finally:
            self._lock.release()
