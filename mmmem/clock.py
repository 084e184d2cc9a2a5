"""Times as people write them: seconds into a stream, or dates."""

import math
import re
from datetime import datetime

from mmmem.errors import InputError

When = float | str | datetime
MAX_TIME = 1e10

_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?(?:[eE][-+]?\d\d?)?)s?")


def parse_when(when: When) -> float | datetime:
    """Seconds for `90`, `1:30` or `0:01:30`; a date with its zone for ISO 8601."""
    if isinstance(when, datetime):
        return parse_date(when)
    if not isinstance(when, str):
        if math.isnan(when):
            raise InputError("a time cannot be NaN; give seconds or a date")
        return float(when)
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


def format_seconds(seconds: float) -> str:
    """`MM:SS`, or `H:MM:SS` from one hour on."""
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute:02}:{second:02}"
