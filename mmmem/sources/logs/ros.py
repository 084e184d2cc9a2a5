"""ROS messages as images, depth and numbers, and the tree of their coordinate frames."""

import io
import logging
import math
import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmmem.errors import SourceError
from mmmem.geometry import Array
from mmmem.io.images import as_image
from mmmem.sources.logs.trajectory import Trajectory
from mmmem.types import Intrinsics, RGBImage

log = logging.getLogger(__name__)

# FFmpeg's name, and the channels of a pixel.
_COLOUR = {
    "rgb8": ("rgb24", 3), "bgr8": ("bgr24", 3), "8UC3": ("bgr24", 3),
    "rgba8": ("rgba", 4), "bgra8": ("bgra", 4), "8UC4": ("bgra", 4),
    "mono8": ("gray", 1), "8UC1": ("gray", 1), "mono16": ("gray16le", 1),
    "yuv422_yuy2": ("yuyv422", 2), "yuyv": ("yuyv422", 2),
    "yuv422": ("uyvy422", 2), "uyvy": ("uyvy422", 2),
}  # fmt: skip
_COLOUR |= {f"bayer_{order}8": (f"bayer_{order}8", 1) for order in ("rggb", "bggr", "gbrg", "grbg")}
_WIDE = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
_DEPTH_HEADER = struct.Struct("<iff")


def looking_ahead() -> Trajectory:
    """An optical frame at the origin of a body whose x is forward."""
    return Trajectory([[0, 0, 0, 0, -0.5, 0.5, -0.5, 0.5]], is_static=True)


def stamp(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_name(name: str) -> str:
    """Strips the leading slash that ROS 1 may add."""
    return name.lstrip("/")


def encoding(message: Any) -> str:
    if hasattr(message, "encoding"):
        return str(message.encoding)
    return str(message.format.partition(";")[0])


def is_depth(topic: str, message: Any) -> bool:
    named_so = "depth" in topic.lower() and encoding(message) == "mono16"
    return named_so or encoding(message) in ("16UC1", "32FC1")


def image_of(message: Any) -> RGBImage:
    if hasattr(message, "format"):
        return as_image(Image.open(io.BytesIO(message.data)))
    if message.encoding not in _COLOUR:
        raise SourceError(f"images in {message.encoding} cannot be read; convert them to rgb8")
    layout, channels = _COLOUR[message.encoding]
    pixels = _pixels(message, channels)
    if layout == "uyvy422":
        layout, pixels = "yuyv422", pixels[..., ::-1].copy()
    frame = av.VideoFrame.from_ndarray(pixels, layout)
    return np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def metres_of(message: Any) -> Any:
    """Integers are millimetres. `compressedDepth` stores floats as their scaled inverse."""
    if hasattr(message, "encoding"):
        values = _pixels(message, 1)
        return values / (1.0 if values.dtype.kind == "f" else 1000)
    if "rvl" in message.format:
        raise SourceError(
            "depth in RVL cannot be read; record it as PNG, or give --depth-topic none"
        )
    skipped = _DEPTH_HEADER.size if "compressedDepth" in message.format else 0
    values = np.asarray(Image.open(io.BytesIO(message.data[skipped:])), float)
    if encoding(message) != "32FC1":
        return values / 1000
    _, scale, offset = _DEPTH_HEADER.unpack_from(message.data)
    return np.divide(scale, values - offset, out=np.zeros_like(values), where=values > 0)


def intrinsics_of(info: Any, shape: tuple[int, ...]) -> Intrinsics:
    """Scales a `CameraInfo` to an image of this shape, which may not be the calibrated size."""
    fx, _, cx, _, fy, cy, *_ = camera_matrix(info)
    scale = shape[1] / (info.width or shape[1]), shape[0] / (info.height or shape[0])
    return Intrinsics(fx, fy, cx, cy).scaled(*scale)


def camera_matrix(info: Any) -> list[float]:
    return list((info.k if hasattr(info, "k") else info.K).tolist())


def pose_numbers(position: Any, rotation: Any) -> list[float]:
    return [position.x, position.y, position.z, rotation.x, rotation.y, rotation.z, rotation.w]


def _pixels(message: Any, channels: int) -> NDArray[Any]:
    kind = np.dtype(("<>"[bool(message.is_bigendian)]) + _WIDE.get(message.encoding, "u1"))
    rows = np.reshape(message.data, (message.height, message.step))
    used = rows[:, : message.width * channels * kind.itemsize].copy().view(kind)
    pixels = used.astype(kind.newbyteorder("=")).reshape(message.height, message.width, channels)
    return np.asarray(pixels if channels > 1 else pixels[..., 0])


class Transforms:
    def __init__(self, messages: Iterable[tuple[str, Any]]) -> None:
        """Builds the TF tree from the topics and messages of `/tf` and `/tf_static`."""
        by_parent: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
        static = set()
        for topic, message in messages:
            for each in message.transforms:
                child, parent = frame_name(each.child_frame_id), frame_name(each.header.frame_id)
                numbers = pose_numbers(each.transform.translation, each.transform.rotation)
                by_parent[child][parent].append([stamp(each), *numbers])
                static |= {child} if topic.endswith("tf_static") else set()
        self._parents: dict[str, str] = {}
        self._edges: dict[str, Trajectory] = {}
        for child, parents in by_parent.items():
            self._parents[child], rows = max(parents.items(), key=lambda each: len(each[1]))
            if len(parents) > 1:
                warning = "%s has the parents %s in TF; only %s is used"
                log.warning(warning, child, " and ".join(parents), self._parents[child])
            if rows := list(filter(is_valid_pose, rows)):
                # ROS 1 often repeats a fixed transform on /tf.
                is_static = child in static or all(row[1:] == rows[0][1:] for row in rows)
                self._edges[child] = Trajectory(rows, is_static)

    def moving_frames(self) -> list[str]:
        return [name for name, edge in self._edges.items() if not edge.is_static]

    def lineage(self, frame: str) -> list[str]:
        """Returns the coordinate frames from `frame` up to its root."""
        names = [frame]
        while names[-1] in self._edges and self._parents[names[-1]] not in names:
            names.append(self._parents[names[-1]])
        return names

    def edges(self, names: list[str]) -> list[Trajectory]:
        """Returns the transforms between consecutive frames of a lineage."""
        return [self._edges[name] for name in names[:-1]]

    def between(self, source: str, target: str, time: float) -> Array | None:
        """Returns the 4 x 4 transform from `source` to `target`, or None if it is not known."""
        ours, theirs = self.lineage(source), self.lineage(target)
        if (shared := next((name for name in ours if name in theirs), None)) is None:
            return None
        up = compose(self.edges(ours[: ours.index(shared) + 1]), time)
        down = compose(self.edges(theirs[: theirs.index(shared) + 1]), time)
        return None if up is None or down is None else np.linalg.inv(down) @ up


def is_valid_pose(row: list[float]) -> bool:
    """A node that is not ready yet publishes zeros or NaN."""
    return all(map(math.isfinite, row)) and any(row[4:])


def compose(edges: Iterable[Trajectory], time: float) -> Array | None:
    matrix: Array = np.eye(4)
    for edge in edges:
        if (step := edge.at(time)) is None:
            return None
        matrix = step @ matrix
    return matrix
