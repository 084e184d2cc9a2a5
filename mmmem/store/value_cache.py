"""The video-LLM's visual tokens for pictures it has read. Derived, and safe to delete."""

import os
from contextlib import suppress
from pathlib import Path

from mmmem.paths import private_file, private_folder

VALUES_FOLDER = "values"
_KEPT_IN_RAM = 256
# Listing a large folder for each file would take longer than making its tokens.
_SLACK = 0.01


class Values:
    """Past `limit_bytes`, the files that were used longest ago go. Failing to write is no error."""

    def __init__(self, memory_folder: Path | None, limit_bytes: float) -> None:
        self._folder = memory_folder / VALUES_FOLDER if memory_folder and limit_bytes else None
        self._limit_bytes = limit_bytes
        self._in_ram: dict[str, bytes] = {}
        self._untrimmed_bytes = limit_bytes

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
                self._untrimmed_bytes += len(value)
                if self._untrimmed_bytes >= self._limit_bytes * _SLACK:
                    self._trim(self._folder)

    def clear_ram(self) -> None:
        self._in_ram.clear()

    def _keep_in_ram(self, name: str, value: bytes) -> None:
        self._in_ram[name] = value
        if len(self._in_ram) > _KEPT_IN_RAM:
            del self._in_ram[next(iter(self._in_ram))]

    def _trim(self, folder: Path) -> None:
        self._untrimmed_bytes = 0
        files = {file: file.stat() for file in folder.iterdir()}
        excess = sum(status.st_size for status in files.values()) - self._limit_bytes
        for file in sorted(files, key=lambda each: files[each].st_mtime_ns):
            if excess <= 0:
                break
            file.unlink()
            excess -= files[file].st_size
