"""A decoded frame as a player would show it: upright, in square pixels, in ordinary colours."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray
from PIL import Image

from mmmem.io.images import fitted_size
from mmmem.types import RGBImage

Levels = NDArray[Any]

_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
# Paper white is 100 nits in converted footage and 203 in footage that was shot as HDR.
_WHITE_NITS = 100, 203
_KNEE = 0.8
# FFmpeg's quick conversion darkens the image a little and leaves its colour in blocks.
_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# FFmpeg's scaler lacks these matrices. With the one that stands in, colours are a little off.
_BT709, _BT2020 = 1, 9
_NEAREST_MATRIX = {8: _BT709} | dict.fromkeys(range(10, 15), _BT2020)


def _pq_nits(signal: Levels) -> Levels:
    """SMPTE ST 2084."""
    power = signal ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _hlg_nits(signal: Levels) -> Levels:
    """ITU-R BT.2100, on a display of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2)


_TRANSFERS: dict[int, Callable[[Levels], Levels]] = {
    ColorTrc.SMPTE2084: _pq_nits,
    ColorTrc.ARIB_STD_B67: _hlg_nits,
}


@cache
def _nits_by_level(transfer: int) -> Levels:
    return _TRANSFERS[transfer](np.linspace(0, 1, 2**16)).astype(np.float32)


def _tone_map(rgb16: Levels, transfer: int) -> RGBImage:
    nits = (_nits_by_level(transfer)[rgb16] @ _TO_BT709.T).clip(0)
    light = nits / np.float32(np.clip(np.percentile(nits[::4, ::4], 95), *_WHITE_NITS))
    rolled_off = _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE))
    shown = np.where(light < _KNEE, light, rolled_off) ** (1 / 2.4)
    return np.asarray((255 * shown).round(), np.uint8)


class Display:
    def __init__(self, stream: VideoStream, longest_side: int) -> None:
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._longest_side = longest_side
        self._scaler = VideoReformatter()

    def image(self, frame: VideoFrame) -> RGBImage:
        size = fitted_size(frame.width * self._pixel_aspect, frame.height, self._longest_side)
        if frame.interlaced_frame:
            # The two fields are two instants, and together they comb whatever moves.
            field = self._rgb(frame, size[0], frame.height)[::2]
            image = np.asarray(Image.fromarray(field).resize(size, Image.Resampling.BICUBIC))
        else:
            image = self._rgb(frame, *size)
        return np.ascontiguousarray(_upright(image, frame))

    def _rgb(self, frame: VideoFrame, width: int, height: int) -> RGBImage:
        hdr = frame.color_trc in _TRANSFERS
        frame.colorspace = _NEAREST_MATRIX.get(frame.colorspace, frame.colorspace)
        pixels = self._scaler.reformat(
            frame, width, height, "rgb48le" if hdr else "rgb24", interpolation=_SCALING, threads=1
        ).to_ndarray()
        return _tone_map(pixels, frame.color_trc) if hdr else pixels.astype(np.uint8, copy=False)


def _upright(image: RGBImage, frame: VideoFrame) -> RGBImage:
    """Applies the display matrix, which may mirror as well as turn."""
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return image
    # A point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    across, down = a, d
    if abs(b) > abs(a):
        image, across, down = image.swapaxes(0, 1), c, b
    return image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
