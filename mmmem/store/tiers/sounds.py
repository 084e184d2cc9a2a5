"""The sound tier: an embedding for each second that is not silent, or for a steady run of them."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from mmmem.backends.models import Models
from mmmem.perception.sounds import CONTEXT_SECONDS, Sound
from mmmem.store.embeddings import packed_embedding, unpacked_embedding
from mmmem.store.marks import touches
from mmmem.store.passes import DONE
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier

if TYPE_CHECKING:
    from mmmem.store.store import Store

SOUNDS_PASS, SOUNDS_VERSION = "sounds", "by the second"
_EVICTABLE = f"sounds WHERE {OF_STREAMS} AND NOT {touches('pinned', 'sounds')}"
_STEADY_COSINE, _STEADY_RATIO, _LONGEST_SECONDS = 0.93, 1.5, 4


class Sounds(Tier):
    tables, order, share, follows_frames = ("sounds",), 7, 0.1, False

    def add(self, stream: int, sound: Sound) -> bool:
        """Returns false for a time that is forgotten. One that is already stored stays as it is."""
        start, end, run = sound.start, sound.end, self._database.run
        heard = start - CONTEXT_SECONDS, end + CONTEXT_SECONDS
        if self._store.marks.touches(stream, "forgotten", *heard):
            return False
        *_, last = None, *self.between(stream, start - 0.01, end - 0.01)
        if last and last.end > start + 0.01:
            return True
        if last and _continues(last, sound):
            sql = "UPDATE sounds SET end_time = ? WHERE stream = ? AND start_time = ?"
            run(sql, end, stream, last.start)
        else:
            row = stream, start, end, sound.loudness, packed_embedding(sound.embedding)
            run("INSERT INTO sounds VALUES (NULL, ?, ?, ?, ?, ?)", *row)
        return True

    def between(self, stream: int, start: float = 0, end: float = math.inf) -> list[Sound]:
        sql = """SELECT start_time, end_time, loudness, key FROM sounds WHERE stream = ?
                 AND start_time >= ? AND start_time < ? AND end_time > ? ORDER BY start_time"""
        rows = self._database.run(sql, stream, start - _LONGEST_SECONDS - 1, end, start)
        return [Sound(a, b, loudness, unpacked_embedding(key)) for a, b, loudness, key in rows]

    def has_listened(self, stream: Stream) -> bool:
        return self._store.passes.position(stream.id, SOUNDS_PASS, SOUNDS_VERSION) == DONE

    def last_end(self, stream: int) -> float:
        """Less the second in which a recording ends, which is only partly heard."""
        sql = "SELECT end_time FROM sounds WHERE stream = ? ORDER BY start_time DESC LIMIT 1"
        return float(self._database.value(sql, stream) or 1) - 1

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, length(key) FROM {_EVICTABLE}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        sql = f"SELECT id, length(key) FROM {_EVICTABLE} ORDER BY id"
        yield Loss.CONTENT, self._evict_rows(streams, sql, "DELETE FROM sounds")

    def forget(self, span: Stretch) -> None:
        sql = "DELETE FROM sounds WHERE stream = ? AND end_time > ? AND start_time <= ?"
        heard = span.start - CONTEXT_SECONDS, span.last_instant() + CONTEXT_SECONDS
        self._database.run(sql, span.stream.id, *heard)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        for sound in other.sounds.between(theirs.id):
            self.add(ours.id, sound)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = """SELECT count(DISTINCT length(key)) > 1 OR max(length(key) % 2)
                 FROM sounds WHERE stream = ?"""
        if self._database.value(sql, stream.id):
            repair = partial(self._store.repair, self.clear, stream)
            yield (
                f"the sounds of {stream.name} are damaged; the next ingest hears them anew",
                repair,
            )

    def clear(self, stream: Stream) -> None:
        super().clear(stream)
        self._store.passes.reset(stream.id, SOUNDS_PASS)


def _continues(last: Sound, sound: Sound) -> bool:
    is_as_loud = 1 / _STEADY_RATIO < sound.loudness / last.loudness < _STEADY_RATIO
    is_alike = last.embedding @ sound.embedding >= _STEADY_COSINE
    return bool(is_as_loud and is_alike and sound.end - last.start <= _LONGEST_SECONDS)


TIER = Sounds
