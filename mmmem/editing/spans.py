"""The stretches of streams that the user's filters name."""

import re
from collections import Counter
from typing import NamedTuple

from mmmem.clock import MAX_TIME, When, check_is_no_date, format_seconds, parse_when
from mmmem.errors import InputError
from mmmem.recall.scope import Scope
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Query


class Stretch(NamedTuple):
    stream: Stream
    start: float
    end: float

    def __str__(self) -> str:
        end = "the end" if self.end >= MAX_TIME else format_seconds(self.end)
        return f"{format_seconds(self.start)}-{end} of {self.stream.name}"


def stretches(store: Store, query: Query) -> list[Stretch]:
    """Seconds mean something else in each stream, so they need one to be named. Dates do not."""
    scope = Scope(store, query)
    is_dated = query.after is not None or query.before is not None
    is_dated &= not any(isinstance(when, float) for when in (query.after, query.before))
    if len(scope.streams) > 1 and not (query.sources or is_dated):
        raise InputError("this memory has several sources; name one with --source")
    is_in_seconds = any(isinstance(when, float) for when in (query.after, query.before))
    cameras = Counter(
        stream.camera for stream in scope.streams.values() if stream.name not in query.sources
    )
    if is_in_seconds and any(camera and count > 1 for camera, count in cameras.items()):
        raise InputError("that camera has several files; give dates, or name one with --source")
    found = []
    for stream in scope.streams.values():
        after, before = scope.windows[stream.id]
        if (start := max(after, 0.0)) <= (end := min(before, whole_stretch(store, stream).end)):
            found.append(Stretch(stream, start, end))
    # A span that begins as one file ends, or ends as one begins, is not part of that file.
    found = [each for each in found if each.start < each.end] or found
    if not found:
        raise InputError("nothing was recorded at that time; `info` shows each source's length")
    return found


def whole_stretch(store: Store, stream: Stream) -> Stretch:
    if stream.fingerprint and not stream.complete:  # its rest exists already, unlike a camera's
        return Stretch(stream, 0, MAX_TIME)
    # Sound and subtitles may outlast the pictures.
    last_word = store.database.value("SELECT max(end_time) FROM texts WHERE stream = ?", stream.id)
    return Stretch(stream, 0.0, float(max(stream.end_time, last_word or 0)))


def check_are_offsets(spans: list[Stretch], after: When | None, before: When | None) -> None:
    """Refuses what was read as seconds and may be meant as a date or as a time of day."""
    for when in after, before:  # a program's number is doubted only far past the end
        last = 0 if isinstance(when, str) else max(span.stream.expected_end for span in spans)
        check_is_no_date(when, end=last)
    if isinstance(before, str) and re.fullmatch(r"([01]?\d|2[0-3])(:[0-5]\d){1,2}", before.strip()):
        for stream, _, end in spans:
            if stream.started_at and parse_when(before) > end + 1:  # type: ignore[operator]
                raise InputError(
                    f"{before} is past the end of {stream.name}, and could be a time of day; "
                    f"write it as {stream.started_at.astimezone():%Y-%m-%d}T14:30, or leave it out"
                )


def one_stretch(store: Store, query: Query) -> Stretch:
    first, *others = stretches(store, query)
    if others:
        raise InputError("several sources cover that time; name one with --source")
    return first
