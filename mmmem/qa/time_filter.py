"""Turns a time phrase in a question or a search into a filter, and removes it from the text."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from mmmem.errors import name_some
from mmmem.io.times import format_seconds
from mmmem.qa import time_phrases as phrases
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.texts import content_words
from mmmem.types import Query, TimeRange

log = logging.getLogger(__name__)

_Days = tuple[datetime, datetime]
# The seconds that "at" and "around" cover, for a position in a recording and for a time of day.
_AT_SECONDS, _AROUND_SECONDS, _AT_THE_CLOCK, _AROUND_THE_CLOCK = 2, 10, 60, 600
# "What are we cooking today?" may be asked about a recording from any day.
_TODAY_IN_THE_VIDEO = re.compile(r"\b(?:is|are|do|does|will)\b.* to(?:day|night)\b", re.IGNORECASE)


class _Reading(NamedTuple):
    words: list[str]
    after: Any
    before: Any
    sources: tuple[str, ...] = ()


def with_time_filter(store: Store, query: Query, now: datetime | None = None) -> Query:
    """`now` is local time without a zone. "The last five minutes" count from the footage's end."""
    streams = store.streams.chosen(query.sources)
    text = (query.text or "").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    unquoted = re.sub(r'"[^"]*"|\u201c[^\u201d]*\u201d', lambda quote: "_" * len(quote[0]), text)
    if not streams or not (reading := _read(unquoted, streams, now or datetime.now())):
        return query
    after, before = (t.astimezone() if isinstance(t, datetime) else t for t in reading[1:3])
    phrase = " ".join(reading.words)
    by_date = isinstance(after or before, datetime)
    usable = [stream for stream in streams if stream.started_at or not by_date]
    timed = replace(query, after=after, before=before)
    is_empty = not any(_overlaps(stream, timed) for stream in usable)
    if is_empty and store.texts.with_words(phrase):  # the phrase occurs in the transcript
        return query
    if is_empty and _TODAY_IN_THE_VIDEO.search(text) and all(each.fingerprint for each in streams):
        return query
    if not usable:
        names = name_some([stream.name for stream in streams])
        log.warning("%r is ignored for want of a start date: %s", phrase, names)
        return query
    for words in reading.words:
        text = text.replace(words, " ", 1)
    log.info("%r is read as %s", phrase, " to ".join(map(_shown, (after, before))).strip())
    text = re.sub(r" (?=[?.,!])", "", " ".join(text.split())).strip(" ,")
    return narrowed(replace(query, text=text), after, before, reading.sources)


def for_search(store: Store, query: Query) -> Query:
    """As `with_time_filter`, but a text that is only a time phrase is searched for as it is."""
    timed = with_time_filter(store, query)
    return timed if content_words(timed.text or "") else query


def range_in(text: str, stream: Stream) -> TimeRange | None:
    """The seconds of a stream that an option such as "Around 2:10" or "After 13 minutes" names."""
    positions = [phrases.point_in(each).position or 0 for each in phrases.POSITION.findall(text)]
    for phrase in text, f"at {text}":
        if reading := _read(phrase, [stream], datetime.now()):
            after, before = (t.astimezone() if isinstance(t, datetime) else t for t in reading[1:3])
            is_usable = stream.started_at or not isinstance(after or before, datetime)
            return stream.window(Query(after=after, before=before)) if is_usable else None
    return (min(positions), max(positions)) if positions else None


def narrowed(
    query: Query, after: Any = None, before: Any = None, sources: tuple[str, ...] = ()
) -> Query:
    after, first = _narrower(max, [query.after, after], query.within[0])
    before, last = _narrower(min, [query.before, before], query.within[1])
    sources = sources or query.sources
    return replace(query, after=after, before=before, within=(first, last), sources=sources)


def _read(text: str, streams: Sequence[Stream], now: datetime) -> _Reading | None:
    if found := phrases.FIRST_OR_LAST.search(text):
        return _first_or_last(found, streams)
    if found := phrases.AGO.search(text):
        return _ago(found, streams, now)
    named_day = phrases.DAY.search(text)
    days = phrases.days_in(named_day, now) if named_day else None
    is_about_recording = not named_day and phrases.OF_RECORDING.search(text)
    if is_about_recording and (named_day := phrases.MONTH_OR_YEAR.search(text)):
        days = phrases.months_in(named_day, now)
    day_words = [named_day[0]] if named_day and days else []
    if found := phrases.RANGE.search(text):
        first, last = phrases.points_in(found)
        if (start := _when(first, streams, days, now)) is not None:
            return _Reading([found[0], *day_words], start, _next_after(start, last))
    found = phrases.POINT.search(text)
    if found and (when := _when(phrases.point_in(found["point"]), streams, days, now)) is not None:
        return _Reading([found[0], *day_words], *_about(found["way"].lower(), when, days))
    if named_day and days:
        sides = {"since": (days[0], None), "after": (days[1], None), "before": (None, days[0])}
        sides["until"] = None, days[1]
        return _Reading(day_words, *sides.get((named_day["way"] or "").lower(), days))
    return None


def _first_or_last(found: re.Match[str], streams: Sequence[Stream]) -> _Reading:
    seconds, way = phrases.seconds_in(found["length"]), (found["outside"] or "").lower()
    if found["end"].lower() in ("first", "opening"):
        edges = (seconds, None) if way in ("after", "except") else (0.0, seconds)
        return _Reading([found[0]], *edges)
    if way in ("before", "until", "except"):
        return _from_the_end(found[0], streams, None, seconds)
    return _from_the_end(found[0], streams, seconds, None)


def _ago(found: re.Match[str], streams: Sequence[Stream], now: datetime) -> _Reading:
    seconds = min(phrases.seconds_in(found["length"]), 1e9)
    if "day" in found[0].lower():
        day = now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(0, seconds)
        if found["earlier"]:
            return _Reading([found[0]], None, day)
        return _Reading([found[0]], day, None if found["since"] else day + timedelta(1))
    if found["earlier"]:
        return _from_the_end(found[0], streams, None, seconds)
    if found["since"]:
        return _from_the_end(found[0], streams, seconds, None)
    return _from_the_end(found[0], streams, 1.25 * seconds + 1, 0.75 * seconds - 1)


def _from_the_end(
    words: str, streams: Sequence[Stream], first: float | None, last: float | None
) -> _Reading:
    """The time range from `first` to `last` seconds before the end of the newest stream."""
    if len(streams) > 1 and (ends := [_date(s, s.end_time) for s in streams if s.started_at]):
        offsets = (None if back is None else timedelta(0, min(back, 1e9)) for back in (first, last))
        start, end = (None if offset is None else max(ends) - offset for offset in offsets)
        return _Reading([words], start, end)
    newest = max(streams, key=lambda stream: stream.last_write)
    after = None if first is None else max(0.0, newest.end_time - first)
    before = None if last is None else newest.end_time - last
    return _Reading([words], after, before, (newest.name,))


def _when(
    point: phrases.Point, streams: Sequence[Stream], days: _Days | None, now: datetime
) -> float | datetime | None:
    """An ambiguous "12:30" is a time of day if a stream covers it and no file is that long."""
    if not point.times_of_day:
        return point.position
    recorded = [(_date(s, 0), _date(s, s.end_time)) for s in streams if s.started_at]
    last_days = (
        [days[0], days[1] - timedelta(0, 1)] if days else [now, *(end for _, end in recorded)]
    )
    dates = sorted(
        day.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(-back, seconds)
        for day in last_days
        for back in ([0] if days else [0, 1])
        for seconds in point.times_of_day
    )
    dates = [d for d in dates if (days[0] <= d < days[1] if days else d <= max(last_days))]
    slack = timedelta(0, _AT_THE_CLOCK)
    covered = [date for date in dates if any(a - slack <= date <= b + slack for a, b in recorded)]
    if point.position is not None and not days:
        is_in_a_file = any(s.fingerprint and s.end_time >= point.position for s in streams)
        if is_in_a_file or not covered:
            return point.position
    return max(covered or dates, default=None)


def _next_after(start: float | datetime, point: phrases.Point) -> float | datetime | None:
    if not isinstance(start, datetime):
        return point.position
    of_day = 3600 * start.hour + 60 * start.minute + start.second
    later = ((seconds - of_day) % 86_400 for seconds in point.times_of_day)
    return start + timedelta(0, min(later, default=86_400))


def _about(way: str, when: Any, days: _Days | None) -> tuple[Any, Any]:
    if way in ("after", "since"):
        return when, days and days[1]
    if way in ("before", "until"):
        return days and days[0], when
    if isinstance(when, datetime):
        reach = timedelta(0, _AT_THE_CLOCK if way == "at" else _AROUND_THE_CLOCK)
        return when - reach, when + reach
    if way == "at":  # a scene that begins at that second is meant, and not the one before
        return when, when + _AT_SECONDS
    return max(0.0, when - _AROUND_SECONDS), when + _AROUND_SECONDS


def _date(stream: Stream, time: float) -> datetime:
    assert stream.started_at is not None
    return (stream.started_at + timedelta(0, time)).astimezone().replace(tzinfo=None)


def _overlaps(stream: Stream, query: Query) -> bool:
    after, before = stream.window(query)
    return after <= stream.end_time and before >= 0 and after != math.inf


def _narrower(choose: Any, edges: list[Any], within: float) -> tuple[Any, float]:
    """The narrowest date if there is one, or else the narrowest seconds; and the latter."""
    dates = [each for each in edges if isinstance(each, datetime)]
    seconds = [each for each in edges if each is not None and each not in dates]
    if dates:
        return choose(dates), choose([within, *seconds])
    return choose(seconds, default=None), within


def _shown(when: Any) -> str:
    if isinstance(when, datetime):
        return f"{when:%Y-%m-%d %H:%M}"
    return "..." if when is None else format_seconds(max(0, when))
