"""Turns audio into timed sentences. Whisper gets only speech, since it hallucinates on the rest."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmmem.io.sentences import as_sentences
from mmmem.types import SAMPLE_RATE, Floats, Passage

if TYPE_CHECKING:
    from mmmem.backends.protocols import Transcriber, VoiceDetector

_ONSET, _OFFSET = 0.5, 0.35
_PAUSE_SECONDS, _MARGIN_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 1.5, 0.3, 0.25, 28.0
_STEPS_PER_BLOCK = 256
_LIVE = 0.7, 10.0, 12
"""The seconds of a pause and of the longest utterance, and the steps of a block."""
_MAX_GAIN = 30
_CARRIED_SECONDS = 2.0
"""This and the longest utterance add up to Whisper's input of 30 s."""
_RETRY_VOICED_SECONDS = 1.0
_SAME_WORDS, _NEAR_SECONDS = 0.6, 1.0


class Utterance(NamedTuple):
    start: float
    end: float
    samples: Floats
    voiced: NDArray[np.bool_]
    """For each step of the voice detector, whether it is confident of speech."""

    def part(self, start: float, end: float) -> Utterance:
        step = len(self.samples) // len(self.voiced)
        rate = SAMPLE_RATE / step
        first, last = (round((max(time, self.start) - self.start) * rate) for time in (start, end))
        samples, voiced = self.samples[first * step : last * step], self.voiced[first:last]
        return Utterance(self.start + first / rate, self.start + last / rate, samples, voiced)

    def voiced_seconds(self) -> float:
        return float(self.voiced.mean()) * (self.end - self.start) if self.voiced.size else 0


def utterances(
    sound: Iterator[tuple[int, Floats]], detector: VoiceDetector, is_live: bool = False
) -> Iterator[Utterance]:
    """Yields each utterance, and after each block an empty one that reports progress.

    An utterance ends at a pause, or where speech is least probable if it gets too long for Whisper.
    Live sound is cut sooner, since nothing can be found before its utterance has ended.
    """
    step, rate = detector.step, SAMPLE_RATE / detector.step
    *cuts, steps = _LIVE if is_live else (_PAUSE_SECONDS, _LONGEST_SECONDS, _STEPS_PER_BLOCK)
    pause, longest, margin = (round(seconds * rate) for seconds in (*cuts, _MARGIN_SECONDS))
    samples, probabilities = np.empty(0, np.float32), np.empty(0, np.float32)
    for start, block, is_last in _marked_blocks(sound, step * int(steps)):
        first = start // step - len(probabilities)
        samples = np.concatenate([samples, block])
        probabilities = np.concatenate([probabilities, detector.probabilities(_amplified(block))])
        while True:
            voiced = np.flatnonzero(probabilities >= _OFFSET)
            begin = max(0, (voiced[0] if voiced.size else len(probabilities)) - margin)
            beyond = len(probabilities) + pause * is_last
            ends = voiced[np.diff(voiced, append=beyond) > pause] + 1 + margin
            if ends.size and ends[0] - begin <= longest:
                end = min(ends[0], len(probabilities))
            elif len(probabilities) - begin > longest:
                half = begin + longest // 2
                calm = np.convolve(probabilities[half : begin + longest], np.ones(5), "valid")
                end = half + 2 + int(calm.argmin())
            else:
                break
            if (is_speech := probabilities[begin:end] >= _ONSET).sum() >= _SHORTEST_SECONDS * rate:
                times = float(first + begin) / rate, float(first + end) / rate
                yield Utterance(*times, samples[begin * step : end * step], is_speech)
            first, samples, probabilities = first + end, samples[end * step :], probabilities[end:]
        done = len(probabilities) if is_last else begin
        samples, probabilities = samples[done * step :], probabilities[done:]
        reached = float(first + done) / rate
        yield Utterance(reached, reached, samples[:0], probabilities[:0] > 0)


def _marked_blocks(
    sound: Iterator[tuple[int, Floats]], size: int
) -> Iterator[tuple[int, Floats, bool]]:
    """Yields each block with its first sample's index, and whether a gap or the end follows."""
    blocks = _in_blocks(sound, size)
    held = next(blocks, None)
    while held:
        (number, block), held = held, next(blocks, None)
        yield number * size, block, held is None or held[0] != number + 1


def _amplified(block: Floats) -> Floats:
    """Raises the gain, since the detector misses a voice that is far from the microphone."""
    return block * np.float32(np.clip(0.5 / (np.abs(block).max() + 1e-9), 1, _MAX_GAIN))


class Hearing:
    """Transcribes utterances, in the language spoken most so far unless another is clear."""

    def __init__(
        self, transcriber: Callable[[], Transcriber], language: str | None, spoken: Counter[str]
    ) -> None:
        self._transcriber, self._language, self._spoken = transcriber, language, spoken

    def hear(self, speech: Iterable[Utterance]) -> Iterator[tuple[list[Passage], float]]:
        """Yields passages, each time with the time up to which the transcript is complete.

        Whisper leaves out a sentence that it takes for unfinished, and expects to get it again. So
        a short remainder is prepended to the next utterance, and a long one is transcribed alone.
        """
        rest: Utterance | None = None
        for each in speech:
            passages: list[Passage] = []
            if rest and each.start > rest.end + 0.001:
                passages, rest = self._retry(rest), None
            if len(each.samples):
                if rest:
                    joined = (np.concatenate(pair) for pair in zip(rest[2:], each[2:], strict=True))
                    each = Utterance(rest.start, each.end, *joined)
                own, rest = self._transcribe_fully(each)
                passages += own
            yield passages, rest.start if rest else each.end
        if rest:
            yield self._retry(rest), rest.end

    def _transcribe_fully(self, utterance: Utterance) -> tuple[list[Passage], Utterance | None]:
        """Returns the passages, and the untranscribed remainder if it is short and has speech."""
        if not (passages := self._transcribe(utterance)):
            return [], None
        ends, starts = (each.end for each in passages), (each.start for each in passages)
        gaps = zip([utterance.start, *ends], [*starts, utterance.end], strict=True)
        *skipped, rest = (utterance.part(start, end) for start, end in gaps)
        is_short = rest.end - rest.start <= _CARRIED_SECONDS
        for gap in skipped if is_short else [*skipped, rest]:
            passages += [each for each in self._retry(gap) if not repeats(each, passages)]
        is_carried = is_short and rest.voiced_seconds() >= _SHORTEST_SECONDS
        return sorted(passages, key=lambda each: each.start), rest if is_carried else None

    def _retry(self, gap: Utterance) -> list[Passage]:
        """Transcribes a gap, unless its speech is so short that it is only a timestamp's error."""
        return self._transcribe(gap) if gap.voiced_seconds() >= _RETRY_VOICED_SECONDS else []

    def _transcribe(self, utterance: Utterance) -> list[Passage]:
        start = utterance.start
        usual = max(self._spoken, key=self._spoken.__getitem__, default=None)
        heard = self._transcriber().transcribe(utterance.samples, self._language, usual)
        passages = as_sentences(each for each in heard if any(map(str.isalnum, each.text)))
        for each in passages:
            self._spoken[each.language or ""] += len(each.text)
        return [replace(each, start=start + each.start, end=start + each.end) for each in passages]


def repeats(passage: Passage, others: Sequence[Passage]) -> bool:
    """Whether simultaneous passages hold most of its words, as another audio mix would."""
    first, last = passage.start - _NEAR_SECONDS, passage.end + _NEAR_SECONDS
    meanwhile = " ".join(each.text for each in others if each.start < last and each.end > first)
    own = _words(passage.text)
    return (own & _words(meanwhile)).total() >= _SAME_WORDS * own.total()


def is_dubbed(passage: Passage, others: Sequence[Passage]) -> bool:
    """Whether most of it lies over speech in another language."""
    foreign = (each for each in others if each.language != passage.language)
    shared = (min(each.end, passage.end) - max(each.start, passage.start) for each in foreign)
    return sum(max(0, seconds) for seconds in shared) > (passage.end - passage.start) / 2


def _words(text: str) -> Counter[str]:
    """Counts words, or characters in a script without spaces."""
    return Counter(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_]+", text.casefold()))


def _in_blocks(pieces: Iterator[tuple[int, Floats]], size: int) -> Iterator[tuple[int, Floats]]:
    """Regroups mono audio into numbered blocks of `size`, omitting those with no samples at all."""
    number, block = -1, np.zeros(size, np.float32)
    for position, samples in pieces:
        while len(samples):
            due, offset = divmod(position, size)
            if due != number:
                if number >= 0:
                    yield number, block
                number, block = due, np.zeros(size, np.float32)
            head, samples = samples[: size - offset], samples[size - offset :]
            block[offset : offset + len(head)] = head
            position += len(head)
    if number >= 0:
        yield number, block
