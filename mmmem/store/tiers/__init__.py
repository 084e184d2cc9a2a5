"""The tiers on disk. Each file has a `TIER`, which owns its tables and all SQL on them.

The budget, forgetting, merging and checking know a tier only by this contract, so a new file here
is covered by all four.
"""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from typing import TYPE_CHECKING, ClassVar

from mmmem.errors import DamageError
from mmmem.io.images import from_jpeg, longest_side_of, shrink, to_jpeg
from mmmem.store.streams import Stream, Stretch

if TYPE_CHECKING:
    from mmmem.backends.models import Models
    from mmmem.store.store import Store

OF_STREAMS = "stream IN (SELECT value FROM json_each(?1))"
"""SQL for the rows of the streams that `as_ids` lists."""
IMAGE_LEVELS = {1: (384, 60), 2: (192, 45)}
"""The longest side and the JPEG quality of each level. Level 0 is as it was written."""
SMALLEST = max(IMAGE_LEVELS)
IMAGE_BYTES = "bytes of images"
Finding = tuple[str, Callable[[], object] | None]
"""A problem, and its repair if it has one."""


class Loss(IntEnum):
    """What a budget takes, in the order in which it does."""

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
"""Each step of the iterator removes a little, and gives the bytes that it has freed."""


class Tier(ABC):
    tables: ClassVar[tuple[str, ...]]
    """Each has a column `stream`, or its rows are deleted with those of one that has."""
    schema: ClassVar[str] = ""
    """`CREATE TABLE IF NOT EXISTS` for those of them that the format does not have yet."""
    order: ClassVar[int] = 0
    """Tiers are worked on by rising order, so one that is rebuilt from others comes after them."""
    share: ClassVar[float] = 0.5
    """How much of a stream's bytes its content may keep while keyframes are evicted."""
    follows_frames: ClassVar[bool] = True
    """Whether it is replaced together with the keyframes, by a new ingest or by a richer copy."""

    def __init__(self, store: "Store") -> None:
        self._store, self._database = store, store.database

    @abstractmethod
    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        """The bytes that each stream could give up, by its id."""

    @abstractmethod
    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        """Its ways to free bytes of these streams, which are in order of time. Pins are spared.

        Each statement must leave the memory sound, since this also runs beside a writer.
        """

    @abstractmethod
    def forget(self, span: Stretch) -> None:
        """Removes all that was made of this time range, which is already marked as forgotten."""

    @abstractmethod
    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Adds the rows of another memory's stream to ours, with events from `first_event` on."""

    @abstractmethod
    def check(self, stream: Stream, models: "Models") -> Iterator[Finding]:
        """What is damaged of one stream. It changes nothing itself."""

    def clear(self, stream: Stream) -> None:
        """Removes every row of one stream."""
        for table in self.tables:
            if "stream" in self._database.columns(table):
                self._database.run(f"DELETE FROM {table} WHERE stream = ?", stream.id)

    def contents(self) -> Counter[str]:
        """How much it holds, under the names by which a user is told of a loss."""
        return self._counts({self.tables[0].replace("_", " "): self.tables[0]})

    def _counts(self, rows: dict[str, str]) -> Counter[str]:
        count = self._database.value
        return Counter({name: count(f"SELECT count(*) FROM {each}") for name, each in rows.items()})

    def _sizes(self, streams: Sequence[Stream], *queries: str) -> Counter[int]:
        """Adds up the rows of a stream's id and some bytes that the queries give."""
        sizes, ids = Counter[int](), as_ids(streams)
        for stream, size in self._database.run(" UNION ALL ".join(queries), ids):
            sizes[stream] += size
        return sizes

    def _image_bytes(self, table: str) -> Counter[str]:
        size = self._database.value(f"SELECT coalesce(sum(length(jpeg)), 0) FROM {table}")
        return Counter({IMAGE_BYTES: size})


def as_ids(streams: Sequence[Stream]) -> str:
    return json.dumps([stream.id for stream in streams])


def at_level(jpeg: bytes, level: int) -> bytes:
    side, quality = IMAGE_LEVELS[level]
    return min(jpeg, to_jpeg(shrink(from_jpeg(jpeg), side), quality), key=len)


def no_larger_than(jpeg: bytes, level: int) -> bytes:
    """For images whose level is not stored, and which must not be compressed again and again."""
    return at_level(jpeg, level) if longest_side_of(jpeg) > IMAGE_LEVELS[level][0] else jpeg


def is_readable(read: Callable[..., object], *arguments: object) -> bool:
    try:
        read(*arguments)
    except DamageError:
        return False
    return True
