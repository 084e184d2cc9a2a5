"""Pictures that tell when they were taken. Each is a stream of its own, at its date."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import pairwise
from pathlib import Path
from statistics import quantiles

from PIL.ExifTags import IFD, Base

from mmmem.errors import InputError
from mmmem.pictures import open_picture
from mmmem.sources.dates import Start, in_zone
from mmmem.sources.image_sequence import ImageSequence
from mmmem.sources.recorders import read_stamp
from mmmem.sources.source import SourceInfo

_EXIF_DATES = (
    (Base.DateTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.OffsetTimeDigitized),
)
_FRAMES_OF_A_RUN, _SECONDS_BETWEEN_FRAMES = 10, 1


class Photo(ImageSequence):
    def __init__(self, path: Path, taken: Start, place: tuple[int, int] | None) -> None:
        """`place` is its number among the frames that its folder would give, and their count."""
        super().__init__(path, [path])
        self._taken, self.place = taken, place

    def describe(self, fps: float) -> SourceInfo:
        path, (date, assumed) = self.path.resolve(), self._taken
        return SourceInfo(self.path.name, path, 1 / fps, date, path.parent.name or None, assumed)


def dates_of(
    files: Sequence[Path], zone: tzinfo | None, artwork: Collection[Path]
) -> dict[Path, Start]:
    """Of those that have one. It is empty if they follow one another as the frames of a film do.

    The `artwork` of recordings has their dates in its names, so only its EXIF counts.
    """
    taken = ((file, _taken_at(file, by_name=file not in artwork)) for file in files)
    dates = {file: in_zone(date, zone) for file, date in taken if date}
    times = sorted(each.date.timestamp() for each in dates.values())
    steps = [later - earlier for earlier, later in pairwise(times)]
    is_a_run = (
        len(dates) >= _FRAMES_OF_A_RUN and quantiles(steps, n=10)[-1] <= _SECONDS_BETWEEN_FRAMES
    )
    return {} if is_a_run else dates


def _taken_at(file: Path, by_name: bool) -> datetime | None:
    try:
        with open_picture(file) as image:
            # A PNG would be decoded whole in search of them.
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
