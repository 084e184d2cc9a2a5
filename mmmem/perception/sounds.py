"""Cuts audio into seconds, and embeds each one that is not silent."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mmmem.types import SAMPLE_RATE, Floats

SILENCE = 0.001
"""The RMS amplitude below which a second is silent, which is 60 dB under full scale."""
CONTEXT_SECONDS = 0.5
"""An embedding also hears this much on either side of its second."""
_CONTEXT = round(CONTEXT_SECONDS * SAMPLE_RATE)
_WINDOW = SAMPLE_RATE + 2 * _CONTEXT

Encode = Callable[[Floats], Floats]


class Sound(NamedTuple):
    start: float
    end: float
    loudness: float
    """The RMS amplitude, where 1 is full scale."""
    embedding: Floats


class SoundWindows:
    def __init__(self, encode: Encode, since: float = 0) -> None:
        self._encode, self._since = encode, since
        self._second, self._samples = 0, np.zeros(_CONTEXT, np.float32)
        """The next second, and the samples from the start of its window on."""

    def add(self, position: int, samples: Floats) -> list[Sound]:
        """Takes a piece with the index of its first sample. A gap before it is silent."""
        found = []
        if self._missing_before(position) > _WINDOW:
            found = self.close()
            self._second, self._samples = position // SAMPLE_RATE, self._samples[:0]
        silence = np.zeros(max(0, self._missing_before(position)), np.float32)
        self._samples = np.concatenate([self._samples, silence, samples])
        return found + self._whole_seconds()

    def close(self) -> list[Sound]:
        self._samples = np.pad(self._samples, (0, _WINDOW - _CONTEXT - 1))
        return self._whole_seconds()

    def _missing_before(self, position: int) -> int:
        return position - (self._second * SAMPLE_RATE - _CONTEXT + len(self._samples))

    def _whole_seconds(self) -> list[Sound]:
        found = []
        while len(window := self._samples[:_WINDOW]) == _WINDOW:
            second, loudness = self._second, float(window[_CONTEXT:-_CONTEXT].std())
            if loudness >= SILENCE and second >= self._since:
                found.append(Sound(second, second + 1, loudness, self._encode(window)))
            self._second, self._samples = second + 1, self._samples[SAMPLE_RATE:]
        return found


def sounds_in(
    pieces: Iterable[tuple[int, Floats]], encode: Encode, since: float = 0
) -> Iterator[Sound]:
    windows = SoundWindows(encode, since)
    for piece in pieces:
        yield from windows.add(*piece)
    yield from windows.close()
