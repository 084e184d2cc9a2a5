"""Numbered colour and depth images with matrix poses, as in 7-Scenes, ScanNet and Replica."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from mmmem.errors import SourceError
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
    found = (e for e in _LAYOUTS if any(folder.glob(e.depth)) and _by_number(folder, e.colour))
    return next(found, None)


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
