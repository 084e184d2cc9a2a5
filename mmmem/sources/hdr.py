"""HDR (PQ and HLG, in BT.2020) to ordinary RGB. Read as it is, it looks grey and washed out."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from av.video.reformatter import ColorTrc
from numpy.typing import NDArray

from mmmem.pictures import Picture

Levels = NDArray[Any]

_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
# Paper white is 100 nits in converted footage and 203 in footage that was shot as HDR.
_WHITE_NITS = 100, 203
_KNEE = 0.8


def _pq_nits(signal: Levels) -> Levels:
    """SMPTE ST 2084."""
    power = signal ** (1 / 78.84375)
    ratio = (power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _hlg_nits(signal: Levels) -> Levels:
    """ITU-R BT.2100, on a display of 1,000 nits."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.asarray(1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2)


TRANSFERS: dict[int, Callable[[Levels], Levels]] = {
    ColorTrc.SMPTE2084: _pq_nits,
    ColorTrc.ARIB_STD_B67: _hlg_nits,
}


@cache
def _nits_by_level(transfer: int) -> Levels:
    return TRANSFERS[transfer](np.linspace(0, 1, 2**16)).astype(np.float32)


def tone_map(rgb16: Levels, transfer: int) -> Picture:
    nits = (_nits_by_level(transfer)[rgb16] @ _TO_BT709.T).clip(0)
    light = nits / np.float32(np.clip(np.percentile(nits[::4, ::4], 95), *_WHITE_NITS))
    rolled_off = _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE))
    shown = np.where(light < _KNEE, light, rolled_off) ** (1 / 2.4)
    return np.asarray((255 * shown).round(), np.uint8)
