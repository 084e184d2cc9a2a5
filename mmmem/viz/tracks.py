"""Saves a track as it is made: a video with the object marked, and a mask for each frame."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from math import inf
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmmem.errors import InputError
from mmmem.io.paths import prepare_folder
from mmmem.sources.clips import write_clip
from mmmem.types import Frame, RGBImage, TrackPoint

_COLOUR, _OPACITY = (255, 210, 63), 0.45


def check_are_free(video: Path | None, masks: Path | None) -> None:
    if video and video.suffix.lower() not in (".mp4", ".mov", ".mkv", ".webm"):
        raise InputError(f"cannot write {video.name}; end its name in .mp4, .mov, .mkv or .webm")
    if video and video.exists():
        raise InputError(f"{video} exists; delete it, or name another file")
    if masks and masks.exists() and (not masks.is_dir() or any(masks.iterdir())):
        raise InputError(f"{masks} is no empty folder; name a new one")


def save_track(points: Iterator[TrackPoint], video: Path | None, masks: Path | None) -> None:
    """The masks are numbered from 00000.png, in the order of the points."""
    if masks:
        points = (_saved(each, masks, number) for number, each in enumerate(points))
    if video and (first := next(points, None)):
        frames = (Frame(each.time, marked(each)) for each in chain([first], points))
        write_clip(video, frames, (), first.time, inf)
    deque(points, 0)


def marked(point: TrackPoint) -> RGBImage:
    if point.mask is None or point.box is None:
        return point.picture
    image = point.picture.copy()
    image[point.mask] = image[point.mask] * (1 - _OPACITY) + np.multiply(_COLOUR, _OPACITY)
    canvas = Image.fromarray(image)
    ImageDraw.Draw(canvas).rectangle(
        np.multiply(point.box, canvas.size * 2).tolist(), None, _COLOUR, 2
    )
    return np.asarray(canvas)


def _saved(point: TrackPoint, folder: Path, number: int) -> TrackPoint:
    mask = np.zeros(point.picture.shape[:2], bool) if point.mask is None else point.mask
    Image.fromarray(mask.astype(np.uint8) * 255).save(prepare_folder(folder) / f"{number:05}.png")
    return point
