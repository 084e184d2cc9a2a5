"""Picture files as a source, one sampling period apart, in the order a file manager shows."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path

from mmmem.errors import InputError, SourceError
from mmmem.pictures import as_picture, open_picture, shrink
from mmmem.sources.dates import in_zone
from mmmem.sources.fingerprints import remembered
from mmmem.sources.recorders import read_stamp
from mmmem.sources.source import SourceInfo
from mmmem.values import Frame

log = logging.getLogger(__name__)


def natural_order(path: Path) -> list[str | float]:
    """Puts `2.jpg` before `10.jpg`, and `7.25.png` before `7.5.png`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", path.name.casefold())
    return [float(part) if number % 2 else part for number, part in enumerate(parts)]


class ImageSequence:
    def __init__(self, path: Path, files: Iterable[Path], zone: tzinfo | None = None) -> None:
        self.path, self._zone = path, zone
        self._files = sorted(sorted(files), key=natural_order)

    def describe(self, fps: float) -> SourceInfo:
        if all(map(_failure, self._files)):
            raise SourceError(str(_failure(self._files[0])))
        path = self.path.resolve()
        stamp = read_stamp(path.with_name(f"{path.name}.pictures") if path.name else path)
        date, assumed = in_zone(stamp.date, self._zone) if stamp else (None, None)
        return SourceInfo(path.name, path, len(self._files) / fps, date, assumed_zone=assumed)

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
            except InputError as error:
                log.warning("%s; it is left out", str(error).rpartition(";")[0])
            else:
                yield Frame(number / fps, shrink(picture, longest_side), 1 / fps)


def _failure(file: Path) -> InputError | None:
    try:
        with open_picture(file):
            return None
    except InputError as error:
        return error
