"""The depth images of a folder, and checks of what a data set leaves unsaid: scale and up axis."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from mmmem.errors import InputError, SourceError
from mmmem.geometry import as_depth, as_intrinsics, project, world_points
from mmmem.sources.logs.options import AXES, LogOptions
from mmmem.sources.logs.trajectory import Trajectory, numbers_in
from mmmem.types import Depth, Intrinsics, Pose

View = tuple[Depth, Pose]

GRAVITY_FILE = "gravity-direction.txt"
_CAMERA_FILES = "K.txt", "*intrinsics.txt", "intrinsic/intrinsic_color.txt", "intrinsic.txt"
_DIRECTIONS = dict(zip(AXES, [*np.eye(3), *-np.eye(3)], strict=True))
# Millimetres, TUM, Replica, KITTI, and tenths of a millimetre.
_USUAL_SCALES = 1000, 5000, 6553.5, 256, 10_000
_PAIRS, _MIN_BASELINE, _SAME_SURFACE, _MIN_OVERLAP = 6, 0.15, 0.03, 0.2
_NEAREST, _FURTHEST = 0.05, 60


class DepthSensor:
    def __init__(
        self,
        folder: Path,
        options: LogOptions,
        units_in_a_metre: float,
        usual: tuple[Intrinsics, tuple[int, int]] | None = None,
    ) -> None:
        """`usual` is the layout's own camera, with the shape of its images."""
        self._folder, self._usual = folder, usual
        self._lens = options.intrinsics or _camera_in(folder)
        self.units_in_a_metre = options.depth_scale or units_in_a_metre
        self.knows_gravity = (folder / GRAVITY_FILE).is_file()

    def read(self, file: Path, shape: tuple[int, ...]) -> Depth:
        is_usual = self._usual and self._usual[1] == shape[:2]
        if not (lens := self._lens or (self._usual[0] if self._usual and is_usual else None)):
            raise SourceError(f"{self._folder} does not name its camera; give --intrinsics")
        with Image.open(file) as image:
            units = np.asarray(image)
        # Kinect data sets mark a pixel without depth by the largest value.
        return as_depth(np.where(units == 0xFFFF, 0, units / self.units_in_a_metre), lens, shape)


def _camera_in(folder: Path) -> Intrinsics | None:
    if file := next((each for name in _CAMERA_FILES for each in sorted(folder.glob(name))), None):
        with suppress(InputError, SourceError):  # in a form of its own, so the user must name it
            numbers = np.array(numbers_in(file))
            return as_intrinsics(numbers.reshape(4, 4)[:3, :3] if len(numbers) == 16 else numbers)
    return None


def upright(poses: Trajectory, options: LogOptions, folder: Path | None = None) -> Trajectory:
    if options.up:
        return poses.with_up(_DIRECTIONS[options.up])
    if folder and (file := folder / GRAVITY_FILE).is_file():
        if len(down := np.array(numbers_in(file))) != 3 or not 0 < np.linalg.norm(down) < np.inf:
            raise SourceError(f"{file} is no direction; write x, y and z, or give --up")
        return poses.with_up(-down)
    return poses


def check_is_upright(poses: Trajectory, name: str) -> None:
    """A camera that turns about keeps the top of its image towards the world's up axis."""
    up = poses.mean_up()
    shares = {axis: float(up @ direction) for axis, direction in _DIRECTIONS.items()}
    if shares["z"] < 0.3 and shares[best := max(shares, key=shares.__getitem__)] > 0.7:
        raise SourceError(
            f"{name}: the top of its images points along {best}, where mmmem expects z; "
            f"give --up={best}, or --up=z for a camera that looks down"
        )


def check_scale(view_of: Callable[[int], View | None], count: int, scale: float, name: str) -> None:
    """Two views of a surface agree on its place only if depth and poses have the same unit."""
    if not (pairs := list(_pairs(view_of, count))):
        return
    agreement = {
        each: np.median([_agreement(*pair, scale / each) for pair in pairs])
        for each in {scale, *_USUAL_SCALES}
    }
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] > max(0.5, 2 * agreement[scale]):
        raise SourceError(
            f"{name}: its depth fits its poses with {best:g} units to the metre, and not with "
            f"{scale:g}; give --depth-scale {best:g}"
        )
    depths = np.concatenate([first[0].metres.ravel() for first, _ in pairs])
    if np.isfinite(depths).any() and not _NEAREST < (usual := np.nanmedian(depths)) < _FURTHEST:
        raise SourceError(f"{name}: its depth would be about {usual:.2g} m; give --depth-scale")


def _pairs(view_of: Callable[[int], View | None], count: int) -> Iterator[tuple[View, View]]:
    for start in sorted({number * count // _PAIRS for number in range(_PAIRS)}):
        if first := view_of(start):
            later = (view_of(start + 2**n) for n in range(8) if start + 2**n < count)
            for second in filter(None, later):
                if math.dist(first[1].position, second[1].position) > _MIN_BASELINE:
                    yield first, second
                    break


def _agreement(first: View, second: View, factor: float) -> float:
    """The share of the first view's points that the second sees at the same depth."""
    ours, theirs = (replace(d, metres=d.metres * np.float32(factor)) for d, _ in (first, second))
    points = world_points(ours, first[1]).reshape(-1, 3)
    columns, rows, depths = project(points[np.isfinite(points[:, 0])], theirs, second[1]).T
    height, width = theirs.metres.shape
    inside = (depths > 0) & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    if inside.sum() < max(1, _MIN_OVERLAP * len(inside)):
        return 0
    seen = theirs.metres[rows[inside].astype(int), columns[inside].astype(int)]
    # The error is held against the baseline too, or a huge scale would make any two views agree.
    baseline = math.dist(first[1].position, second[1].position)
    return float(
        np.mean(abs(seen - depths[inside]) < np.minimum(_SAME_SURFACE * seen, baseline / 4))
    )
