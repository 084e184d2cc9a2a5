"""Gives messages from JSON and from Foxglove's schemas the fields of their ROS counterparts."""

import json
from base64 import b64decode
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

ROS_KINDS = {
    "RawImage": "Image",
    "CompressedVideo": "CompressedImage",
    "CameraCalibration": "CameraInfo",
    "FrameTransform": "TFMessage",
    "FrameTransforms": "TFMessage",
    "tfMessage": "TFMessage",
    "PoseInFrame": "PoseStamped",
}


def kind_of(schema: str) -> str:
    """`sensor_msgs/msg/Image` and `foxglove.RawImage` are both "Image"."""
    name = schema.replace(".", "/").rpartition("/")[2]
    return ROS_KINDS.get(name, name)


def from_json(text: str | bytes) -> Any:
    return json.loads(text, object_hook=_as_message)


def _as_message(fields: dict[str, Any]) -> Any:
    if isinstance(data := fields.get("data"), str | list) and {"encoding", "format"} & {*fields}:
        fields["data"] = b64decode(data) if isinstance(data, str) else bytes(data)
    return SimpleNamespace(**fields)


def stamp(message: Any) -> float:
    time = message.header.stamp
    return float(_first(time, "sec", "secs", "seconds") + 1e-9 * _nanoseconds(time))


def nearest_to(message: Any, others: Iterable[Any], seconds: float) -> Any:
    """The one of `others` whose stamp is nearest, or None if none is within `seconds`."""
    apart = {abs(stamp(each) - stamp(message)): each for each in others}
    return apart[min(apart)] if apart and min(apart) <= seconds else None


def set_stamp(message: Any, seconds: float) -> None:
    message.header.stamp = SimpleNamespace(sec=seconds, nanosec=0)


def as_ros(message: Any) -> Any:
    if hasattr(message, "transforms"):
        return SimpleNamespace(transforms=list(map(_as_transform, message.transforms)))
    if hasattr(message, "parent_frame_id"):
        return SimpleNamespace(transforms=[_as_transform(message)])
    if hasattr(message, "header"):
        return message
    names = "data format encoding width height step K P k p pose".split()  # noqa: SIM905
    fields = {name: getattr(message, name) for name in names if hasattr(message, name)}
    return SimpleNamespace(header=_header(message, message.frame_id), **fields)


def bytes_of(message: Any) -> Any:
    return np.frombuffer(message.data, np.uint8)


def _as_transform(each: Any) -> Any:
    if hasattr(each, "header"):
        return each
    return SimpleNamespace(
        header=_header(each, each.parent_frame_id),
        child_frame_id=each.child_frame_id,
        transform=each,
    )


def _header(message: Any, frame: str) -> Any:
    return SimpleNamespace(stamp=message.timestamp, frame_id=frame)


def _nanoseconds(time: Any) -> float:
    return _first(time, "nanosec", "nsecs", "nsec", "nanos")


def _first(time: Any, *names: str) -> float:
    return next((float(getattr(time, name)) for name in names if hasattr(time, name)), 0)
