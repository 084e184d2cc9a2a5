"""The stretches of streams that the user's filters name."""

from typing import NamedTuple

from mmmem.clock import MAX_TIME, format_seconds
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
        return f"{format_seconds(self.start)}-{format_seconds(self.end)} of {self.stream.name}"


def stretches(store: Store, query: Query) -> list[Stretch]:
    """Seconds mean something else in each stream, so they need one to be named. Dates do not."""
    scope = Scope(store, query)
    is_dated = query.after is not None or query.before is not None
    is_dated &= not any(isinstance(when, float) for when in (query.after, query.before))
    if len(scope.streams) > 1 and not (query.sources or is_dated):
        raise InputError("this memory has several sources; name one with --source")
    found = []
    for stream in scope.streams.values():
        after, before = scope.windows[stream.id]
        # The rest of a file that is half ingested exists already; a camera's future does not.
        end = MAX_TIME if stream.fingerprint and not stream.complete else _end_of(store, stream)
        if (start := max(after, 0.0)) <= (end := min(before, end)):
            found.append(Stretch(stream, start, end))
    if not found:
        raise InputError("nothing was recorded at that time; `info` shows each source's length")
    return found


def _end_of(store: Store, stream: Stream) -> float:
    """Sound and subtitles may outlast the pictures."""
    sql = "SELECT max(end_time) FROM texts WHERE stream = ?"
    return float(max(stream.end_time, store.database.value(sql, stream.id) or 0))


def one_stretch(store: Store, query: Query) -> Stretch:
    first, *others = stretches(store, query)
    if others:
        raise InputError("several sources cover that time; name one with --source")
    return first
