"""Numbered colour and depth images with matrix poses, as in 7-Scenes, ScanNet and Replica."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from mmmem.errors import SourceError
from mmmem.sources.library import MEDIA_SUFFIXES
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.logs.posed import StampedImages
from mmmem.sources.logs.rgbd import DepthSensor, upright
from mmmem.sources.logs.trajectory import Trajectory, matrix_row, numbers_in, read_poses

_MILLIMETRES = 1000
_POSE_FILES = "poses.txt", "traj.txt"


class _Layout(NamedTuple):
    colour: str
    depth: str
    pose: str = "pose*/*.txt"


_LAYOUTS = [
    _Layout("*.color.*g", "*.depth.png", "*.pose.txt"),
    _Layout("results/frame*.*g", "results/depth*.png"),
    *(_Layout(f"{name}/*.*g", "depth/*.png") for name in ("color", "images", "rgb")),
]


def recognises(named: Any) -> bool:
    return isinstance(named, Path) and not (named / "rgb.txt").exists() and bool(_layout_of(named))


def as_source(folder: Path, options: LogOptions) -> StampedImages:
    layout = _layout_of(folder)
    assert layout
    images, depths = _by_number(folder, layout.colour), _by_number(folder, layout.depth)
    places = {number: float(place) for place, number in enumerate(sorted(images))}
    if poses := _poses(folder, layout, places, options):
        poses = upright(poses, options, folder)
    stamped = [sorted((places[n], own[n]) for n in own if n in places) for own in (images, depths)]
    sensor = DepthSensor(folder, options, _MILLIMETRES) if poses else None
    return StampedImages(folder, stamped[0], stamped[1], poses, options, sensor, are_numbered=True)


def _layout_of(folder: Path) -> _Layout | None:
    if not folder.is_dir():
        return None
    return next((each for each in _LAYOUTS if _fits(folder, each)), None)


def _fits(folder: Path, layout: _Layout) -> bool:
    """A project's folders may have such names too, and taking it would hide its other files."""
    if not (depths := _by_number(folder, layout.depth)):
        return False
    twins = len(depths.keys() & _by_number(folder, layout.colour).keys())
    has_poses = any(folder.glob(layout.pose)) or any((folder / n).is_file() for n in _POSE_FILES)
    count = sum(not each.name.startswith(".") for each in folder.glob(layout.colour))
    return 2 * twins > count and (has_poses or _has_only_frames(folder))


def _has_only_frames(folder: Path) -> bool:
    return not any(each.suffix.lower() in MEDIA_SUFFIXES for each in folder.rglob("*"))


def _by_number(folder: Path, pattern: str) -> dict[float, Path]:
    files = (each for each in folder.glob(pattern) if not each.name.startswith("."))
    numbered = ((re.findall(r"\d+(?:\.\d+)?", each.name), each) for each in files)
    return {float(numbers[-1]): file for numbers, file in numbered if numbers}


def _poses(
    folder: Path, layout: _Layout, places: dict[float, float], options: LogOptions
) -> Trajectory | None:
    named = [Path(options.poses)] if options.poses else []
    if file := next(
        iter(named + [e for e in map(folder.joinpath, _POSE_FILES) if e.is_file()]), None
    ):
        poses = read_poses(file)
        if len(poses.times) == len(places):
            return poses.retimed(list(places.values()))
        if poses.times[-1] < len(places) and not (poses.times % 1).any():  # some were lost
            return poses
        raise SourceError(
            f"{folder} has {len(places)} images and {file.name} has {len(poses.times)} poses; "
            "give one pose for each"
        )
    files = _by_number(folder, layout.pose)
    rows = [matrix_row(places[n], numbers_in(each)) for n, each in files.items() if n in places]
    if rows and not any(rows):
        raise SourceError(f"the poses of {folder} are no 4 x 4 matrices; give --poses")
    return Trajectory(list(filter(None, rows))) if rows else None
