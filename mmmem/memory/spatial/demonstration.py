"""Repeats or reverses a route that was shown once, from its images and actions and with no poses.

As in RPF, attention moves along the demonstration, and the attended steps say how to steer. Where
RPF learns that, this registers the present image and its depth against those steps.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
import torch
from PIL import Image
from torch import Tensor

from mmmem.config.settings import MapSettings
from mmmem.errors import InputError
from mmmem.geometry import Array, as_depth, as_intrinsics, looking, spread, turning, wrapped
from mmmem.io.images import ImageLike, as_image
from mmmem.memory.spatial.occupancy import scan_of
from mmmem.types import Intrinsics, RGBImage

Motion = tuple[float, float]
"""The metres forward and the radians to the left that were commanded since the last frame."""

MOST_STEPS = 5000
_STRIP_ROWS, _RADIANS_A_COLUMN, _POINTS = 12, math.radians(1), 120
_ATTENDED_METRES, _OWN_VIEWS, _CARROT_METRES, _ARRIVED_METRES = 3.0, 6, 0.55, 0.2
_CELL, _SHARP, _BLURRED, _OUTLIERS, _POINTS_WORTH = 0.04, 0.05, 0.2, 0.15, 12
_BY_IMAGE, _IMAGE_METRES, _LEAST_OVERLAP = 14, 0.25, 0.45
_SHIFTS = np.stack(np.meshgrid(*[np.linspace(-0.12, 0.12, 9)] * 2), axis=2).reshape(-1, 2)
_TURNS = np.arange(-18, 19) * _RADIANS_A_COLUMN


@dataclass(frozen=True, eq=False)
class _View:
    strip: RGBImage
    """The image in a few rows, and in columns of equal angle."""
    points: Array
    """The obstacles that its depth shows, in metres ahead and to the left."""
    place: Array
    """Its x, y and heading, from the demonstration's start."""

    def world_points(self) -> Array:
        return np.asarray(self.points @ turning(self.place[2]).T + self.place[:2])


@dataclass(frozen=True)
class Steering:
    """What a `Follower` advises."""

    turn: float
    """The radians to the left in which the route goes on."""
    metres: float
    """How much of it is left."""
    arrived: bool


class Demonstration:
    """A route as the camera saw it, which `Memory.add_experience` stores.

    Args:
        intrinsics: Of the images, as for `Memory.observe`.
        height: The camera's metres above the floor. Only depth needs it.
        tilt: The camera's radians below the horizon. Only depth needs it.
    """

    def __init__(self, intrinsics: Any, height: float = 1, tilt: float = 0) -> None:
        self._lens, self._mount = as_intrinsics(intrinsics), (height, tilt)
        self.views: list[_View] = []

    def add(self, image: ImageLike, moved: Motion = (0, 0), depth: Any = None) -> None:
        """Adds the next frame.

        Args:
            image: What the camera sees, in any form that `Memory.observe` takes.
            moved: The metres forward and the radians to the left that were commanded since the
                last frame. They may be off by a fifth, and are 0 after a collision.
            depth: In metres. Without it the route can be repeated, but not reversed.
        """
        if len(self.views) >= MOST_STEPS:
            raise InputError(f"a demonstration has at most {MOST_STEPS:,} frames; split the route")
        view, recent = self._view(image, depth), self.views[-_OWN_VIEWS:]
        self.views.append(
            _registered(view, recent[-1].place, moved, recent, []) if recent else view
        )

    def state_dict(self) -> dict[str, Tensor]:
        """Returns it as plain tensors."""
        if len(self.views) < 2:
            raise InputError("this demonstration shows no route; add its frames first")
        arrays = {
            "camera": np.array([*vars(self._lens).values(), *self._mount], float),
            "strips": np.stack([view.strip for view in self.views]),
            "places": np.stack([view.place for view in self.views]),
            "counts": np.array([len(view.points) for view in self.views]),
            "points": np.concatenate([view.points for view in self.views]).astype(np.float32),
        }
        return {name: torch.from_numpy(each) for name, each in arrays.items()}

    @classmethod
    def of(cls, state: dict[str, Tensor]) -> "Demonstration":
        """Makes one from the `state` that `state_dict` gave."""
        *lens, height, tilt = state["camera"].tolist()
        points = (each.numpy() for each in state["points"].split(state["counts"].tolist()))
        shown = cls(Intrinsics(*lens), height, tilt)
        shown.views = list(map(_View, state["strips"].numpy(), points, state["places"].numpy()))
        return shown

    def _view(self, image: ImageLike, depth: Any) -> _View:
        image, lens, points = as_image(image), self._lens, np.empty((0, 2))
        half = int(math.atan(lens.cx / lens.fx) / _RADIANS_A_COLUMN)
        columns = lens.cx + lens.fx * np.tan(np.arange(-half, half + 1) * _RADIANS_A_COLUMN)
        rows = Image.fromarray(image).resize((image.shape[1], _STRIP_ROWS), Image.Resampling.BOX)
        smooth = scipy.ndimage.uniform_filter1d(rows, max(1, image.shape[1] // len(columns)), 1)
        if depth is not None:
            mount = looking((0, 0, self._mount[0]), 0, self._mount[1])
            scan = scan_of(
                as_depth(depth, lens, image.shape), mount, MapSettings(floor=0, height=2)
            )
            points = spread(scan.hits, 4 * _POINTS)
        return _View(smooth.take(columns.round().astype(int), 1, mode="clip"), points, np.zeros(3))


class Follower:
    """Guides an agent along a `demonstration`, or with `reverse` from its end to its start.

    The agent begins where the demonstration began or ended, and faces about as it did there.
    """

    def __init__(self, demonstration: Demonstration, reverse: bool = False) -> None:
        if reverse and not any(len(view.points) for view in demonstration.views):
            raise InputError("a way back shows other views, so it needs depth; show it with depth")
        self._shown, self._views = demonstration, demonstration.views[:: -1 if reverse else 1]
        self._path = np.array([view.place[:2] for view in self._views])
        steps = np.linalg.norm(np.diff(self._path, axis=0), axis=1)
        self._along = np.append(0, steps.cumsum())
        self._own, self._progress = deque[_View](maxlen=_OWN_VIEWS), 0.0

    def step(self, image: ImageLike, moved: Motion = (0, 0), depth: Any = None) -> Steering:
        """Takes the present `image`, `moved` and `depth`, as `Demonstration.add` does."""
        is_attended = abs(self._along - self._progress) <= _ATTENDED_METRES
        attended = [self._views[row] for row in np.flatnonzero(is_attended)]
        last = (self._own[-1] if self._own else self._views[0]).place
        view = _registered(self._shown._view(image, depth), last, moved, [*self._own], attended)
        self._own.append(view)
        (x, y, heading), end = view.place, self._along[-1]
        ahead = (self._progress + np.linspace(0, 2 * _CARROT_METRES, 23)).clip(max=end)
        self._progress = float(ahead[np.hypot(*(self._at(ahead) - (x, y)).T).argmin()])
        dx, dy = self._at(np.array([self._progress + _CARROT_METRES]))[0] - (x, y)
        metres = max(end - self._progress - _CARROT_METRES, 0) + math.hypot(dx, dy)
        turn = float(wrapped(math.atan2(dy, dx) - heading))
        return Steering(turn, round(float(metres), 2), bool(metres <= _ARRIVED_METRES))

    def _at(self, along: Array) -> Array:
        return np.stack([np.interp(along, self._along, axis) for axis in self._path.T], axis=1)


def _registered(
    view: _View, last: Array, moved: Motion, own: Sequence[_View], shown: Sequence[_View]
) -> _View:
    """Places the view where its action, its own last views and the shown ones agree best."""
    if np.shape(moved) != (2,) or not np.isfinite(moved).all():
        raise InputError("give `moved` as two numbers: metres forward, and radians to the left")
    forward, turn = moved
    headings = last[2] + turn + _TURNS
    steps = forward * np.stack([np.cos(headings), np.sin(headings)], axis=1)
    places = last[:2] + steps[:, None] + _SHIFTS
    slip, swerve = 0.025 + 0.1 * abs(forward), 0.03 + 0.4 * abs(forward) + 0.05 * abs(turn)
    fit = -((_TURNS[:, None] / swerve) ** 2 + (_SHIFTS**2).sum(axis=1) / slip**2) / 2
    if len(view.points):
        turned = np.stack([spread(view.points, _POINTS) @ turning(each).T for each in headings])
        points = turned[:, None] + places[:, :, None]
        fit += _depth_fit(points, own, [_SHARP]) + _depth_fit(points, shown, [_SHARP, _BLURRED])
    else:
        fit += _image_fit(view, headings, places, own[-1:]) / (2 if shown else 1)
    if not (len(view.points) and any(len(each.points) for each in shown)):
        fit += _image_fit(view, headings, places, shown)
    heading, shift = np.unravel_index(fit.argmax(), fit.shape)
    return replace(view, place=np.append(places[heading, shift], headings[heading]))


def _depth_fit(points: Array, views: Sequence[_View], deviations: Sequence[float]) -> Array | float:
    """The log-likelihood of each placing of the points, among the obstacles that the views show."""
    known = np.concatenate([np.empty((0, 2)), *(view.world_points() for view in views)])
    if not len(known):
        return 0
    corner = known.min(axis=0) - 1
    is_open = np.ones(((known.max(axis=0) + 1 - corner) / _CELL).astype(int), bool)
    is_open[tuple(((known - corner) / _CELL).astype(int).T)] = False
    away = scipy.ndimage.distance_transform_edt(is_open) * _CELL
    field = np.mean(
        [np.log(_OUTLIERS + np.exp(-((away / d) ** 2) / 2)) for d in deviations], axis=0
    )
    cells = np.moveaxis((points - corner) / _CELL - 0.5, -1, 0)
    fits = scipy.ndimage.map_coordinates(field, cells, order=1, mode="nearest")
    return np.asarray(_POINTS_WORTH * fits.mean(axis=-1))


def _image_fit(view: _View, headings: Array, places: Array, views: Sequence[_View]) -> Array:
    """The same from images: a turn shifts the columns, and a view fits best near its own place."""
    fits, width = np.zeros(places.shape[:2]), view.strip.shape[1]
    for other in views:
        shifts = np.round(wrapped(headings - other.place[2]) / _RADIANS_A_COLUMN).astype(int)
        near = np.exp(
            -((places - other.place[:2]) ** 2).sum(axis=2) / (2 * (4 * _IMAGE_METRES) ** 2)
        )
        for row in np.flatnonzero(abs(shifts) < (1 - _LEAST_OVERLAP) * width):
            first, last = max(shifts[row], 0), width + min(shifts[row], 0)
            theirs = other.strip[:, first - shifts[row] : last - shifts[row]]
            likeness = _correlation(view.strip[:, first:last], theirs)
            fits[row] = np.maximum(fits[row], _BY_IMAGE * likeness * near[row])
    return fits


def _correlation(one: RGBImage, other: RGBImage) -> float:
    """Of what changes along the rows, since floor and ceiling look alike at any heading."""
    a, b = ((each - each.mean(axis=1, keepdims=True)).ravel() for each in (one, other))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + a.size))
