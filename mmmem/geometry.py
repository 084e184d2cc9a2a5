"""Poses and depth as arrays. The world has z up; a camera has x right, y down and z forward."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from mmmem.errors import InputError
from mmmem.types import Depth, Intrinsics, Pose

Array = NDArray[np.float64]

OPTICAL_TO_BODY = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""Rotates the camera's axes to those of a body with x forward, y left and z up."""

LONGEST_SIDE = 160
"""The most pixels across a depth map. A finer one costs time and locates things no better."""


def rotation(pose: Pose) -> Array:
    return np.asarray(scipy.spatial.transform.Rotation.from_quat(pose.quaternion).as_matrix())


def make_pose(position: ArrayLike, matrix: Array, world: str = "world") -> Pose:
    x, y, z = np.asarray(position, float).tolist()
    return Pose(
        (x, y, z),
        tuple(scipy.spatial.transform.Rotation.from_matrix(matrix).as_quat().tolist()),
        world,
    )


def looking(position: ArrayLike, yaw: float, tilt: float = 0, world: str = "world") -> Pose:
    """Returns the pose of a camera without roll.

    Args:
        position: Its x, y and z in metres, with z up.
        yaw: Radians from the x axis, anticlockwise as seen from above.
        tilt: Radians below the horizon. By default the camera is level.
        world: The name of the coordinate frame, by default "world".
    """
    body = scipy.spatial.transform.Rotation.from_euler("ZY", [yaw, tilt]).as_matrix()
    return make_pose(position, body @ OPTICAL_TO_BODY, world)


def as_matrix(pose: Pose) -> Array:
    """The 4 x 4 transform from the camera to the world."""
    return np.vstack([np.column_stack([rotation(pose), pose.position]), [0, 0, 0, 1]])


def moved(points: Array, transform: Array) -> Array:
    return np.asarray(points @ transform[:3, :3].T + transform[:3, 3])


def turning(radians: float) -> Array:
    """The 2 x 2 rotation, anticlockwise as seen from above."""
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])


def moved_pose(pose: Pose, transform: Array) -> Pose:
    matrix = transform @ as_matrix(pose)
    return make_pose(matrix[:3, 3], matrix[:3, :3], pose.world)


def apart(one: Pose, other: Pose) -> tuple[float, float]:
    """The metres and the degrees between two poses."""
    cosine = (np.trace(rotation(one).T @ rotation(other)) - 1) / 2
    return math.dist(one.position, other.position), math.degrees(math.acos(np.clip(cosine, -1, 1)))


def spread(points: Array, count: int) -> Array:
    """An even sample of up to `count` points, which keeps their density."""
    # The golden ratio steps through an image's rows without falling into one column.
    shares = np.arange(count) * (5**0.5 - 1) / 2 % 1
    return points if len(points) <= count else points[np.sort(shares * len(points)).astype(int)]


def heading(pose: Pose) -> float:
    x, y, _ = rotation(pose)[:, 2]
    return math.atan2(y, x)


def wrapped(angle: Array | float) -> Array:
    """Wraps radians into the range from -pi to pi."""
    return np.asarray((angle + math.pi) % math.tau - math.pi)


def world_points(depth: Depth, pose: Pose) -> Array:
    """Unprojects depth into world points, [height, width, 3], with NaN where it is unknown."""
    height, width = depth.metres.shape
    columns, rows = np.meshgrid(np.arange(width), np.arange(height))
    rays = np.stack(_rays(depth.intrinsics, columns, rows), axis=2)
    return np.asarray((rays * depth.metres[..., None]) @ rotation(pose).T + pose.position)


def project(points: Array, depth: Depth, pose: Pose) -> Array:
    """Returns the column, row and depth at which each of the world's `points` appears."""
    x, y, z = ((points - pose.position) @ rotation(pose)).T
    return np.stack([*_pixels(depth.intrinsics, x, y, z), z], axis=-1)


def as_intrinsics(intrinsics: Any) -> Intrinsics:
    """Accepts an `Intrinsics`, a 3 x 3 camera matrix, or fx, fy, cx, cy."""
    if isinstance(intrinsics, Intrinsics):
        return intrinsics
    try:
        numbers = np.asarray(intrinsics, float).ravel()
        return Intrinsics(*numbers[[0, 4, 2, 5] if numbers.size == 9 else slice(None)].tolist())
    except (TypeError, ValueError):
        raise InputError(
            "depth needs intrinsics: a 3 x 3 camera matrix, or positive fx, fy and cx, cy in pixels"
        ) from None


def as_depth(depth: Any, intrinsics: Any, image_shape: tuple[int, ...]) -> Depth:
    """Checks and subsamples a depth map of the image's view. `intrinsics` are the image's."""
    lens = as_intrinsics(intrinsics)
    metres = np.squeeze(depth.detach().cpu().numpy() if hasattr(depth, "detach") else depth)
    if metres.ndim != 2 or not metres.size:
        raise InputError(f"an array of shape {metres.shape} is no depth; give [height, width]")
    if metres.dtype.kind != "f":
        raise InputError(f"depth of {metres.dtype} has no unit; divide it into metres as floats")
    (height, width), (rows, columns) = image_shape[:2], metres.shape
    if abs(columns / rows / (width / height) - 1) > 0.02:
        raise InputError(
            f"the depth is {columns} x {rows} and the image {width} x {height}; "
            "register the depth to the image"
        )
    stride = -(-max(rows, columns) // LONGEST_SIDE)
    first = min(stride // 2, rows - 1, columns - 1)
    lens = lens.scaled(columns / width, rows / height)
    kept = metres[first::stride, first::stride].astype(np.float32)
    kept[~np.isfinite(kept) | (kept <= 0)] = np.nan
    centre = (lens.cx - first) / stride, (lens.cy - first) / stride
    return Depth(kept, Intrinsics(lens.fx / stride, lens.fy / stride, *centre))


def register(
    metres: Any, sensor: Intrinsics, to_camera: Any, lens: Intrinsics, image_shape: tuple[int, ...]
) -> Depth:
    """Reprojects a depth `sensor`'s map into the image's camera, by the 4 x 4 `to_camera`."""
    rows, columns = np.nonzero(np.isfinite(metres) & (metres > 0))
    rays = np.stack(_rays(sensor, columns, rows))
    x, y, z = to_camera[:3, :3] @ (rays * metres[rows, columns]) + to_camera[:3, 3:]
    # Finer than half the sensor's own pixels, the result would be full of holes.
    scale = min(LONGEST_SIDE / max(image_shape[:2]), sensor.fx / lens.fx / 2)
    lens = lens.scaled(scale, scale)
    shape = np.maximum(1, np.round(np.multiply(image_shape[:2], scale))).astype(int)
    pixels = np.round(_pixels(lens, x, y, z)[::-1]).astype(int)  # rows, then columns
    inside = (z > 0) & ((pixels >= 0) & (pixels < shape[:, None])).all(axis=0)
    nearest = np.full(shape, np.inf, np.float32)
    np.minimum.at(nearest, tuple(pixels[:, inside]), z[inside])
    return Depth(np.where(np.isfinite(nearest), nearest, np.float32("nan")), lens)


def _rays(lens: Intrinsics, columns: NDArray[Any], rows: NDArray[Any]) -> list[Array]:
    return [(columns - lens.cx) / lens.fx, (rows - lens.cy) / lens.fy, np.ones(rows.shape)]


def _pixels(lens: Intrinsics, x: Array, y: Array, z: Array) -> list[Array]:
    ahead = np.maximum(z, 1e-6)
    return [lens.fx * x / ahead + lens.cx, lens.fy * y / ahead + lens.cy]
