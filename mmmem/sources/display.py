"""A decoded frame as a player would show it: upright, in square pixels, in ordinary colours."""

import numpy as np
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from mmmem.pictures import Picture, fitted_size
from mmmem.sources.hdr import TRANSFERS, tone_map

# FFmpeg's quick conversion darkens the picture a little and leaves its colour in blocks.
_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# FFmpeg's scaler lacks these matrices. With the one that stands in, colours are a little off.
_BT709, _BT2020 = 1, 9
_NEAREST_MATRIX = {8: _BT709} | dict.fromkeys(range(10, 15), _BT2020)


class Display:
    def __init__(self, pixel_aspect: float, longest_side: int) -> None:
        self._pixel_aspect = pixel_aspect
        self._longest_side = longest_side
        self._scaler = VideoReformatter()

    def picture(self, frame: VideoFrame) -> Picture:
        size = fitted_size(frame.width * self._pixel_aspect, frame.height, self._longest_side)
        if frame.interlaced_frame:
            # The two fields are two instants, and together they comb whatever moves.
            field = self._rgb(frame, size[0], frame.height)[::2]
            picture = np.asarray(Image.fromarray(field).resize(size, Image.Resampling.BICUBIC))
        else:
            picture = self._rgb(frame, *size)
        return np.ascontiguousarray(_upright(picture, frame))

    def _rgb(self, frame: VideoFrame, width: int, height: int) -> Picture:
        hdr = frame.color_trc in TRANSFERS
        frame.colorspace = _NEAREST_MATRIX.get(frame.colorspace, frame.colorspace)
        pixels = self._scaler.reformat(
            frame, width, height, "rgb48le" if hdr else "rgb24", interpolation=_SCALING, threads=1
        ).to_ndarray()
        return tone_map(pixels, frame.color_trc) if hdr else pixels.astype(np.uint8, copy=False)


def _upright(picture: Picture, frame: VideoFrame) -> Picture:
    """Applies the display matrix, which may mirror as well as turn."""
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return picture
    # A point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
    across, down = a, d
    if abs(b) > abs(a):
        picture, across, down = picture.swapaxes(0, 1), c, b
    return picture[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
