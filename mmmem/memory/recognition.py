"""Recognises a taught name in a stream as it goes by. It never looks ahead.

The present is held against an example through two memories. The long-term one is the stream's mean
so far. Taking it off both leaves what sets the example apart from its place. The short-term one is
a FIFO of frames, whose trend must not run against the example's, so that opening is not closing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmmem.types import Floats, unit_length

MATCH = 0.35
"""The score from which a frame or a sound is the name's. An example itself scores about 1."""
_UNRELATED, _SHARE_OF_THE_BEST_FRAME, _BACKWARDS, _ABSENT = 0.55, 0.3, -0.4, 0.1
_SECONDS_OF_THE_CONTEXT, _SETTLED_SECONDS, _NOT_USUAL = 10, 30, 0.8
_FIXED_VIEW, _SAME_VIEW, _LEAD = 0.9, 0.985, 0.02
_FIFO_SECONDS, _BRIEF_SECONDS = 16, 8
_SOUND_MATCH, _SHARE_OF_THE_USUAL_SOUND = 0.53, 0.5

Times = NDArray[np.float64]


class Shown(NamedTuple):
    """One example of something that is seen."""

    frames: Floats
    seconds: float
    """0 where order does not count."""
    context: Floats | None
    """The mean embedding of its stream around it."""
    is_wrong: bool = False

    @property
    def is_directed(self) -> bool:
        """Whether it is a change rather than a look: its ends differ more than it stands out."""
        if self.context is None or not (trend := self.trend).any():
            return False
        mean, ramp = self.frames.mean(axis=0), np.linspace(-1, 1, len(self.frames))
        explained = trend @ trend * (ramp @ ramp) / 4 / ((self.frames - mean) ** 2).sum()
        change = trend @ trend * explained * min(1, _BRIEF_SECONDS / self.seconds)
        return bool(change > ((mean - self.context) ** 2).sum())

    @property
    def trend(self) -> Floats:
        return trend_of(self.frames if self.seconds else self.frames[:1])

    @property
    def window(self) -> int:
        """The seconds of the FIFO that are held against it."""
        return min(max(2, round(self.seconds)), _FIFO_SECONDS)


def trend_of(frames: Floats) -> Floats:
    """The change from the first to the last of [..., frames, width], by a straight line's fit."""
    ramp = np.linspace(-1, 1, frames.shape[-2], dtype=np.float32) * (frames.shape[-2] > 1)
    trend = 2 * ramp @ (frames - frames[..., :1, :]) / max(ramp @ ramp, 1)
    return np.asarray(trend, np.float32)


def agreement(present: Floats, wanted: Floats) -> Floats:
    """The cosine, which fades where the present is much the weaker and so is mostly noise."""
    own, theirs = (np.linalg.norm(each, axis=-1) for each in (present, wanted))
    return np.asarray((present * wanted).sum(-1) / (np.maximum(own, theirs / 2) * theirs + 1e-9))


class FrameRecogniser:
    """Scores one stream's keyframes against the examples, in as many calls as they come."""

    def __init__(self, examples: Sequence[Shown]) -> None:
        self._examples = examples
        self._times: Times = np.empty(0)
        self._fifo: Floats = np.empty((0, examples[0].frames.shape[1]), np.float32)
        self._sums = [(np.zeros_like(each.frames[0]), 0.0) for each in examples]

    def scores(self, times: Times, frames: Floats, crops: Sequence[Floats]) -> Floats:
        if not (new := len(times)):
            return np.empty(0, np.float32)
        self._times, self._fifo = np.append(self._times, times), np.vstack([self._fifo, frames])
        each = np.array([self._of(n, new, crops) for n in range(len(self._examples))])
        kept = max(0, np.searchsorted(self._times, times[-1] - _FIFO_SECONDS) - 1)
        self._times, self._fifo = self._times[kept:], self._fifo[kept:]
        is_wrong = np.array([example.is_wrong for example in self._examples])
        return _unless_wrong(each[~is_wrong].max(axis=0), each[is_wrong])

    def _of(self, number: int, new: int, crops: Sequence[Floats]) -> Floats:
        example, frames = self._examples[number], self._fifo[-new:]
        usual, seconds = self._usual(number, new)
        cosines = (frames @ example.frames.T).max(axis=1)
        if example.context is None:
            of_crops = [(each @ example.frames.T).max(initial=-1) for each in crops]
            cosines = np.maximum(cosines, of_crops)
        scores = (cosines - _UNRELATED) / (1 - _UNRELATED)
        if example.context is None:
            # A snapshot from a fixed camera resembles all that the camera sees.
            lengths = np.linalg.norm(usual, axis=1)
            of_usual = (usual @ example.frames.T).max(axis=1) / (lengths + 1e-9)
            is_fixed = (seconds >= _SETTLED_SECONDS) & (lengths**2 >= _FIXED_VIEW)
            is_usual = is_fixed & (of_usual < _SAME_VIEW) & (cosines < of_usual + _LEAD)
            scores = np.where(is_usual, np.minimum(scores, 0), scores)
        order = self._order(example, new)
        if example.is_directed:
            return np.asarray(np.minimum(scores, order))
        if example.context is not None:
            scores = np.minimum(scores, _look(frames, example.frames, usual))
        # A long step repeats itself, so only its whole occurrence shows which way it runs.
        is_backwards = (order < _BACKWARDS) & (example.seconds <= _BRIEF_SECONDS)
        return np.asarray(np.where(is_backwards, np.minimum(scores, 0), scores))

    def _usual(self, number: int, new: int) -> tuple[Floats, Times]:
        """The mean before each new keyframe, and its seconds. The example's context begins it."""
        example, (total, seconds) = self._examples[number], self._sums[number]
        before = np.arange(len(self._times) - new - 1, len(self._times) - 1).clip(0)
        frames, lengths = self._fifo[before], self._times[-new:] - self._times[before]
        if (context := example.context) is not None:  # what stays for hours must not become usual
            lengths *= agreement(frames - context, example.frames.mean(0) - context) < _NOT_USUAL
        totals = total + np.cumsum(frames * lengths[:, None].astype(np.float32), axis=0)
        weights = seconds + np.cumsum(lengths)
        self._sums[number] = totals[-1], weights[-1]
        if context is not None:
            totals = totals + _SECONDS_OF_THE_CONTEXT * context
            weights = weights + _SECONDS_OF_THE_CONTEXT
        return (totals / weights.clip(1e-6)[:, None]).astype(np.float32), weights

    def _order(self, example: Shown, new: int) -> Floats:
        if not (trend := example.trend).any():
            return np.zeros(new, np.float32)
        instants = self._times[-new:, None] - np.arange(example.window)[::-1]
        rows = (np.searchsorted(self._times, instants + 0.001) - 1).clip(0)
        return agreement(trend_of(self._fifo[rows]), trend)


def _look(frames: Floats, example: Floats, usual: Floats) -> Floats:
    present = frames - usual
    whole = agreement(present, example.mean(axis=0) - usual)
    best = np.max([agreement(present, each - usual) for each in example], axis=0)
    return np.asarray(whole + _SHARE_OF_THE_BEST_FRAME * (best - whole))


def _unless_wrong(scores: Floats, wrong: Floats) -> Floats:
    """What is more like a wrong example than like a right one is no match."""
    lead = scores - wrong.max(axis=0, initial=-math.inf)
    return np.asarray(np.where(lead < 0, np.minimum(scores, MATCH) + lead, scores), np.float32)


class SoundRecogniser:
    """Scores one stream's sounds against the examples' mean, less the stream's usual sound."""

    def __init__(self, right: Floats, wrong: Sequence[Floats]) -> None:
        self._targets = np.array([unit_length(right.mean(axis=0)), *wrong])
        self._total, self._count = np.zeros_like(right[0]), _SECONDS_OF_THE_CONTEXT

    def scores(self, sounds: Floats) -> Floats:
        totals = self._total + np.cumsum(sounds, axis=0)
        counts = self._count + 1 + np.arange(len(sounds), dtype=np.float32)
        self._total, self._count = totals[-1], int(counts[-1])
        usual = _SHARE_OF_THE_USUAL_SOUND * totals / counts[:, None]
        each = np.array([agreement(sounds - usual, target - usual) for target in self._targets])
        each += MATCH - _SOUND_MATCH
        return _unless_wrong(each[0], each[1:])


class Occurrences:
    """Numbers the runs of matches. A pause ends one sooner if the name is clearly absent in it."""

    def __init__(self, pause: float, pause_when_absent: float) -> None:
        self._pauses, self.count = (pause, pause_when_absent), 0
        self._missed_since, self._was_absent = -math.inf, False

    def sees(self, time: float, score: float) -> bool:
        if score < MATCH:
            self._missed_since = min(self._missed_since, time)
            self._was_absent |= bool(score < _ABSENT)
            return False
        self.count += bool(time - self._missed_since > self._pauses[self._was_absent])
        self._missed_since, self._was_absent = math.inf, False
        return True
