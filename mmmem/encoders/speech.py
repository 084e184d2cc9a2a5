"""Sound becomes timed sentences. Only what holds a voice goes to the model, which invents else."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mmmem.backends.protocols import Floats, Transcriber, VoiceDetector
from mmmem.sources.sentences import as_sentences
from mmmem.sources.sound import in_blocks
from mmmem.values import SAMPLE_RATE, Passage

_BEGINS, _GOES_ON = 0.5, 0.35
_PAUSE_SECONDS, _MARGIN_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 1.5, 0.3, 0.25, 28.0
_STEPS_IN_A_BLOCK = 256
_LOUDEST_GAIN = 30


def utterances(
    sound: Iterator[tuple[int, Floats]], detector: VoiceDetector
) -> Iterator[tuple[float, float, Floats]]:
    """The start, end and samples of each stretch of speech. Empty ones tell how far it has come.

    A stretch ends at a pause, or where the voice is least sure once it is as long as Whisper reads.
    """
    step, rate = detector.step, SAMPLE_RATE / detector.step
    pause, margin, longest = (
        round(seconds * rate) for seconds in (_PAUSE_SECONDS, _MARGIN_SECONDS, _LONGEST_SECONDS)
    )
    samples, chances = np.empty(0, np.float32), np.empty(0, np.float32)
    for start, block, is_last in _unbroken(sound, step * _STEPS_IN_A_BLOCK):
        first = start // step - len(chances)
        samples = np.concatenate([samples, block])
        chances = np.concatenate([chances, detector.chances(_louder(block))])
        while True:
            voiced = np.flatnonzero(chances >= _GOES_ON)
            begin = max(0, (voiced[0] if voiced.size else len(chances)) - margin)
            beyond = len(chances) + pause * is_last
            ends = voiced[np.diff(voiced, append=beyond) > pause] + 1 + margin
            if ends.size and ends[0] - begin <= longest:
                end = min(ends[0], len(chances))
            elif len(chances) - begin > longest:
                half = begin + longest // 2
                calm = np.convolve(chances[half : begin + longest], np.ones(5), "valid")
                end = half + 2 + int(calm.argmin())
            else:
                end = len(chances) if is_last else begin
                first, samples, chances = first + end, samples[end * step :], chances[end:]
                break
            if (chances[begin:end] >= _BEGINS).sum() >= _SHORTEST_SECONDS * rate:
                yield (
                    float(first + begin) / rate,
                    float(first + end) / rate,
                    samples[begin * step : end * step],
                )
            first, samples, chances = first + end, samples[end * step :], chances[end:]
        yield float(first) / rate, float(first) / rate, samples[:0]


def _unbroken(sound: Iterator[tuple[int, Floats]], size: int) -> Iterator[tuple[int, Floats, bool]]:
    """Blocks with their first sample's number, and whether a hole or the end follows."""
    blocks = in_blocks(sound, size)
    held = next(blocks, None)
    while held:
        (number, block), held = held, next(blocks, None)
        yield number * size, block, held is None or held[0] != number + 1


def _louder(block: Floats) -> Floats:
    """The detector misses a voice that is far from the microphone."""
    return block * np.float32(np.clip(0.5 / (np.abs(block).max() + 1e-9), 1, _LOUDEST_GAIN))


class Hearing:
    """Keeps to the language that has been spoken most, unless another plainly is."""

    def __init__(self, language: str | None, spoken: Counter[str]) -> None:
        self._language, self._spoken = language, spoken

    def hear(self, transcriber: Transcriber, start: float, samples: Floats) -> list[Passage]:
        usual = max(self._spoken, key=self._spoken.__getitem__, default=None)
        heard = transcriber.transcribe(samples, self._language, usual)
        passages = as_sentences(each for each in heard if any(map(str.isalnum, each.text)))
        for each in passages:
            self._spoken[each.language or ""] += len(each.text)
        return [replace(each, start=start + each.start, end=start + each.end) for each in passages]
