"""Picture files as a source, one sampling period apart, in the order a file manager shows."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mmmem.errors import InputError, SourceError
from mmmem.pictures import as_picture, shrink
from mmmem.sources.dates import start_date
from mmmem.sources.fingerprints import remembered
from mmmem.sources.source import SourceInfo
from mmmem.values import Frame

log = logging.getLogger(__name__)


def natural_order(path: Path) -> list[str | float]:
    """Puts `2.jpg` before `10.jpg`, and `7.25.png` before `7.5.png`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", path.name.casefold())
    return [float(part) if number % 2 else part for number, part in enumerate(parts)]


class ImageSequence:
    def __init__(self, path: Path, files: Iterable[Path]) -> None:
        self.path = path
        self._files = sorted(sorted(files), key=natural_order)

    def describe(self, fps: float) -> SourceInfo:
        if not any(map(_is_readable, self._files)):
            raise SourceError(f"no picture in {self.path} can be read; give JPEG or PNG files")
        path = self.path.resolve()
        return SourceInfo(path.name, path, len(self._files) / fps, start_date({}, path.name))

    def fingerprint(self) -> str:
        return remembered([file for file in self._files if os.access(file, os.R_OK)], self._digest)

    def _digest(self) -> str:
        digest = hashlib.sha256()
        for file in self._files:
            with suppress(OSError):  # `frames` warns of it
                digest.update(hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()

    def frames(self, fps: float, longest_side: int, after: float | None = None) -> Iterator[Frame]:
        for number, file in enumerate(self._files):
            if after is not None and number / fps <= after:
                continue
            try:
                picture = as_picture(file)
            except InputError:
                log.warning("%s is not a readable picture, and is left out", file)
            else:
                yield Frame(number / fps, shrink(picture, longest_side), 1 / fps)


def _is_readable(file: Path) -> bool:
    try:
        as_picture(file)
    except InputError:
        return False
    return True
