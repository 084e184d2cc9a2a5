"""Many channels as one, such that no sound cancels.

A plain mean loses whatever two channels hold in opposite phase, as when a microphone is wired the
wrong way round, though a listener hears it. So each channel is turned over in those bands of
frequency, and at those times, in which it opposes the mix so far. Elsewhere the mix is the mean.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
_BLOCK, _WINDOW = 64_000, 512
_NEIGHBOURS = 5, 17
"""The bins and the windows over which two channels are compared."""
_OPPOSED = -0.6
_SURROUND, _CENTRE = 6, 2


def as_mono(pieces: Iterator[tuple[int, Samples]]) -> Iterator[tuple[int, Samples]]:
    """Takes pieces of [samples, channels], and gives the same pieces with one channel."""
    block: list[tuple[int, Samples]] = []
    for position, samples in pieces:
        if block and (position - block[0][0] >= _BLOCK or samples.shape[1] != block[0][1].shape[1]):
            yield from _mixed(block)
            block = []
        block.append((position, samples))
    yield from _mixed(block) if block else ()


def _mixed(block: list[tuple[int, Samples]]) -> Iterator[tuple[int, Samples]]:
    channels = np.concatenate([samples for _, samples in block]).T
    weights = np.ones(len(channels), np.float32)
    if len(channels) >= _SURROUND:
        weights[_CENTRE] = 3  # a film's dialogue
    mix, *others = channels * (weights / weights.sum())[:, None]
    for channel in others:
        mix = mix + channel - 2 * _opposed_part(channel, mix)
    ends = np.cumsum([len(samples) for _, samples in block])
    return zip((position for position, _ in block), np.split(mix, ends[:-1]), strict=True)


def _opposed_part(channel: Samples, mix: Samples) -> Samples:
    if len(mix) < _WINDOW or not (channel * mix < 0).any():
        return np.zeros_like(mix)
    from scipy import ndimage, signal  # slow to import, and most commands hear nothing

    own, others = signal.stft(np.stack([channel, mix]), nperseg=_WINDOW)[2]
    shared = ndimage.uniform_filter((own * others.conj()).real, _NEIGHBOURS)
    power = ndimage.uniform_filter((abs(own) ** 2 + abs(others) ** 2) / 2, _NEIGHBOURS)
    part = signal.istft(own * (shared < _OPPOSED * power), nperseg=_WINDOW)[1]
    return np.asarray(part[: len(mix)], np.float32)
