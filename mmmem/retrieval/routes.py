"""Plans a route over the occupancy map, between things, rooms and points."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
import scipy

from mmmem.errors import InputError, ModelError
from mmmem.geometry import Array
from mmmem.memory.spatial.paths import Mask, descent, distances, straightened
from mmmem.retrieval.query import checked_text
from mmmem.retrieval.rooms import Area
from mmmem.retrieval.scene import Scene
from mmmem.retrieval.things import Sighted
from mmmem.types import Location, Pose, Route

Waypoint = str | Sequence[float] | Location | Pose
Spot = Area | Sighted | Array

ROBOT_RADIUS, _LARGEST_RADIUS = 0.2, 5
_SAFE_METRES, _TIGHT_COST, _UNKNOWN_COST = 0.45, 6, 3
_BESIDE, _AS_SURE, _LONGEST_STEP = 0.25, 2, 1.0
_FARTHEST_FROM_THE_FLOOR, _OFF_ITS_SURFACE = 3.0, 0.2
_BLIND_METRES = 1.0
"""A camera does not see the floor at its own feet, so unknown floor this near its path is free."""


def plan_route(
    scene: Scene, goal: Waypoint, start: Waypoint | None, radius: float = ROBOT_RADIUS
) -> Route | None:
    if not 0 <= radius <= _LARGEST_RADIUS:
        raise InputError(f"a radius cannot be {radius}; give 0 to {_LARGEST_RADIUS} metres")
    goals, origin = spots_for(scene, goal), scene.here if start is None else start
    starts = [] if origin is None else spots_for(scene, origin)
    return route_between(scene, starts[0], goals, radius) if starts else None


def spots_for(scene: Scene, place: Waypoint) -> list[Spot]:
    """All that a text may mean, or the one point."""
    if isinstance(place, str):
        found = scene.places_called(checked_text(place, "place"))
        least = (
            max((each.odds for each in found if isinstance(each, Sighted)), default=0) - _AS_SURE
        )
        return [each for each in found if isinstance(each, Area) or each.odds >= least]
    pose = place.seen_from if isinstance(place, Location) else place
    if isinstance(pose, Pose) and scene.map and pose.world != scene.map.world:
        raise InputError(
            f"that place is in {pose.world!r} and the map in {scene.map.world!r}; choose a source"
        )
    if isinstance(place, Location) and place.position:  # what hangs on a wall is on one side of it
        back = np.subtract(place.seen_from.position, place.position)
        return [place.position + _OFF_ITS_SURFACE * back / np.linalg.norm(back)]
    try:
        numbers = np.array(pose.position if isinstance(pose, Pose) else pose, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape not in ((2,), (3,)) or not np.isfinite(numbers).all():
        raise InputError("give a place as a text, or as its x and y in metres")
    return [numbers]


def route_between(
    scene: Scene, start: Spot, goals: Sequence[Spot], radius: float = ROBOT_RADIUS
) -> Route | None:
    """Leads to the nearest goal on foot. Returns None if the known floor does not connect them."""
    if not (known := scene.map) or not goals:
        return None
    grid = scene.grid
    clearance = (scipy.ndimage.distance_transform_edt(known.cells <= 0) - 0.5) * known.cell
    track = _track(scene)
    clearance[track] = clearance[track].clip(min=ROBOT_RADIUS)
    is_blind = scipy.ndimage.distance_transform_edt(~track) * known.cell <= _BLIND_METRES
    passable = ((known.cells < 0) | is_blind) & (clearance >= radius)
    cost = 1 + _TIGHT_COST * (_SAFE_METRES - clearance).clip(0) + _UNKNOWN_COST * (known.cells == 0)
    passable = _large_parts(passable)
    first, *last = (_cells_at(scene, each, passable) for each in (start, *goals))
    if not np.any(last):
        return None
    field = distances(np.where(passable, cost * known.cell, np.inf), np.any(last, axis=0))
    if not np.isfinite(field[first]).any():
        return None
    begin = np.argwhere(first)[field[first].argmin()]
    path = (descent(field, tuple(begin)) + 0.5) * known.cell + known.corner
    bends = straightened(grid, path, clearance * passable, _SAFE_METRES)
    if isinstance(start, np.ndarray):
        bends = np.vstack([start[:2], bends[int(first[grid.index(start)]) :]])
    areas = []
    with suppress(ModelError):  # an encoder that reads no text cannot name rooms
        areas = [area.name for point in path if (area := scene.area_at(point))]
    return Route(
        waypoints=list(map(tuple, bends.round(2).tolist())),
        metres=round(float(np.linalg.norm(np.diff(bends, axis=0), axis=1).sum()), 2),
        rooms=[name for name, _ in groupby(areas)],
        world=known.world,
    )


def _track(scene: Scene) -> Mask:
    """Where the camera has been. That is passable, whatever noise in the depth has drawn there."""
    table, own = scene.view.table, np.flatnonzero(scene.posed_in([scene.world]))
    track, points = np.zeros(scene.grid.shape, bool), table.pose[own, :2]
    is_a_step = np.diff(table.stream[own]) == 0
    is_a_step &= np.linalg.norm(np.diff(points, axis=0), axis=1) <= _LONGEST_STEP
    track[scene.grid.index(points)] = True
    track[scene.grid.index(np.linspace(points[:-1][is_a_step], points[1:][is_a_step], 40))] = True
    return np.asarray(scipy.ndimage.binary_dilation(track))


def _large_parts(passable: Mask) -> Mask:
    """Leaves out pockets of floor, such as one that was seen under a table."""
    parts, _ = scipy.ndimage.label(passable)
    cells = np.bincount(parts[passable], minlength=1)
    return np.asarray(passable & (cells[parts] >= cells.max() / 10))


def _cells_at(scene: Scene, spot: Spot, passable: Mask) -> Mask:
    """The passable cells nearest to it, on its own side of any wall. There may be none."""
    assert scene.map
    centres, point = scene.grid.centres(), spot if isinstance(spot, np.ndarray) else spot.position
    area = scene.area_of(spot.best) if isinstance(spot, Sighted) else spot
    allowed = passable & area.floor if isinstance(area, Area) else passable
    away = np.where(allowed, np.linalg.norm(centres - point[:2], axis=2), np.inf)
    cells: Mask = allowed & (away <= away.min() + _BESIDE * isinstance(spot, Sighted))
    if isinstance(spot, np.ndarray) and cells.any():
        way = scene.map.cells[scene.grid.index(np.linspace(spot[:2], centres[cells][0], 50))] > 0
        # The point itself may be on a piece of furniture.
        if (np.diff(way.astype(int)) > 0).any() and not _track(scene)[scene.grid.index(spot)]:
            return np.zeros_like(cells)
    return cells & (isinstance(spot, Area) or away.min() <= _FARTHEST_FROM_THE_FLOOR)
