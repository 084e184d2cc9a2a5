"""Masks the parts of a camera's image that do not matter, before any model sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mmmem.errors import InputError
from mmmem.types import RGBImage

Polygon = tuple[tuple[float, float], ...]
_GREY = 128


@dataclass(frozen=True)
class Zones:
    only: tuple[Polygon, ...] = ()
    ignore: tuple[Polygon, ...] = ()

    def applied(self, image: RGBImage) -> RGBImage:
        if not (self.only or self.ignore):
            return image
        masked = image.copy()
        masked[_hidden(self, *image.shape[:2])] = _GREY
        return masked


def as_polygon(zone: str | Sequence[float]) -> Polygon:
    """Parses left, top, right and bottom, or the x and y of three or more corners."""
    try:
        numbers = [float(each) for each in (zone.split(",") if isinstance(zone, str) else zone)]
    except ValueError:
        numbers = []
    if len(numbers) == 4:
        left, top, right, bottom = numbers
        is_a_box = left < right and top < bottom
        numbers = [left, top, right, top, right, bottom, left, bottom] * is_a_box
    if len(numbers) < 6 or len(numbers) % 2 or not all(0 <= each <= 1 for each in numbers):
        raise InputError(
            f"{zone!r} is no zone; give left,top,right,bottom or x,y of each corner, from 0 to 1"
        )
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


@lru_cache(maxsize=64)
def _hidden(zones: Zones, height: int, width: int) -> NDArray[np.bool_]:
    mask = Image.new("1", (width, height), bool(zones.only))
    for polygons, hides in (zones.only, False), (zones.ignore, True):
        for polygon in polygons:
            ImageDraw.Draw(mask).polygon([(x * width, y * height) for x, y in polygon], hides)
    return np.asarray(mask)
