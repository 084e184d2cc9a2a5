"""The part of a memory that a query's filters leave, and the moments cut from it."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.protocols import Floats
from mmmem.clock import check_is_no_date
from mmmem.errors import InputError, name_some
from mmmem.pictures import Box
from mmmem.store.excerpt import Excerpt
from mmmem.store.key_table import KeyTable
from mmmem.store.passages import Passages
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.summary import covered
from mmmem.store.texts import EventId, Texts
from mmmem.values import Moment, Passage, Pose, Query, Tier

log = logging.getLogger(__name__)


class Scope:
    """A keyframe is in scope if any of the time that it stands for is."""

    def __init__(self, store: Store, query: Query, table: KeyTable | None = None) -> None:
        """Of all keyframes, or of those in `table`."""
        self.store = store
        self.query, self._table = query, table
        chosen = store.streams.chosen(query.sources)
        for number in query.possible_dates if chosen else ():
            check_is_no_date(number, end=max(stream.expected_end for stream in chosen))
        self.streams = {stream.id: stream for stream in _datable(chosen, query)}
        self.filtered = bool(query.sources) or (query.after, query.before) != (None, None)
        self.windows = {stream.id: window(stream, query) for stream in self.streams.values()}
        self.sought: Floats | None = None
        self.is_large = table is None and store.index.is_in_use()
        """Then only what the filters leave is read, or less after `narrow`."""
        self._excerpt: Excerpt | None = None
        if self.is_large:
            self.narrow((stream, *edges) for stream, edges in self.windows.items())

    def narrow(self, stretches: Iterable[tuple[int, float, float]]) -> None:
        """Rows that were read before mean nothing afterwards."""
        self._excerpt = Excerpt(self.store.database, stretches)
        for stale in "table", "inside":
            vars(self).pop(stale, None)

    @cached_property
    def table(self) -> KeyTable:
        return self._table or (
            self._excerpt.keys if self._excerpt else self.store.keyframes.table()
        )

    @property
    def captions(self) -> Texts | Excerpt:
        return self._excerpt or self.store.texts

    @property
    def passages(self) -> Passages | Excerpt:
        return self._excerpt or self.store.passages

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        table, query = self.table, self.query
        streams, places = np.unique(table.stream, return_inverse=True)
        windows = [self.windows.get(each, (math.inf, -math.inf)) for each in streams.tolist()]
        after, before = np.reshape(windows, (-1, 2))[places].T
        inside: NDArray[np.bool_] = _overlaps(table.start, table.end, after, before)
        return inside & self._near(query.near, query.radius) if query.near else inside

    def rows_of(self, stream: int) -> NDArray[np.intp]:
        """Those of its keyframes that are in scope."""
        first, last = np.searchsorted(self.table.stream, [stream, stream + 1])
        return np.flatnonzero(self.inside[first:last]) + int(first)

    def streams_inside(self) -> list[Stream]:
        if self.is_large:
            return [s for s in self.streams.values() if self.overlaps(s.id, 0, s.end_time)]
        return [self.streams[each] for each in np.unique(self.table.stream[self.inside])]

    def follows(self, row: int) -> bool:
        """Whether nothing was left unread between this row and the one before."""
        return not self.is_large or bool(self.table.start[row] <= self.table.end[row - 1] + 1)

    def overlaps(self, stream: int, start: float, end: float) -> bool:
        return stream in self.windows and bool(_overlaps(start, end, *self.windows[stream]))

    def _near(self, point: tuple[float, ...], radius: float) -> NDArray[np.bool_]:
        worlds = sorted({stream.world for stream in self.streams.values() if stream.world})
        if len(worlds) != 1:
            have = f"are in several worlds ({', '.join(worlds[:5])})" if worlds else "have no poses"
            raise InputError(f"a place fits one world, and these streams {have}; choose a source")
        away = np.linalg.norm(self.table.pose[:, : len(point)] - point, axis=1)
        return np.asarray(self.table.pose.any(axis=1) & (away <= radius))

    def holds(self, stream: int, start: float, end: float) -> bool:
        if not self.overlaps(stream, start, end):
            return False
        row = self.row_at(stream, start) if self.query.near else None
        return not self.query.near or (row is not None and bool(self.inside[row]))

    def row_at(self, stream: int, time: float) -> int | None:
        """The keyframe that stands for that time, or else the nearest before it."""
        first, last = np.searchsorted(self.table.stream, [stream, stream + 1])
        row = first + np.searchsorted(self.table.start[first:last], time + 0.001, "right") - 1
        return int(max(row, first)) if last > first else None

    def event_of(self, row: int) -> EventId:
        return int(self.table.stream[row]), int(self.table.event[row])

    def position(self, row: int) -> float:
        return self.order(int(self.table.stream[row]), float(self.table.time[row]))

    def order(self, stream: int, time: float) -> float:
        """By date if all streams have one, and else as they were ingested."""
        return self._offsets[stream] + time

    @cached_property
    def _offsets(self) -> dict[int, float]:
        dates = {id_: each.started_at for id_, each in self.streams.items()}
        if all(dates.values()):
            return {id_: date.timestamp() for id_, date in dates.items() if date}
        lengths = (self.streams[id_].expected_end + 1 for id_ in sorted(dates))
        return dict(zip(sorted(dates), accumulate(lengths, initial=0.0), strict=False))

    def stream_named(self, name: str) -> Stream:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Stream]:
        return {stream.name: stream for stream in self.streams.values()}

    def moment_over(
        self, stream: int, start: float, end: float, time: float, score: float
    ) -> Moment:
        """With the picture of that time, if the stream has pictures."""
        start, end, time = np.clip([start, end, time], *self.windows[stream]).round(3).tolist()
        name, at = self.streams[stream].name, self.streams[stream].date_of(time)
        if (row := self.row_at(stream, time)) is None:
            return Moment(name, start, end, time, at, round(score, 4), "")
        return replace(self.moment(row, score), start=start, end=end, time=time, at=at)

    def passage_moment(self, passage: Passage, score: float) -> Moment:
        stream = self.stream_named(passage.source).id
        moment = self.moment_over(stream, passage.start, passage.end, passage.start, score)
        if jpeg := self.store.passages.jpeg(passage):
            moment = replace(moment, jpeg=jpeg, keyframe=None)
        return replace(moment, text=passage.text, origin=passage.origin, tier="text", box=None)

    def moment(
        self, row: int, score: float, rows: Sequence[int] = (), tier: Tier = "episodic"
    ) -> Moment:
        """The moment that shows keyframe `row` and spans `rows`, cut to the filters."""
        table, rows = self.table, rows or [row]
        stream = self.streams[int(table.stream[row])]
        times = table.start[min(rows)], table.end[max(rows)], table.time[row]
        start, end, time = np.clip(times, *self.windows[stream.id]).round(3).tolist()
        text, origin = self.store.texts.description(self.event_of(row))
        return Moment(
            source=stream.name,
            start=start,
            end=end,
            time=time,
            at=stream.date_of(time),
            score=round(float(score), 4),
            text=text,
            origin=origin,
            tier=tier,
            jpeg=self.store.keyframes.jpeg(int(table.id[row])),
            pose=Pose.of(table.pose[row], stream.world)
            if stream.world and table.pose[row].any()
            else None,
            keyframe=int(table.id[row]),
            box=self._box(row),
        )

    def _box(self, row: int) -> Box | None:
        """Of several, the one that is most like what was looked for."""
        if not len(keys := self.table.crop_keys(row)):
            return None
        best = 0 if self.sought is None else np.argmax(keys @ self.sought)
        return self.store.keyframes.boxes(int(self.table.id[row]))[best]


@contextmanager
def scope_of(store: Store, query: Query) -> Iterator[Scope]:
    """One consistent view, since an ingester may add and give up keyframes meanwhile."""
    store.index.update()
    with store.database.snapshot():
        yield Scope(store, query)


def tell_coverage(scope: Scope) -> None:
    if (share := covered(scope.streams.values())) < 1:
        log.info(
            "Ingest has covered %d%% of the footage; of the rest, it has a few frames at most",
            share * 100,
        )


def _overlaps(start: Any, end: Any, after: Any, before: Any) -> Any:
    """Touching an edge is not enough, unless an instant is all that there is to touch."""
    in_time = (start < before) | ((start == before) & ((before <= after) | (before <= 0)))
    return in_time & ((end > after) | (start >= after))


def _datable(streams: list[Stream], query: Query) -> list[Stream]:
    if not any(isinstance(when, datetime) for when in (query.after, query.before)):
        return streams
    if undated := [stream.name for stream in streams if stream.started_at is None]:
        names = name_some(undated)
        if len(undated) == len(streams):
            raise InputError(
                f"no start date is known for {names}; filter by seconds, or ingest with --start"
            )
        log.warning("Left out for want of a start date: %s", names)
    return [stream for stream in streams if stream.started_at]


def window(stream: Stream, query: Query) -> tuple[float, float]:
    def seconds(when: float | datetime | None, otherwise: float) -> float:
        if isinstance(when, datetime):
            assert stream.started_at is not None
            return (when - stream.started_at).total_seconds()
        return otherwise if when is None else when

    after, before = seconds(query.after, -math.inf), seconds(query.before, math.inf)
    # Seconds and a date may cross in one stream and not in another; that leaves it empty.
    return (after, before) if after <= before else (math.inf, -math.inf)
