"""An immutable view of the part of a memory that passes a query's filters."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmmem.errors import InputError
from mmmem.store.embeddings import EmbeddingTable
from mmmem.store.excerpt import Excerpt
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.texts import EventId, Texts
from mmmem.types import Box, Floats, Moment, Passage, Pose, Query, TierName, TimeRange


@dataclass(frozen=True, eq=False)
class View:
    """A keyframe is `inside` if any part of the time that it stands for passes the filters."""

    store: Store
    query: Query
    streams: dict[int, Stream]
    windows: dict[int, TimeRange]
    """The time filters, in the seconds of each stream."""
    excerpt: Excerpt | None = None
    """In a large memory, the part that is read."""
    given_table: EmbeddingTable | None = None
    mask: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, store: Store, query: Query, table: EmbeddingTable | None = None) -> "View":
        """Makes a view of all keyframes, or of those in `table`."""
        streams = {stream.id: stream for stream in store.streams.selected(query)}
        windows = {stream.id: stream.window(query) for stream in streams.values()}
        view = cls(store, query, streams, windows, given_table=table)
        if table is None and store.index.is_in_use():
            return view.narrowed((stream, *edges) for stream, edges in windows.items())
        return view

    @property
    def filtered(self) -> bool:
        return bool(self.query.sources) or self.query.is_timed

    @property
    def is_large(self) -> bool:
        return self.excerpt is not None

    def narrowed(self, ranges: Iterable[tuple[int, float, float]]) -> "View":
        """Returns a view of only these time ranges of a large memory, with its rows renumbered."""
        return replace(self, excerpt=Excerpt(self.store.database, ranges))

    def masked(self, mask: NDArray[np.bool_]) -> "View":
        """Returns a view in which only the rows in `mask` can be inside."""
        return replace(self, mask=self.inside & mask)

    @cached_property
    def table(self) -> EmbeddingTable:
        if self.given_table:
            return self.given_table
        return self.excerpt.keyframes if self.excerpt else self.store.keyframes.table()

    @property
    def texts(self) -> Texts | Excerpt:
        return self.excerpt or self.store.texts

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        if self.mask is not None:
            return self.mask
        table, query = self.table, self.query
        streams, row_streams = np.unique(table.stream, return_inverse=True)
        windows = [self.windows.get(each, (math.inf, -math.inf)) for each in streams.tolist()]
        after, before = np.reshape(windows, (-1, 2))[row_streams].T
        inside: NDArray[np.bool_] = _overlaps(table.start, table.end, after, before)
        inside = inside & self._near(query.near, query.radius) if query.near else inside
        inside.flags.writeable = False
        return inside

    def rows_of(self, stream: int) -> NDArray[np.intp]:
        """The rows of the stream's keyframes that are inside the view."""
        first, last = np.searchsorted(self.table.stream, [stream, stream + 1])
        return np.flatnonzero(self.inside[first:last]) + int(first)

    def streams_inside(self) -> list[Stream]:
        if self.is_large:
            return [s for s in self.streams.values() if self.overlaps(s.id, 0, s.end_time)]
        return [self.streams[each] for each in np.unique(self.table.stream[self.inside])]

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
        """Whether a time range passes both the time filters and the place filter."""
        if not self.overlaps(stream, start, end):
            return False
        row = self.row_at(stream, start) if self.query.near else None
        return not self.query.near or (row is not None and bool(self.inside[row]))

    def row_at(self, stream: int, time: float) -> int | None:
        """The keyframe that stands for that time, or else the nearest before it."""
        first, last = np.searchsorted(self.table.stream, [stream, stream + 1])
        row = first + np.searchsorted(self.table.start[first:last], time + 0.001, "right") - 1
        return int(max(row, first)) if last > first else None

    def row_of(self, moment: Moment) -> int:
        """The row of the keyframe that a moment of this view shows."""
        return int((self.table.id == moment.keyframe).argmax())

    def stream_of(self, row: int) -> Stream:
        return self.streams[int(self.table.stream[row])]

    def event_of(self, row: int) -> EventId:
        return int(self.table.stream[row]), int(self.table.event[row])

    def position(self, row: int) -> float:
        return self.order(int(self.table.stream[row]), float(self.table.time[row]))

    def order(self, stream: int, time: float) -> float:
        """A sort key across streams: by date if all have one, and otherwise in order of ingest."""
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
        """The moment for a time range, with the keyframe at `time` if the stream has frames."""
        start, end, time = np.clip([start, end, time], *self.windows[stream]).round(3).tolist()
        name, at = self.streams[stream].name, self.streams[stream].date_of(time)
        if (row := self.row_at(stream, time)) is None:
            return Moment(name, start, end, time, at, round(score, 4), "")
        return replace(self.moment(row, score), start=start, end=end, time=time, at=at)

    def passage_moment(self, passage: Passage, score: float) -> Moment:
        stream = self.stream_named(passage.source).id
        moment = self.moment_over(stream, passage.start, passage.end, passage.start, score)
        if jpeg := self.store.texts.jpeg(passage):
            moment = replace(moment, jpeg=jpeg, keyframe=None)
        return replace(moment, text=passage.text, origin=passage.origin, tier="text", box=None)

    def moment(
        self,
        row: int,
        score: float,
        rows: Sequence[int] = (),
        tier: TierName = "episodic",
        box: Box | None = None,
    ) -> Moment:
        """The moment that shows keyframe `row` and lasts over `rows`, cut to the time filters."""
        table, stream, rows = self.table, self.stream_of(row), rows or [row]
        pose = table.pose[row]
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
            pose=Pose.of(pose, stream.world) if stream.world and pose.any() else None,
            keyframe=int(table.id[row]),
            box=box or self.box(row),
        )

    def box(self, row: int, like: Floats | None = None) -> Box | None:
        """The box of the keyframe's crop that is most similar to `like`, or else of its first."""
        if not len(embeddings := self.table.crop_embeddings(row)):
            return None
        best = 0 if like is None else np.argmax(embeddings @ like)
        return self.store.keyframes.boxes(int(self.table.id[row]))[best]


@contextmanager
def view_of(store: Store, query: Query) -> Iterator[View]:
    """Holds a snapshot of the store, since an ingest may add and evict keyframes meanwhile."""
    store.index.update()
    with store.snapshot():
        yield View.of(store, query)


def _overlaps(start: Any, end: Any, after: Any, before: Any) -> Any:
    """Touching an edge is not enough, unless an instant is all that there is to touch."""
    in_time = (start < before) | ((start == before) & ((before <= after) | (before <= 0)))
    return in_time & ((end > after) | (start >= after))
