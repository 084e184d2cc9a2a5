"""What is on, in, under and beside what, from the points of their surfaces."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy

from mmmem.geometry import Array
from mmmem.memory.spatial.things import Thing
from mmmem.types import Relation, unit_length

TOLERANCE = 0.12
"""Metres by which a relation may fail and still hold."""
_DIRECTIONS = np.array([(np.cos(a), np.sin(a)) for a in np.linspace(0, np.pi, 8, endpoint=False)])
_EDGES = 3, 97
"""Percentiles, since a few points belong to the background."""
_ABOVE, _BESIDE, _OFF_THE_FOOT = 0.15, 0.4, 0.15
_SAME_SIZE, _SAME_PLACE, _SHARE_INSIDE, _ALIKE = 1.6, 0.3, 0.5, 0.88


class Body(Protocol):
    @property
    def position(self) -> Array: ...
    @property
    def points(self) -> Array: ...
    @property
    def size(self) -> float: ...


def centre(body: Body) -> Array:
    return np.asarray(np.percentile(body.points, _EDGES, axis=0).mean(axis=0))


def outside(points: Array, body: Body) -> Array:
    """The metres by which each point lies outside the body's outline, as seen from above."""
    low, high = np.percentile(body.points[:, :2] @ _DIRECTIONS.T, _EDGES, axis=0)
    along = points[..., :2] @ _DIRECTIONS.T
    return np.asarray(np.maximum(low - along, along - high).max(axis=-1).clip(0))


def heights(body: Body) -> Array:
    return np.asarray(np.percentile(body.points[:, 2], _EDGES))


def is_one_with(one: Thing, other: Thing, has_its_name: bool) -> bool:
    """Whether two things are views of one: they fill one place, or one is a part like the whole."""
    if one.seen_from.world != other.seen_from.world:
        return False
    small, large = sorted((one, other), key=lambda thing: thing.size)
    if (away := float(np.linalg.norm(one.position - other.position))) > large.size:
        return False
    if large.size < _SAME_SIZE * small.size and away < 0.03 + _SAME_PLACE * small.size:
        return True
    if not has_its_name and unit_length(one.embedding) @ unit_length(other.embedding) < _ALIKE:
        return False
    (bottom, top), z, slack = heights(large), small.points[:, 2], 0.08 * large.size
    inside = (outside(small.points, large) < slack) & (bottom - slack < z) & (z < top + slack)
    return bool(inside.mean() >= _SHARE_INSIDE)


def _on(one: Body, other: Body) -> float:
    (foot, _), (bottom, top) = heights(one), heights(other)
    is_flat_on_it = top - bottom < _OFF_THE_FOOT
    too_low = (bottom if is_flat_on_it else bottom + _OFF_THE_FOOT) - foot
    # The top of what is higher than the camera is not seen, and lies behind its front.
    across = float(outside(one.position, other)) / (2 if foot > top - _ABOVE else 1)
    return max(across, too_low, foot - top - _ABOVE, one.size - other.size, 0)


def _under(one: Body, other: Body) -> float:
    below = one.position[2] + _ABOVE - np.median(other.points[:, 2])
    return min(_on(other, one), max(float(outside(one.position, other)), float(below), 0))


def _in(one: Body, other: Body) -> float:
    (bottom, top), z = heights(other), one.position[2]
    return max(float(outside(one.position, other)), bottom - z, z - top, one.size - other.size, 0)


def _beside(one: Body, other: Body) -> float:
    gap = np.percentile(scipy.spatial.KDTree(other.points).query(one.points)[0], 10)
    rests = min(_on(one, other), _on(other, one)) < TOLERANCE / 2
    return max(float(gap) - _BESIDE, 0) + float(gap) / 10 + 2 * TOLERANCE * rests


MISFITS: dict[Relation, Callable[[Body, Body], float]] = {
    "on": _on,
    "under": _under,
    "in": _in,
    "beside": _beside,
}
"""The metres by which the first is not so related to the second."""


def off_the_way(point: Array, one: Array, other: Array) -> float:
    """The metres by which the point is not between the two."""
    way, offset = other[:2] - one[:2], point[:2] - one[:2]
    share = np.clip(offset @ way / (way @ way + 1e-9), 0.25, 0.75)
    return max(float(np.linalg.norm(offset - share * way) - np.linalg.norm(way) / 10), 0)
