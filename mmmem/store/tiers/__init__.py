"""The tiers on disk. Each file defines a `TIER`, which owns its tables and the SQL on them.

The budget, forgetting, merging and checking know a tier only by the `Tier` contract, so a new file
here is covered by all four.
"""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from typing import TYPE_CHECKING, ClassVar

from mmmem.errors import DamageError
from mmmem.store.streams import Stream, Stretch

if TYPE_CHECKING:
    from mmmem.backends.models import Models
    from mmmem.store.store import Store

OF_STREAMS = "stream IN (SELECT value FROM json_each(?1))"
"""An SQL condition for the rows of the streams that `as_ids` lists."""
IMAGE_BYTES = "bytes of images"
Finding = tuple[str, Callable[[], object] | None]
"""A problem, and its repair if it has one."""


class Loss(IntEnum):
    """The kinds of data that a budget evicts, in the order in which it evicts them."""

    ARCHIVE = auto()
    DUPLICATES = auto()
    LARGE_IMAGES = auto()
    MEDIUM_IMAGES = auto()
    NEWEST_IMAGES = auto()
    CROPS = auto()
    SLOTS = auto()
    CONTENT = auto()
    """What exceeds the tier's `share` goes before any keyframe, and the rest after them."""
    KEYFRAMES = auto()
    LAST_IMAGE = auto()


Eviction = tuple[Loss, Iterator[int]]
"""Each step of the iterator removes a little, and yields the bytes that it has freed."""


class Tier(ABC):
    tables: ClassVar[tuple[str, ...]]
    """Each has a column `stream`, or its rows are deleted by cascade from one that has."""
    schema: ClassVar[str] = ""
    """`CREATE TABLE IF NOT EXISTS` statements for the tables that schema.sql lacks."""
    order: ClassVar[int] = 0
    """Tiers are processed in rising order, so one that is rebuilt from others comes after them."""
    share: ClassVar[float] = 0.5
    """The fraction of a stream's bytes that its content may keep while keyframes are evicted."""
    follows_frames: ClassVar[bool] = True
    """Whether it is replaced together with the keyframes, by a new ingest or by a richer copy."""

    def __init__(self, store: "Store") -> None:
        self._store, self._database = store, store.database

    @abstractmethod
    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        """Returns the evictable bytes of each stream, by its id."""

    @abstractmethod
    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        """Yields its ways to free bytes of these streams, which are in order of time.

        Pins are spared. Each statement must leave the memory valid, since a writer may be running.
        """

    @abstractmethod
    def forget(self, span: Stretch) -> None:
        """Removes all that was derived from this time range, which is already marked forgotten."""

    @abstractmethod
    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Adds the rows of another memory's stream to ours, with events from `first_event` on."""

    @abstractmethod
    def check(self, stream: Stream, models: "Models") -> Iterator[Finding]:
        """Yields what is damaged in one stream, without changing anything."""

    def clear(self, stream: Stream) -> None:
        """Removes every row of one stream."""
        for table in self.tables:
            if "stream" in self._database.columns(table):
                self._database.run(f"DELETE FROM {table} WHERE stream = ?", stream.id)

    def contents(self) -> Counter[str]:
        """Counts what it holds, under the names that a warning about a lower limit shows."""
        return self._counts({self.tables[0].replace("_", " "): self.tables[0]})

    def _counts(self, rows: dict[str, str]) -> Counter[str]:
        count = self._database.value
        return Counter({name: count(f"SELECT count(*) FROM {each}") for name, each in rows.items()})

    def _sizes(self, streams: Sequence[Stream], *queries: str) -> Counter[int]:
        """Sums, for each stream, the rows of (stream id, bytes) that the queries return."""
        sizes, ids = Counter[int](), as_ids(streams)
        for stream, size in self._database.run(" UNION ALL ".join(queries), ids):
            sizes[stream] += size
        return sizes

    def _evict_rows(self, streams: Sequence[Stream], query: str, change: str) -> Iterator[int]:
        """Applies `change` to each row of (id, bytes) that `query` returns, one for each step."""
        for row, size in self._database.run(query, as_ids(streams)):
            self._database.run(f"{change} WHERE id = ?", row)
            yield size

    def _image_bytes(self, table: str) -> Counter[str]:
        size = self._database.value(f"SELECT coalesce(sum(length(jpeg)), 0) FROM {table}")
        return Counter({IMAGE_BYTES: size})


def as_ids(streams: Sequence[Stream]) -> str:
    return json.dumps([stream.id for stream in streams])


def is_readable(read: Callable[..., object], *arguments: object) -> bool:
    try:
        read(*arguments)
    except DamageError:
        return False
    return True
