"""Parses the time phrases of an English text, without reference to any footage."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

NUMBERS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"
_VALUES: dict[str, float] = {word: n for n, word in enumerate(NUMBERS)}
_VALUES |= {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_VAGUE = {"a": 1, "an": 1, "half an": 0.5, "half a": 0.5, "half": 0.5, "couple of": 2, "few": 5}
_SECONDS = {"s": 1, "sec": 1, "min": 60, "hou": 3600, "day": 86_400, "wee": 604_800}
_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_MONTHS = (  # noqa: SIM905
    "january february march april may june july august september october november december"
).split()
_HOURS = {"morning": (4, 12), "afternoon": (12, 18), "evening": (17, 24), "night": (18, 30)}

_COMPOUND = rf"(?:{'|'.join(_TENS)})[- ](?:{'|'.join(NUMBERS[1:10])})"
NUMBER = rf"\d{{1,6}}(?:\.\d+)?|{_COMPOUND}|{'|'.join(sorted(_VALUES, key=len, reverse=True))}"
_AMOUNT = rf"(?:(?:a )?(?:couple of|few)|{NUMBER}|half an?|half|an?)"
_UNIT = r"(?:sec(?:ond)?|min(?:ute)?|hour|day|week)s?"
_AM_PM = r"[ap]\.?m\b\.?"
_OF_THE_FOOTAGE = r"(?: of the (?:video|clip|recording|footage|talk|film))?"
_MINUTES, _IN_SECONDS = r"min(?:ute)?s?", r"(?:sec(?:ond)?s?|s)"
_DECADE = r"(?:the \d?\d?\d0|\d{3}0)s\b(?! mark)"
_CLOCK = (
    rf"\d{{1,3}}:[0-5]\d(?::[0-5]\d)?(?: ?{_AM_PM})?|(?:{NUMBER}) ?(?:{_AM_PM}|o'clock)"
    r"|noon|midnight|(?:second|minute) \d{1,6}"
)
_ELAPSED = (
    rf"(?!{_DECADE})(?:the )?(?:{NUMBER})[- ]?"
    rf"(?:{_MINUTES}(?:,? (?:and )?(?:{NUMBER}) ?{_IN_SECONDS})?+|{_IN_SECONDS})\b"
    rf"(?: mark| in(?:to the \w+)?(?=\W*$|,))?{_OF_THE_FOOTAGE}"
    r"(?! (?:ago|per|of|an?|before|after|long)\b)"
)
_POINT = rf"(?:(?:{_CLOCK}){_OF_THE_FOOTAGE}|{_ELAPSED})(?![\w:])"
_NO_LENGTH = "".join(
    f"(?<!{word} )" for word in ("for", "take", "takes", "took", "last", "lasts", "lasted", "wait")
)
_ENGLISH = re.IGNORECASE | re.ASCII
_PART = "|".join(_HOURS)

POSITION = re.compile(r"(?<![\d:])\d{1,3}:[0-5]\d(?::[0-5]\d)?(?![\d:])")
LENGTH = re.compile(rf"\b({_AMOUNT})[- ]?({_UNIT}|(?<![a-z])s)\b", _ENGLISH)
FIRST_OR_LAST = re.compile(
    r"\b(?:(?:in|during|over|for|within|from|(?P<outside>before|after|until|except)) )?"
    rf"the (?P<end>last|past|final|first|opening) (?P<length>(?:{_AMOUNT} )?{_UNIT})"
    rf"{_OF_THE_FOOTAGE}\b(?! of\b|-)",
    _ENGLISH,
)
AGO = re.compile(
    r"\b(?:(?P<since>since|after|less than) |(?P<earlier>before|until|more than|over|at least) )?"
    rf"(?:about |around )?(?P<length>{_AMOUNT} {_UNIT}) ago\b",
    _ENGLISH,
)
RANGE = re.compile(
    rf"\b{_NO_LENGTH}(?:between|from|after) (?:(?P<first>{_POINT})|(?P<bare>{NUMBER})) ?"
    rf"(?:(?:and|but) before|and|to|until|-) ?(?P<last>{_POINT})",
    _ENGLISH,
)
POINT = re.compile(
    rf"\b(?P<way>at(?: about| around)?|{_NO_LENGTH}around|near|after|since|before|until) "
    rf"(?P<point>{_POINT})",
    _ENGLISH,
)
DAY = re.compile(
    rf"\b(?:(?P<way>since|after|before|until) |from )?(?:(?P<day>"
    rf"(?:the day before )?yesterday|today|(?:on |last |(?<=since ))(?:{'|'.join(_WEEKDAYS)})"
    rf"|(?:on )?\d{{4}}-\d\d-\d\d|(?:this|last) week)"
    rf"(?: (?:in the )?(?P<part>{_PART}))?|(?P<near>this (?:{_PART})|tonight|last night))\b(?!'s)",
    _ENGLISH,
)
MONTH_OR_YEAR = re.compile(
    r"\b(?:(?P<way>since|after|before|until) |in |from |during |(?=this |last ))"
    rf"(?:(?:(?P<last>last )|this (?!may))?(?P<month>{'|'.join(_MONTHS)})(?:,? (?P<of>20\d\d))?"
    r"|(?P<year>20\d\d)|(?P<which>this|last) (?P<unit>month|year))\b"
    r"(?![-':]|,? \d| (?:to|until|through|and|or) )",  # a day or a range is not understood
    _ENGLISH,
)
OF_RECORDING = re.compile(
    r"\b(?:filmed|recorded|(?:I|we) (?:film|record|shoot|shot|see|saw|do|did|go|went)"
    r"|(?:videos?|clips?|footage|recordings?|photos?) (?:from|in|since|before|after|until))\b",
    _ENGLISH,
)
"""A month or a year is more often a topic than the date of the footage, so it needs such a cue."""


class Point(NamedTuple):
    """A position in seconds, or times of day. A bare "12:30" may be either."""

    position: float | None
    times_of_day: tuple[float, ...]
    """Seconds from midnight."""


def number_in(text: str) -> float:
    text = text.lower().removeprefix("a ")
    if text in _VAGUE:
        return _VAGUE[text]
    return sum(_VALUES[word] if word in _VALUES else float(word) for word in re.split("[- ]", text))


def seconds_in(length: str) -> float:
    amount, _, unit = length.lower().rpartition(" ")
    return number_in(amount or "a") * _SECONDS[unit[:3]]


def point_in(text: str) -> Point:
    text = text.lower()
    if text in ("noon", "midnight"):
        return Point(None, (43_200 * (text == "noon"),))
    half = re.search(rf"(?<![a-z]){_AM_PM}|o'clock", text)
    if clock := re.match(r"(\d+):(\d\d)(?::(\d\d))?", text):
        first, second, third = (int(part or 0) for part in clock.groups())
        of_day = 3600.0 * first + 60 * second + third
        position = None if half else of_day if clock[3] else of_day / 60
    else:
        amount, *seconds = map(number_in, re.findall(rf"(?<![a-z])(?:{NUMBER})", text))
        if not half:
            return Point(amount * (60 if "min" in text else 1) + sum(seconds), ())
        position, of_day = None, 3600 * amount
    if half and half[0] != "o'clock":
        return Point(None, (of_day % 43_200 + 43_200 * half[0].startswith("p"),))
    if of_day >= 86_400:
        return Point(position, ())
    return Point(position, (of_day, (of_day + 43_200) % 86_400) if of_day < 46_800 else (of_day,))


def points_in(found: re.Match[str]) -> tuple[Point, Point]:
    """Parses a match of `RANGE`. In "between 2 and 3 pm", the 2 takes its unit from the 3."""
    last = point_in(found["last"])
    if found["first"]:
        first = point_in(found["first"])
        return first._replace(position=None) if last.position is None else first, last
    amount = number_in(found["bare"])
    if last.position is not None:
        is_in_minutes = "min" in found["last"].lower() or ":" in found["last"]
        return Point(amount * (60 if is_in_minutes else 1), ()), last
    # The range is the shorter of the two that the number could begin.
    starts = (end - (end - 3600 * amount) % 43_200 for end in last.times_of_day)
    return Point(None, tuple(start % 86_400 for start in starts)), last


def days_in(found: re.Match[str], now: datetime) -> tuple[datetime, datetime] | None:
    """Parses a match of `DAY` into its start and end, in local time without a zone."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    name, part = (found["day"] or found["near"]).lower(), (found["part"] or "").lower()
    back, days = name.count("yesterday") + name.count("before"), 1
    last_word = name.split()[-1]
    if found["near"]:
        back, part = int(name == "last night"), last_word.removeprefix("to")
    elif last_word in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(last_word)) % 7 or 7 * name.startswith("last")
    elif last_word == "week":
        back, days = today.weekday() + 7 * name.startswith("last"), 7
    elif last_word[0].isdigit():
        back = -1
        with suppress(ValueError):
            today, back = datetime.fromisoformat(last_word), 0
        if back or not 1971 < today.year < 9000:
            return None
    start = today - timedelta(days=back)
    first, last = _HOURS.get(part, (0, 24 * days))
    return start + timedelta(hours=first), start + timedelta(hours=last)


def months_in(found: re.Match[str], now: datetime) -> tuple[datetime, datetime]:
    """Parses a match of `MONTH_OR_YEAR`. A month without a year is the latest that has begun."""
    back = (found["which"] or "").lower() == "last"
    if found["month"]:
        month = _MONTHS.index(found["month"].lower())
        is_earlier = month > now.month - 1 - bool(found["last"])
        first, count = 12 * int(found["of"] or now.year - is_earlier) + month, 1
    elif (found["unit"] or "").lower() == "month":
        first, count = 12 * now.year + now.month - 1 - back, 1
    else:
        first, count = 12 * int(found["year"] or now.year - back), 12
    start, end = (datetime(each // 12, each % 12 + 1, 1) for each in (first, first + count))
    return start, end
