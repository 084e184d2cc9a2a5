"""Image files as sources: a sequence of frames, or photos that each have a date."""

import hashlib
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import pairwise
from pathlib import Path
from statistics import quantiles

from PIL.ExifTags import IFD, Base

from mmmem.errors import InputError, SourceError
from mmmem.io.images import as_image, open_image, shrink
from mmmem.sources.dates import Start, in_zone, read_stamp
from mmmem.sources.fingerprints import cached
from mmmem.sources.source import SourceInfo
from mmmem.types import Frame

log = logging.getLogger(__name__)

_EXIF_DATES = (
    (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
)
_FRAMES_OF_A_RUN, _SECONDS_BETWEEN_FRAMES = 10, 1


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
        return cached([file for file in self._files if os.access(file, os.R_OK)], self._digest)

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
                image = as_image(file)
            except InputError as error:
                log.warning("%s; it is left out", str(error).rpartition(";")[0])
            else:
                yield Frame(number / fps, shrink(image, longest_side), 1 / fps)


def _failure(file: Path) -> InputError | None:
    try:
        with open_image(file):
            return None
    except InputError as error:
        return error


class Photo(ImageSequence):
    def __init__(self, path: Path, taken: Start, place: tuple[int, int] | None) -> None:
        """`place` is its index and the frame count if its folder is read as one image sequence."""
        super().__init__(path, [path])
        self._taken, self.place = taken, place

    def describe(self, fps: float) -> SourceInfo:
        path, (date, assumed) = self.path.resolve(), self._taken
        return SourceInfo(self.path.name, path, 1 / fps, date, path.parent.name or None, assumed)


def dates_of(
    files: Sequence[Path], zone: tzinfo | None, artwork: Collection[Path]
) -> dict[Path, Start]:
    """Returns the date of each file that has one, or none at all if they are frames of a video.

    The `artwork` of recordings has the recordings' dates in its names, so only its EXIF counts.
    """
    taken = ((file, _taken_at(file, by_name=file not in artwork)) for file in files)
    dates = {file: in_zone(date, zone) for file, date in taken if date}
    times = sorted(each.date.timestamp() for each in dates.values())
    steps = [later - earlier for earlier, later in pairwise(times)]
    if len(dates) >= _FRAMES_OF_A_RUN and quantiles(steps, n=10)[-1] <= _SECONDS_BETWEEN_FRAMES:
        return {}
    return dates


def _taken_at(file: Path, by_name: bool) -> datetime | None:
    try:
        with open_image(file) as image:
            # A PNG would be decoded whole in search of EXIF data.
            has_exif = image.format != "PNG" or "exif" in image.info
            exif: Mapping[int, object] = image.getexif().get_ifd(IFD.Exif) if has_exif else {}
    except InputError:
        return None
    for date, offset in _EXIF_DATES:
        clock = str(exif.get(date, "")).strip("\0 ").replace(":", "-", 2)
        stated = re.match(r"[+-]\d\d:\d\d", str(exif.get(offset, "")))
        with suppress(ValueError):
            taken = datetime.fromisoformat(clock + (stated[0] if stated else ""))
            if 1900 < taken.year < 9999:
                return taken
    # Robots name their frames by a count or by the seconds since 1970, and those are no photos.
    is_a_frame = re.fullmatch(r"1\d{9}[\d.]*|\d{1,8}", file.stem)
    stamp = read_stamp(file.absolute()) if by_name and not is_a_frame else None
    return stamp and stamp.date
