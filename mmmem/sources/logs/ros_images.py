"""ROS messages as images, depth maps and intrinsics."""

import io
import struct
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmmem.errors import SourceError
from mmmem.io.images import as_image
from mmmem.sources.logs.messages import bytes_of
from mmmem.types import Intrinsics, RGBImage

# FFmpeg's name, and the channels of a pixel.
_COLOUR = {
    "rgb8": ("rgb24", 3), "bgr8": ("bgr24", 3), "8UC3": ("bgr24", 3),
    "rgba8": ("rgba", 4), "bgra8": ("bgra", 4), "8UC4": ("bgra", 4),
    "mono8": ("gray", 1), "8UC1": ("gray", 1), "mono16": ("gray", 1),
    "yuv422_yuy2": ("yuyv422", 2), "yuyv": ("yuyv422", 2),
    "yuv422": ("uyvy422", 2), "uyvy": ("uyvy422", 2),
}  # fmt: skip
_BAYER = [f"bayer_{order}" for order in ("rggb", "bggr", "gbrg", "grbg")]
_COLOUR |= {f"{name}{bits}": (f"{name}8", 1) for name in _BAYER for bits in (8, 16)}
_WIDE = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"} | {f"{name}16": "u2" for name in _BAYER}
_CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
_DEPTH_HEADER = struct.Struct("<iff")


def encoding(message: Any) -> str:
    if hasattr(message, "encoding"):
        return str(message.encoding)
    return str(message.format.partition(";")[0])


def is_depth(topic: str, message: Any) -> bool:
    # The 25th and 26th byte of a PNG say that it has one channel of 16 bits.
    is_wide = encoding(message) == "mono16" or (
        "png" in encoding(message).lower() and bytes(message.data[24:26]) == b"\x10\0"
    )
    return encoding(message) in ("16UC1", "32FC1") or (is_wide and "depth" in topic.lower())


class VideoMessages:
    """Decodes the messages of a video, each of which needs those before it. Images pass through."""

    def __init__(self) -> None:
        self._codec: Any = None
        self._headers: dict[int, Any] = {}
        self._count = 0

    def decoded(self, message: Any) -> list[Any]:
        if not (name := _CODECS.get(encoding(message).strip().lower())):
            return [message]
        self._codec = self._codec or av.CodecContext.create(name, "r")
        packet, self._count = av.Packet(bytes(message.data)), self._count + 1
        packet.pts, self._headers[self._count] = self._count, message.header
        return self._frames(packet) if packet.size else []

    def rest(self) -> list[Any]:
        return self._frames(None) if self._codec else []

    def _frames(self, packet: Any) -> list[Any]:
        with suppress(av.FFmpegError):  # a log may begin between two key frames
            frames = [each for each in self._codec.decode(packet) if each.pts in self._headers]
            return [SimpleNamespace(header=self._headers.pop(e.pts), frame=e) for e in frames]
        return []


def image_of(message: Any) -> RGBImage:
    if hasattr(message, "frame"):
        return np.asarray(message.frame.to_ndarray(format="rgb24"), np.uint8)
    layout, channels = _COLOUR.get(encoding(message), ("", 0))
    if hasattr(message, "format"):
        image = Image.open(io.BytesIO(bytes(message.data)))
        is_mosaic = layout.startswith("bayer") and len(image.getbands()) == 1
        if not (is_mosaic or image.mode.startswith("I;16")):
            return as_image(image)
        layout, pixels = layout if is_mosaic else "gray", np.asarray(image)
    elif layout:
        pixels = _pixels(message, channels)
    else:
        raise SourceError(f"images in {message.encoding} cannot be read; convert them to rgb8")
    if pixels.itemsize == 2:  # a sensor of 10, 12 or 14 bits fills only the low ones
        bits = max(10, -(-int(pixels.max()).bit_length() // 2) * 2)
        pixels = (pixels >> bits - 8).astype(np.uint8)
    if layout == "uyvy422":
        layout, pixels = "yuyv422", pixels[..., ::-1].copy()
    frame = av.VideoFrame.from_ndarray(pixels, layout)
    return np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)


def metres_of(message: Any, units_in_a_metre: float | None) -> Any:
    """Integers are millimetres by default. `compressedDepth` has floats as a scaled inverse."""
    if hasattr(message, "encoding"):
        values = _pixels(message, 1)
        return values / (units_in_a_metre or (1.0 if values.dtype.kind == "f" else 1000))
    if "rvl" in message.format:
        raise SourceError(
            "depth in RVL cannot be read; record it as PNG, or give --depth-topic none"
        )
    skipped = _DEPTH_HEADER.size if "compressedDepth" in message.format else 0
    values = np.asarray(Image.open(io.BytesIO(bytes(message.data[skipped:]))), float)
    if encoding(message) != "32FC1":
        return values / (units_in_a_metre or 1000)
    _, scale, offset = _DEPTH_HEADER.unpack_from(message.data)
    return np.divide(scale, values - offset, out=np.zeros_like(values), where=values > 0)


def intrinsics_of(info: Any, shape: tuple[int, ...], topic: str) -> Intrinsics:
    """Fits a `CameraInfo` to an image of this shape, which may be rectified, cropped or binned."""
    fx, _, cx, _, fy, cy, *_ = camera_matrix(info)
    projection = list(getattr(info, "p", getattr(info, "P", ())))
    if "rect" in topic and projection and projection[0] > 0:
        fx, _, cx, _, _, fy, cy, *_ = projection
    width, height = info.width or shape[1], info.height or shape[0]
    if (region := getattr(info, "roi", None)) and region.width and region.height:
        cx, cy = cx - region.x_offset, cy - region.y_offset
        width, height = region.width, region.height
    return Intrinsics(*map(float, (fx, fy, cx, cy))).scaled(shape[1] / width, shape[0] / height)


def camera_matrix(info: Any) -> list[float]:
    return list(map(float, info.k if hasattr(info, "k") else info.K)) or [0.0] * 9


def _pixels(message: Any, channels: int) -> NDArray[Any]:
    kind = np.dtype(
        ("<>"[bool(getattr(message, "is_bigendian", 0))]) + _WIDE.get(message.encoding, "u1")
    )
    rows = np.reshape(bytes_of(message), (message.height, message.step))
    used = rows[:, : message.width * channels * kind.itemsize].copy().view(kind)
    pixels = used.astype(kind.newbyteorder("=")).reshape(message.height, message.width, channels)
    return np.asarray(pixels if channels > 1 else pixels[..., 0])
