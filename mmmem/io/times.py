"""Parses and formats times as people write them: seconds into a stream, or dates."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from mmmem.errors import InputError

When = float | str | datetime
MAX_TIME = 1e10

_FIRST_LIKELY_YEAR = 2015
_DIGIT_FORMS = {6: ["%y%m%d"], 7: ["%d%m%Y", "%m%d%Y"], 8: ["%d%m%Y", "%m%d%Y"]}
_EPOCHS = [
    (datetime(1899, 12, 30), timedelta(days=1)),  # spreadsheets
    (datetime(1970, 1, 1), timedelta(seconds=1)),
    (datetime(1970, 1, 1), timedelta(milliseconds=1)),
]
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?(?:[eE][-+]?\d\d?)?)s?")


def parse_when(when: When) -> float | datetime:
    """Seconds for `90`, `1:30` or `0:01:30`; a date with its zone for ISO 8601."""
    if isinstance(when, datetime):
        return parse_date(when)
    if not isinstance(when, str):
        if math.isnan(when):
            raise InputError("a time cannot be NaN; give seconds or a date")
        return float(when)
    if date := _compact_date(when.strip()):
        return parse_date(date)
    if clock := _CLOCK.fullmatch(when.strip()):
        hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return hours * 3600 + minutes * 60 + seconds
    try:
        return parse_date(when)
    except InputError:
        raise InputError(
            f"{when!r} is not a time; write 90, 1:30, 0:01:30 or 2026-05-01T14:30"
        ) from None


def parse_date(date: str | datetime) -> datetime:
    """A date without a zone is local time."""
    try:
        parsed = datetime.fromisoformat(date.strip()) if isinstance(date, str) else date
        return parsed if parsed.tzinfo else parsed.astimezone()
    except (ValueError, OverflowError):
        raise InputError(f"{date!r} is not a date; write it as 2026-05-01T14:30") from None


def parse_zone(zone: str | tzinfo) -> tzinfo:
    if isinstance(zone, tzinfo):
        return zone
    with suppress(ValueError):
        offset = zone.strip().upper().removeprefix("UTC") or "Z"
        return datetime.strptime(offset, "%z").tzinfo or UTC
    try:
        return ZoneInfo(zone.strip())
    except (KeyError, ValueError, OSError):
        raise InputError(f"{zone!r} is no zone; write it as Europe/Paris, UTC or +05:30") from None


def possible_date(when: object, with_years: bool = True) -> str | None:
    """The date that a bare number may stand for, as people, programs or spreadsheets write one."""
    text = when.strip() if isinstance(when, str) else ""
    is_bare = re.fullmatch(r"\d+(?:\.\d*)?", text) and not _compact_date(text)
    number = float(text) if is_bare else when
    if not (isinstance(number, int | float) and 0 < number < 1e17):
        return None
    digits, this_year = f"{number:.0f}" if number % 1 == 0 else "", datetime.now().year
    if with_years and len(digits) == 4 and _FIRST_LIKELY_YEAR <= number <= this_year + 1:
        return digits
    dates = [_compact_date(digits)]
    for form in _DIGIT_FORMS.get(len(digits), ()):
        with suppress(ValueError):
            dates.append(datetime.strptime(digits.zfill(len(digits) + len(digits) % 2), form))
    for epoch, unit in _EPOCHS:
        with suppress(OverflowError):
            dates.append(epoch + number * unit)
    likely = (each for each in dates if each and _FIRST_LIKELY_YEAR <= each.year <= this_year + 1)
    return next((f"{each:%Y-%m-%d}" for each in likely), None)


def check_is_no_date(when: object, with_years: bool = True, end: float = 0) -> None:
    """Refuses a bare number that could be a date, unless it is within twice the footage's `end`."""
    if (date := possible_date(when, with_years)) and float(str(when)) > 2 * end:
        shown = f"{float(str(when)):.15g}"
        raise InputError(
            f"{shown} could be seconds or the date {date}; write {shown}s, or a date as 2026-05-01"
        )


def _compact_date(text: str) -> datetime | None:
    """ISO 8601 without separators, such as 20260501 or 202605011430."""
    if re.fullmatch(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?", text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    return None


def format_seconds(seconds: float) -> str:
    """`MM:SS`, or `H:MM:SS` from one hour on."""
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute:02}:{second:02}"
