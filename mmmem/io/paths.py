"""The folders that mmmem keeps its files in, and writes results to."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path

from mmmem.errors import InputError


def cache_folder() -> Path:
    """Holds quantised models, the memories of single videos, and other results of long work."""
    return Path(os.environ.get("MMMEM_CACHE") or user_cache_path("mmmem")).expanduser()


def made_cache_folder() -> Path:
    """Creates the cache folder. An existing one keeps its mode, since it may be the user's."""
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    return cache_folder()


def cache_part(name: str) -> Path:
    return private_folder(made_cache_folder() / name)


def private_folder(folder: Path) -> Path:
    """Makes the folder if it is missing, and closes it to other users."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    make_private(folder)
    return folder


def private_file(file: Path) -> Path:
    """Makes an empty file, if it is missing, that only its owner can read."""
    if not file.exists():  # closing a database's file would drop this process's locks on it
        file.touch(0o600)
    return file


def make_private(path: Path) -> None:
    with suppress(OSError):  # FAT and many network drives have no modes
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & ~0o077)


def file_lock(file: Path, timeout: float = -1) -> BaseFileLock:
    """The system releases this lock if its process dies. Any thread may release it."""
    return FileLock(private_file(file), timeout=timeout, thread_local=False)


def bundled(folder: str) -> Path:
    """A data folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def prepare_folder(folder: str | Path) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot save to {folder} ({error.strerror}); name a folder") from None
    return Path(folder)
