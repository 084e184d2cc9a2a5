"""Writes results to the files that the user names, and replaces only what mmmem wrote itself.

The cache has a digest of each file as it was written, so one that was edited since is safe too.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mmmem.errors import InputError
from mmmem.io.journal import digest
from mmmem.io.paths import cache_folder, cache_part, prepare_folder, private_file

_WRITTEN = "written"


def check_replaceable(*paths: Path | None) -> None:
    """Refuses paths whose content would be lost. Empty files, pipes and devices have none."""
    for path in filter(None, paths):
        check_is_outside_memories(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.is_file() and path.stat().st_size and not _is_as_written(path):
            raise InputError(
                f"{path} exists, and is not as mmmem wrote it; delete it, or name another"
            )


def check_is_outside_memories(path: Path) -> None:
    """Refuses a memory's files by name, since its write-ahead log may be empty or missing."""
    if path.resolve().name.startswith("memory.sqlite"):
        raise InputError(f"{path} is the name of a memory's own file; name another")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Writes all of the files, or none of them if one is refused."""
    check_replaceable(*(path for path, content in contents.items() if not _holds(path, content)))
    for path, content in contents.items():
        if path.exists() and not path.resolve().is_file():
            path.write_bytes(content)
        else:
            with _atomically(path) as unfinished:
                unfinished.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary file of the same name, which then replaces `path` atomically."""
    check_replaceable(path)
    with _atomically(path) as unfinished:
        yield unfinished


@contextmanager
def _atomically(path: Path) -> Iterator[Path]:
    target = path.resolve()
    with TemporaryDirectory(prefix=".", dir=prepare_folder(target.parent)) as folder:
        yield (unfinished := Path(folder, path.name))
        with suppress(OSError):  # it is new, or the drive has no modes
            unfinished.chmod(target.stat().st_mode)
        unfinished.replace(target)
    with suppress(OSError):  # a cache that cannot be written only costs a refusal later
        private_file(cache_part(_WRITTEN) / digest(target)).write_text(_content_digest(target))


def _holds(path: Path, content: bytes) -> bool:
    is_as_long = path.is_file() and path.stat().st_size == len(content)
    return is_as_long and os.access(path, os.R_OK) and path.read_bytes() == content


def _is_as_written(path: Path) -> bool:
    record = cache_folder() / _WRITTEN / digest(path.resolve())
    return record.is_file() and record.read_text() == _content_digest(path)


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
