"""Moves what a stream saw onto a corrected trajectory, as SLAM gives one after a loop closure."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from mmmem.errors import InputError, name_some
from mmmem.geometry import Array, apart, as_matrix, moved_pose
from mmmem.sources.logs.trajectory import Trajectory, read_poses
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Pose

Poses = Mapping[float, Pose] | str | Path
_SAME_METRES, _SAME_DEGREES, _DRIFT = 0.05, 3, 0.25
_LEAST_FIT, _AS_GOOD, _UPRIGHT = 0.5, 0.1, 0.87


def _as_trajectory(poses: Poses) -> Trajectory:
    if isinstance(poses, str | Path):
        return read_poses(Path(poses).expanduser())
    if isinstance(poses, Mapping) and poses and all(isinstance(p, Pose) for p in poses.values()):
        return Trajectory([[time, *pose.numbers()] for time, pose in poses.items()])
    raise InputError("give the poses as a file, or as a dict from each time to its mmmem.Pose")


def correct_poses(store: Store, source: str | None, poses: Poses) -> None:
    streams = [store.streams.named(source)] if source else store.streams.all()
    if not (posed := [each for each in streams if each.world]):
        raise InputError(f"{source or 'this memory'} has no poses to correct")
    if len(posed) > 1:
        names = name_some([each.name for each in posed])
        raise InputError(f"{names} all have poses; name the source that is to be corrected")
    stream, trajectory = posed[0], _as_trajectory(poses)

    def change() -> None:
        keyframes = store.keyframes.poses(stream)
        correction = _correction(keyframes | store.worlds.poses(stream), trajectory, stream)
        for time, pose in keyframes.items():
            store.keyframes.set_pose(stream, time, moved_pose(pose, correction(time)))
        store.states.move(stream, lambda time, pose: moved_pose(pose, correction(time)))
        store.worlds.move(stream, correction)
        store.index.files.withdraw([stream.id], "keyframes")
        store.budget.enforce()

    store.repair(change)
    store.states.consolidate_if_discarded()


def _correction(
    old: Mapping[float, Pose], trajectory: Trajectory, stream: Stream
) -> Callable[[float], Array]:
    """The transform from the old world to the new one, at any time.

    Drift changes slowly, so a frame that the trajectory lacks moves with the nearest one it has.
    What came before the trajectory is left, since a SLAM system may optimise only its last part.
    """
    # A file may have the log's own stamps, which are dates or begin anywhere.
    origins = 0, stream.started_at.timestamp() if stream.started_at else 0, trajectory.times[0]
    readings = {origin: _transforms(old, trajectory, origin) for origin in origins}
    fits = {origin: _share_that_fits(old, each) for origin, each in readings.items() if each}
    if max(fits.values(), default=0) < _LEAST_FIT:
        raise InputError(
            f"these poses are not the path of {stream.name}; give the optical camera's poses, "
            f"at times from {stream.first_time:.1f} to {stream.last_time:.1f} s"
        )

    def metres_moved(origin: float) -> float:
        moves = (apart(old[t], moved_pose(old[t], each))[0] for t, each in readings[origin].items())
        return median(moves)

    # A straight run fits at any time, so of those that fit, the least change is meant.
    origin = min((o for o in fits if fits[o] >= max(fits.values()) - _AS_GOOD), key=metres_moved)
    known = readings[origin]
    if median(each[2, 2] for each in known.values()) < _UPRIGHT:
        raise InputError("these poses would tip the world over; give them with z up")
    times, transforms = np.array(list(known)), list(known.values())
    start = min(times[0], trajectory.times[0] - origin)
    return lambda time: np.eye(4) if time < start else transforms[abs(times - time).argmin()]


def _transforms(old: Mapping[float, Pose], new: Trajectory, origin: float) -> dict[float, Array]:
    return {
        time: matrix @ np.linalg.inv(as_matrix(old[time]))
        for time in sorted(old)
        if (matrix := new.at(time + origin)) is not None
    }


def _share_that_fits(old: Mapping[float, Pose], transforms: Mapping[float, Array]) -> float:
    """A correction keeps most short steps as they were. Another clock or frame does not."""
    fits = []
    for one, other in pairwise(transforms):
        step = np.array(apart(old[one], old[other]))
        error = apart(*(moved_pose(old[other], transforms[time]) for time in (one, other)))
        fits.append((error <= _DRIFT * step + (_SAME_METRES, _SAME_DEGREES)).all())
    return float(np.mean(fits)) if fits else _LEAST_FIT
