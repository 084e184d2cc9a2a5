"""Reads options as counts, lengths or times, so that a computed answer can choose among them.

Rules read digits and English. The sentence encoder reads other languages' numbers and units.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from mmmem.backends.protocols import SentenceEncoder
from mmmem.qa import time_phrases as phrases
from mmmem.qa.time_filter import range_in
from mmmem.store.streams import Stream
from mmmem.types import TimeRange

Value = TypeVar("Value")

_COUNTS = {word: n for n, word in enumerate(phrases.NUMBERS[:13])} | {
    **{f"{word} times": n for n, word in enumerate(phrases.NUMBERS[:13]) if n > 2},
    **{"none": 0, "never": 0, "once": 1, "only once": 1, "twice": 2},
}
_NUMBER = re.compile(rf"(?<![a-z\d])(?:{phrases.NUMBER})(?![a-z\d])")
_UNITS = {r"cm\b|centi": 0.01, r"f(?:ee|oo)?t\b": 0.3048, "inch": 0.0254, "yard": 0.9144}
_SAME_MEANING = 0.7


def meaning_of(text: str, meanings: Mapping[str, Value], encoder: SentenceEncoder) -> Value | None:
    """The value of the nearest phrase, if it says the same."""
    cosines = encoder.encode_texts(list(meanings)) @ encoder.encode_texts([text.lower()])[0]
    return list(meanings.values())[cosines.argmax()] if cosines.max() >= _SAME_MEANING else None


def count_in(text: str, encoder: SentenceEncoder) -> float | None:
    if number := _NUMBER.search(text.lower()):
        return phrases.number_in(number[0])
    return meaning_of(text, _COUNTS, encoder)


def seconds_in(text: str, encoder: SentenceEncoder) -> float | None:
    if position := phrases.POSITION.search(text):
        return phrases.point_in(position[0]).position
    if lengths := phrases.LENGTH.findall(text):
        return sum(phrases.seconds_in(f"{amount} {unit}") for amount, unit in lengths)
    amount = number[0] if (number := re.search(r"\d+", text)) else "1"
    units = {"seconds": 1.0, "minutes": 60.0, "hours": 3600.0}
    unit = meaning_of(text, {f"{amount} {name}": each for name, each in units.items()}, encoder)
    return unit and unit * float(amount)


def option_for_count(options: Sequence[str], count: int, encoder: SentenceEncoder) -> int | None:
    counts = [count_in(each, encoder) for each in options]
    return _nearest(counts, lambda each: abs(math.log((each + 1) / (count + 1))))


def option_for_length(
    options: Sequence[str], seconds: float, question: str, encoder: SentenceEncoder
) -> int | None:
    """An option without a unit takes the one in the question, as in "For how many seconds?"."""
    unit = named[0] if (named := re.search("second|minute|hour", question)) else ""
    lengths = [
        seconds_in(each, encoder) or seconds_in(f"{each} {unit}", encoder) for each in options
    ]
    return _nearest(lengths, lambda each: abs(math.log((each + 1) / (seconds + 1))))


def option_for_metres(options: Sequence[str], metres: float) -> int | None:
    """An option without a unit is in metres, and a range stands for its middle."""

    def metres_in(text: str) -> float | None:
        numbers = [float(each.replace(",", ".")) for each in re.findall(r"\d+(?:[.,]\d+)?", text)]
        numbers = numbers or [phrases.number_in(each) for each in _NUMBER.findall(text)]
        unit = next((size for name, size in _UNITS.items() if re.search(name, text)), 1)
        return unit * sum(numbers) / len(numbers) if numbers else None

    lengths = [metres_in(each.lower()) for each in options]
    return _nearest(lengths, lambda each: abs(math.log((each + 0.1) / (metres + 0.1))))


def option_for_time(options: Sequence[str], span: TimeRange, stream: Stream) -> int | None:
    def distance(option: TimeRange) -> float:
        apart = max(option[0] - span[1], span[0] - option[1], 0)
        return apart + 0.001 * min(abs(option[0] - span[0]), stream.end_time)

    return _nearest([range_in(each, stream) for each in options], distance)


def _nearest(values: Sequence[Value | None], distance: Callable[[Value], float]) -> int | None:
    """None unless most of the options are such values."""
    distances = {n: distance(each) for n, each in enumerate(values) if each is not None}
    return min(distances, key=distances.__getitem__) if 2 * len(distances) > len(values) else None
