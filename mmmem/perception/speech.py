"""Sound becomes timed sentences. Only what holds a voice goes to the model, which invents else."""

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

_BEGINS, _GOES_ON = 0.5, 0.35
_PAUSE_SECONDS, _MARGIN_SECONDS, _SHORTEST_SECONDS, _LONGEST_SECONDS = 1.5, 0.3, 0.25, 28.0
_STEPS_IN_A_BLOCK = 256
_LOUDEST_GAIN = 30
_CARRIED_SECONDS = 2.0
"""With the longest stretch, this is all that Whisper reads at once."""
_VOICE_TO_HEAR_AGAIN = 1.0
_SAME_WORDS, _NEAR_SECONDS = 0.6, 1.0


class Utterance(NamedTuple):
    start: float
    end: float
    samples: Floats
    voiced: NDArray[np.bool_]
    """For each step of the detector, whether it is sure of a voice."""

    def part(self, start: float, end: float) -> Utterance:
        step = len(self.samples) // len(self.voiced)
        rate = SAMPLE_RATE / step
        first, last = (round((max(time, self.start) - self.start) * rate) for time in (start, end))
        samples, voiced = self.samples[first * step : last * step], self.voiced[first:last]
        return Utterance(self.start + first / rate, self.start + last / rate, samples, voiced)

    def voiced_seconds(self) -> float:
        return float(self.voiced.mean()) * (self.end - self.start) if self.voiced.size else 0


def utterances(sound: Iterator[tuple[int, Floats]], detector: VoiceDetector) -> Iterator[Utterance]:
    """Each stretch of speech. Empty ones tell how far it has come.

    A stretch ends at a pause, or where the voice is least sure once it is as long as Whisper reads.
    """
    step, rate = detector.step, SAMPLE_RATE / detector.step
    pause, margin, longest = (
        round(seconds * rate) for seconds in (_PAUSE_SECONDS, _MARGIN_SECONDS, _LONGEST_SECONDS)
    )
    samples, probabilities = np.empty(0, np.float32), np.empty(0, np.float32)
    for start, block, is_last in _unbroken(sound, step * _STEPS_IN_A_BLOCK):
        first = start // step - len(probabilities)
        samples = np.concatenate([samples, block])
        probabilities = np.concatenate([probabilities, detector.probabilities(_louder(block))])
        while True:
            voiced = np.flatnonzero(probabilities >= _GOES_ON)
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
                end = len(probabilities) if is_last else begin
                first, samples, probabilities = (
                    first + end,
                    samples[end * step :],
                    probabilities[end:],
                )
                break
            if (probabilities[begin:end] >= _BEGINS).sum() >= _SHORTEST_SECONDS * rate:
                yield Utterance(
                    float(first + begin) / rate,
                    float(first + end) / rate,
                    samples[begin * step : end * step],
                    probabilities[begin:end] >= _BEGINS,
                )
            first, samples, probabilities = first + end, samples[end * step :], probabilities[end:]
        yield Utterance(
            float(first) / rate, float(first) / rate, samples[:0], probabilities[:0] > 0
        )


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

    def __init__(
        self, transcriber: Callable[[], Transcriber], language: str | None, spoken: Counter[str]
    ) -> None:
        self._transcriber, self._language, self._spoken = transcriber, language, spoken

    def hear(self, stretches: Iterable[Utterance]) -> Iterator[tuple[list[Passage], float]]:
        """Passages, each time with the time up to which all has been heard.

        Whisper leaves out a sentence that it takes for unfinished, and expects to get it again. So
        a short rest of a stretch goes before the next, and a long one is heard by itself.
        """
        rest: Utterance | None = None
        for each in stretches:
            passages: list[Passage] = []
            if rest and each.start > rest.end + 0.001:
                passages, rest = self._again(rest), None
            if len(each.samples):
                if rest:
                    joined = (np.concatenate(pair) for pair in zip(rest[2:], each[2:], strict=True))
                    each = Utterance(rest.start, each.end, *joined)
                own, rest = self._all_of(each)
                passages += own
            yield passages, rest.start if rest else each.end
        if rest:
            yield self._again(rest), rest.end

    def _all_of(self, utterance: Utterance) -> tuple[list[Passage], Utterance | None]:
        """Its passages, and its short rest if a voice is left in that."""
        if not (passages := self._transcribed(utterance)):
            return [], None
        ends, starts = (each.end for each in passages), (each.start for each in passages)
        gaps = zip([utterance.start, *ends], [*starts, utterance.end], strict=True)
        *skipped, rest = (utterance.part(start, end) for start, end in gaps)
        is_short = rest.end - rest.start <= _CARRIED_SECONDS
        for gap in skipped if is_short else [*skipped, rest]:
            passages += [each for each in self._again(gap) if not repeats(each, passages)]
        is_carried = is_short and rest.voiced_seconds() >= _SHORTEST_SECONDS
        return sorted(passages, key=lambda each: each.start), rest if is_carried else None

    def _again(self, gap: Utterance) -> list[Passage]:
        """Whisper's times are rough, so a little voice is only the end of a word that it has."""
        return self._transcribed(gap) if gap.voiced_seconds() >= _VOICE_TO_HEAR_AGAIN else []

    def _transcribed(self, utterance: Utterance) -> list[Passage]:
        usual, start = (
            max(self._spoken, key=self._spoken.__getitem__, default=None),
            utterance.start,
        )
        heard = self._transcriber().transcribe(utterance.samples, self._language, usual)
        passages = as_sentences(each for each in heard if any(map(str.isalnum, each.text)))
        for each in passages:
            self._spoken[each.language or ""] += len(each.text)
        return [replace(each, start=start + each.start, end=start + each.end) for each in passages]


def repeats(passage: Passage, others: Sequence[Passage]) -> bool:
    """Whether those that are said meanwhile have most of its words, as in another mix of them."""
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
    """In a script without spaces, each character."""
    return Counter(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_]+", text.casefold()))


def in_blocks(pieces: Iterator[tuple[int, Floats]], size: int) -> Iterator[tuple[int, Floats]]:
    """Whole blocks of mono sound, with their numbers. Those with no sound at all are left out."""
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
