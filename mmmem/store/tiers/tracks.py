"""The tracks of detected objects on disk, in the table `sightings`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mmmem.backends.models import Models
from mmmem.perception.tracking import Track
from mmmem.store.embeddings import packed_embedding, unpacked_embedding
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier

if TYPE_CHECKING:
    from mmmem.store.store import Store

OBJECTS_PASS = "objects"
_RENAMED = {"start": "start_time", "end": "end_time", "embedding": "key"}
_COLUMNS = [_RENAMED.get(each.name, each.name) for each in fields(Track)]
_EVICTABLE = f"sightings WHERE {OF_STREAMS} AND NOT {touches('pinned', 'sightings')}"


class Tracks(Tier):
    """An object's identity depends on all its tracks, so any change has them detected again."""

    tables, order, share = ("sightings",), 4, 0.25

    def of_objects(self, label: str | None = None) -> list[Track]:
        return self._where("object IS NOT NULL AND label = coalesce(?, label)", label)

    def labels(self) -> list[str]:
        sql = "SELECT DISTINCT label FROM sightings WHERE object IS NOT NULL"
        return [label for (label,) in self._database.run(sql)]

    def has_any(self) -> bool:
        return bool(self._database.value("SELECT EXISTS (SELECT 1 FROM sightings)"))

    def between(self, stream: int, first_end: float, last_end: float) -> list[Track]:
        return self._where("stream = ? AND end_time BETWEEN ? AND ?", stream, first_end, last_end)

    def save(self, track: Track) -> None:
        """Gives the track an id, if it has none."""
        row = vars(track) | {
            "last_box": json.dumps(np.round(track.last_box, 3).tolist()),
            "box": json.dumps(np.round(track.box, 3).tolist()),
            "embedding": packed_embedding(track.embedding),
        }
        columns = dict(zip(_COLUMNS, row.values(), strict=True))
        track.id = self._database.insert("sightings", columns)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, length(key) FROM {_EVICTABLE}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        sql = f"SELECT id, length(key) FROM {_EVICTABLE} ORDER BY looks, stream, start_time"
        yield Loss.CONTENT, self._evict_rows(streams, sql, "DELETE FROM sightings")

    def forget(self, span: Stretch) -> None:
        self.clear(span.stream)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Copies nothing, because object ids have no meaning outside their own memory."""

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = """SELECT 1 FROM sightings WHERE stream = ?
                 AND NOT (json_valid(box) AND json_valid(last_box) AND length(key) % 2 = 0)"""
        if self._database.run(sql, stream.id):
            repair = partial(self._store.repair, self.clear, stream)
            yield f"the objects of {stream.name} are damaged", repair

    def clear(self, stream: Stream) -> None:
        super().clear(stream)
        self._store.passes.reset(stream.id, OBJECTS_PASS)

    def _where(self, condition: str, *values: Any) -> list[Track]:
        sql = f"""SELECT {", ".join(_COLUMNS)} FROM sightings
                  WHERE {condition} ORDER BY start_time, id"""
        found = [Track(*row) for row in self._database.run(sql, *values)]
        for each in found:
            stored: Any = vars(each)
            each.last_box, each.box = (tuple(json.loads(stored[n])) for n in ("last_box", "box"))
            each.embedding = unpacked_embedding(stored["embedding"])
        return found


TIER = Tracks
