"""The text tier: a caption for each event, and passages of speech, screen text and notes."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.models import Models
from mmmem.io.images import from_jpeg
from mmmem.io.times import format_seconds
from mmmem.store.compression import SMALLEST, no_larger_than
from mmmem.store.database import Database
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, as_ids, is_readable
from mmmem.types import Floats, Origin, Passage

if TYPE_CHECKING:
    from mmmem.store.store import Store

EventId = tuple[int, int]
"""A stream's id, and an event's number in it."""
_CORRECTS = """c.stream = texts.stream AND c.origin = 'correction'
    AND (c.time < texts.end_time OR c.time = texts.time)
    AND (c.end_time > texts.time OR c.time >= texts.time)"""
STANDS = f"NOT EXISTS (SELECT 1 FROM texts AS c WHERE {_CORRECTS})"
BY_HAND: tuple[Origin, ...] = "note", "correction"
# Scripts without spaces between words, in which the index takes a whole run for one word.
UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")

# These are English, like the stemmer of the full-text index.
_FUNCTION_WORDS = frozenset(
    "a about an and any are as at be been being by did do does for from had has have he her him "  # noqa: SIM905
    "his how i in into is it its me my of on onto or s she that the their them there they this to "
    "was were what when where which while who whom whose why with".split()
)
Found = tuple[Passage, bytes | None]
"""A passage, with the image that shows it if it was read from one."""
DURING = "stream = ?1 AND time <= ?3 AND (end_time > ?2 OR time >= ?2)"
_EVICTABLE = f"""texts WHERE {OF_STREAMS} AND origin IN ('speech', 'subtitle', 'screen')
                 AND NOT {touches("pinned", "texts", "time")}"""
_DROP_IMAGE = "UPDATE texts SET jpeg = NULL"
_IMAGES = f"length(jpeg) FROM {_EVICTABLE} AND jpeg IS NOT NULL"
_EMBEDDINGS = f"length(key) FROM text_keys NATURAL JOIN {_EVICTABLE}"
# The size of a text includes its share of the full-text index.
_TEXTS = f"2 * length(CAST(text AS BLOB)) + 100 FROM {_EVICTABLE}"
# What is evicted, in which order, and how. The shortest texts go first, since they say least.
_EVICTIONS = [
    (_IMAGES, "stream, time", _DROP_IMAGE),
    (_EMBEDDINGS, "stream, time", "DELETE FROM text_keys"),
    (_TEXTS, "length(text), stream, time", "DELETE FROM texts"),
]


@dataclass(frozen=True, eq=False)
class PassageTable:
    """Passages and their embeddings, sorted by stream and then by time."""

    passages: list[Passage]
    stream: NDArray[np.int64]
    embeddings: Floats
    """A row is zero if the budget has evicted that embedding."""


class Texts(Tier):
    """A caption belongs to its event, so `Keyframes` evicts and copies those."""

    tables, order, follows_frames = ("texts", "text_keys"), 3, False

    def add_caption(self, event: EventId, text: str, author: str) -> None:
        """If two processes caption one event, the first caption is kept."""
        sql = """INSERT OR IGNORE INTO texts (stream, event, time, end_time, origin, author, text)
                 SELECT stream, event, time, end_time, 'caption', ?, ? FROM events
                 WHERE stream = ? AND event = ?"""
        self._database.run(sql, author, text, *event)

    def follow_event(self, event: EventId) -> None:
        """Extends a caption to the end of its event, which may have grown since."""
        self._database.run(
            """UPDATE texts SET end_time =
                   (SELECT max(end_time) FROM keyframes
                    WHERE stream = texts.stream AND time >= texts.time AND event = texts.event)
               WHERE stream = ? AND event = ? AND origin = 'caption'""",
            *event,
        )

    def caption(self, event: EventId) -> str | None:
        sql = "SELECT text FROM texts WHERE stream = ? AND event = ? AND origin = 'caption'"
        text = self._database.value(sql, *event)
        return None if text is None else str(text)

    def description(self, event: EventId) -> tuple[str, Origin]:
        """Returns an event's newest correction, or else its caption, or else an empty text."""
        correction = self._database.value(
            f"""SELECT text FROM texts AS c, (SELECT stream, min(start_time) AS time,
                    max(end_time) AS end_time FROM keyframes INDEXED BY keyframes_by_event
                    WHERE stream = ? AND event = ?) AS texts
                WHERE {_CORRECTS} ORDER BY c.id DESC""",
            *event,
        )
        return (correction, "correction") if correction else (self.caption(event) or "", "caption")

    def captions(self, stream: int) -> list[tuple[int, Passage]]:
        """Returns the uncorrected captions of a stream with their events, in order of time."""
        rows = self._database.run(
            f"""SELECT event, time, texts.end_time, text, origin, NULL, name, texts.id
                FROM texts JOIN streams ON streams.id = stream
                WHERE stream = ? AND origin = 'caption' AND {STANDS} ORDER BY time""",
            stream,
        )
        return [(event, Passage(*rest)) for event, *rest in rows]

    def captioned_events(self) -> set[EventId]:
        return set(self._database.run("SELECT stream, event FROM texts WHERE origin = 'caption'"))

    def lacks_captions(self, stream: int) -> bool:
        sql = """SELECT (SELECT count(DISTINCT event) FROM keyframes WHERE stream = ?1)
                     > (SELECT count(*) FROM texts WHERE stream = ?1 AND origin = 'caption')"""
        return bool(self._database.value(sql, stream))

    def newest_without_caption(self, lasting: float) -> EventId | None:
        """Considers only events whose stream has ended or that began `lasting` seconds ago."""
        rows = self._database.run(
            """SELECT stream, event FROM
                   (SELECT stream, event, min(id) AS first FROM keyframes GROUP BY 1, 2) AS e
               WHERE NOT EXISTS (SELECT 1 FROM texts WHERE origin = 'caption'
                                 AND texts.stream = e.stream AND texts.event = e.event)
               AND (SELECT complete OR streams.end_time - time >= ? FROM keyframes
                    JOIN streams ON streams.id = keyframes.stream WHERE keyframes.id = first)
               ORDER BY first DESC LIMIT 1""",
            lasting,
        )
        return rows[0] if rows else None

    def events_with_word(self, word: str) -> list[EventId]:
        return self._database.run(
            f"""SELECT stream, event FROM words JOIN texts ON texts.id = words.rowid
                WHERE words MATCH ? AND origin = 'caption' AND {STANDS}""",
            as_phrase(word),
        )

    def has(self, stream: int, text: str) -> bool:
        sql = "SELECT 1 FROM texts WHERE stream = ? AND text = ?"
        return bool(self._database.run(sql, stream, text))

    def rebuild_index(self) -> None:
        self._database.run("INSERT INTO words (words) VALUES ('rebuild')")

    def count_with(self, word: str | None = None) -> int:
        """Counts the captions and passages that contain `word`, or estimates their total."""
        if word is None:
            return int(self._database.value("SELECT max(id) FROM texts") or 0)
        count = partial(self._database.value, "SELECT count(*) FROM words(?)", as_phrase(word))
        return int(self._database.until_changed(("texts with", word), count))

    def spans_with(
        self, words: Sequence[str], joint: str, streams: Sequence[int], most: int
    ) -> list[tuple[int, float, float]]:
        """Finds texts with the words, joined by AND or OR. Fewer than `most` are ranked."""
        match = f" {joint} ".join(map(as_phrase, words))
        sql = "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)"
        count = self._database.value(sql, match, most)
        return self._database.run(
            f"""SELECT stream, time, end_time FROM words(?)
                CROSS JOIN texts ON texts.id = words.rowid
                WHERE +stream IN (SELECT value FROM json_each(?))
                ORDER BY {"rank" if count < most else "words.rowid DESC"} LIMIT ?""",
            *(match, json.dumps(streams), most),
        )

    def add(
        self,
        stream: int,
        passage: Passage,
        embedding: Floats,
        author: str,
        jpeg: bytes | None = None,
    ) -> int | None:
        """Returns the new id, or None for a passage from a forgotten range, which is refused."""
        row_id: int | None = self._database.value(
            f"""INSERT INTO texts (stream, time, end_time, origin, author, text, language, jpeg)
                SELECT * FROM (SELECT ? AS stream, ? AS time, ? AS end_time, ?, ?, ?, ?, ?) AS new
                WHERE ? OR NOT {touches("forgotten", "new", "time")} RETURNING id""",
            *(stream, round(float(passage.start), 3), round(float(passage.end), 3), passage.origin),
            *(author, passage.text, passage.language, jpeg, passage.origin in BY_HAND),
        )
        if row_id is not None:
            packed = np.round(embedding * (127 / np.abs(embedding).max())).astype(np.int8).tobytes()
            self._database.run("INSERT INTO text_keys VALUES (?, ?)", row_id, packed)
        return row_id

    def remove(
        self, stream: int, origin: Origin, since: float = 0, author: str | None = None
    ) -> None:
        sql = """DELETE FROM texts WHERE stream = ? AND origin = ? AND time >= ?
                 AND author = coalesce(?, author)"""
        self._database.run(sql, stream, origin, round(since, 3), author)

    def spoken(self, stream: int, but_by: str) -> list[Passage]:
        """Returns a stream's speech, except where the author matches the pattern `but_by`."""
        sql = """SELECT time, end_time, text, origin, language FROM texts
                 WHERE stream = ? AND origin = 'speech' AND author NOT GLOB ?"""
        return [Passage(*row) for row in self._database.run(sql, stream, but_by)]

    def is_note(self, note: int) -> bool:
        sql = "SELECT 1 FROM texts WHERE id = ? AND origin IN (?, ?)"
        return abs(note) < 2**63 and bool(self._database.run(sql, note, *BY_HAND))

    def remove_note(self, note: int) -> None:
        self._database.run("DELETE FROM texts WHERE id = ?", note)

    def jpeg(self, passage: Passage) -> bytes | None:
        """Only on-screen text that no keyframe shows has an image of its own."""
        jpeg: bytes | None = self._database.value("SELECT jpeg FROM texts WHERE id = ?", passage.id)
        return jpeg

    def counts(self) -> dict[str, int]:
        sql = "SELECT origin, count(*) FROM texts WHERE origin != 'caption' GROUP BY 1"
        return dict(self._database.run(sql))

    def languages(self, stream: int) -> Counter[str]:
        """Counts the transcribed characters in each language."""
        sql = """SELECT language, sum(length(text)) FROM texts
                 WHERE stream = ? AND origin = 'speech' GROUP BY 1"""
        return Counter(dict(self._database.run(sql, stream)))

    def with_words(self, words: str) -> Collection[int]:
        """Returns the ids of the passages that contain this word or phrase."""
        if is_unspaced(words):
            rows, match = "texts WHERE instr(text, ?)", words
        else:
            rows = "words JOIN texts ON texts.id = words.rowid WHERE words MATCH ?"
            match = as_phrase(words)
        sql = f"SELECT id FROM {rows} AND origin != 'caption'"
        return {row_id for (row_id,) in self._database.run(sql, match)}

    def of_stream(self, stream: int) -> list[Passage]:
        return load_passages(self._database, "stream = ?", stream).passages

    def passages(self) -> PassageTable:
        return self._database.until_changed("passages", lambda: load_passages(self._database))

    def embedded(
        self, stream: Stream, found: Sequence[Found], author: str, models: Models
    ) -> Callable[[], list[int | None]]:
        """Embeds passages now, and returns a function that saves them and gives their ids."""
        if not found:
            return list
        store = self._store
        encoder = models.sentences(store.meta.sentence_model())
        embeddings = encoder.encode_texts([passage.text for passage, _ in found])

        def save() -> list[int | None]:
            store.meta.set_sentence_model(encoder.name)
            ids = []
            for (passage, jpeg), embedding in zip(found, embeddings, strict=True):
                is_shown = jpeg and store.keyframes.is_taken_at(stream.id, passage.start)
                image = None if is_shown else jpeg
                ids.append(self.add(stream.id, passage, embedding, author, image))
            return ids

        return save

    def last_end(self, stream: int) -> float:
        sql = "SELECT max(end_time) FROM texts WHERE stream = ?"
        return float(self._database.value(sql, stream) or 0)

    def version(self) -> list[Any]:
        """Changes whenever a passage is added or removed."""
        return self._database.run("SELECT count(*), max(id) FROM texts WHERE origin != 'caption'")

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, *(f"SELECT stream, {rows}" for rows, _, _ in _EVICTIONS))

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        yield Loss.LARGE_IMAGES, self._lower_images(streams, 1)
        yield Loss.MEDIUM_IMAGES, self._lower_images(streams, SMALLEST)
        yield Loss.CONTENT, self._drop(streams)

    def forget(self, span: Stretch) -> None:
        during = span.stream.id, span.start, span.last_instant()
        self._database.run(f"DELETE FROM texts WHERE {DURING}", *during)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        self.copy_of(other, theirs, ours, set(get_args(Origin)) - {"caption"})

    def copy_of(
        self,
        other: "Store",
        theirs: Stream,
        ours: Stream,
        origins: Iterable[str],
        first_event: int = 0,
    ) -> None:
        sql = """SELECT id, event FROM texts WHERE stream = ?
                 AND origin IN (SELECT value FROM json_each(?)) ORDER BY id"""
        for old, event in other.database.run(sql, theirs.id, json.dumps(list(origins))):
            self._copy_one(other, old, ours, None if event is None else event + first_event)

    def copy_notes(self, other: "Store", theirs: Stream, ours: Stream) -> None:
        """Skips the notes that this memory already has, and those in forgotten ranges."""
        sql = """SELECT id, time, end_time, origin, text FROM texts
                 WHERE stream = ? AND origin IN ('note', 'correction') ORDER BY id"""
        known, marks = {row[1:] for row in self._database.run(sql, ours.id)}, self._store.marks
        for old, *note in other.database.run(sql, theirs.id):
            if not (tuple(note) in known or marks.touches(ours.id, "forgotten", *note[:2])):
                self._copy_one(other, old, ours, None)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = "SELECT id, time FROM texts WHERE stream = ? AND jpeg IS NOT NULL"
        for text, time in self._database.run(sql, stream.id):
            jpeg = self._database.value("SELECT jpeg FROM texts WHERE id = ?", text)
            if jpeg and not is_readable(from_jpeg, jpeg):
                place = f"{format_seconds(time)} of {stream.name}"
                drop = partial(self._database.run, f"{_DROP_IMAGE} WHERE id = ?", text)
                yield f"the image of the text at {place} is damaged", drop

    def contents(self) -> Counter[str]:
        rows = {
            "captions": "texts WHERE origin = 'caption'",
            "passages": "texts WHERE origin IN ('speech', 'subtitle', 'screen')",
            "embeddings of passages": "text_keys",
        }
        return self._counts(rows) + self._image_bytes("texts")

    def _copy_one(self, other: "Store", old: int, ours: Stream, event: int | None) -> None:
        copy_rows = self._database.copy_rows
        (new,) = copy_rows(other.database, "texts", "id = ?", old, stream=ours.id, event=event)
        if embedding := other.database.value("SELECT key FROM text_keys WHERE id = ?", old):
            self._database.run("INSERT INTO text_keys VALUES (?, ?)", new, embedding)

    def _lower_images(self, streams: Sequence[Stream], level: int) -> Iterator[int]:
        sql = f"SELECT id FROM {_EVICTABLE} AND jpeg IS NOT NULL ORDER BY stream, time"
        for (row,) in self._database.run(sql, as_ids(streams)):
            jpeg = self._database.value("SELECT jpeg FROM texts WHERE id = ?", row)
            if jpeg and len(smaller := no_larger_than(jpeg, level)) < len(jpeg):
                sql = "UPDATE texts SET jpeg = ? WHERE id = ? AND jpeg = ?"
                self._database.run(sql, smaller, row, jpeg)
                yield len(jpeg) - len(smaller)

    def _drop(self, streams: Sequence[Stream]) -> Iterator[int]:
        for rows, order, change in _EVICTIONS:
            yield from self._evict_rows(streams, f"SELECT id, {rows} ORDER BY {order}", change)


def as_phrase(words: str) -> str:
    """Quotes the words, so that FTS5 does not read any of them as an operator."""
    return '"' + words.replace('"', '""') + '"'


def is_unspaced(words: str) -> bool:
    return bool(UNSPACED.search(words))


def load_passages(database: Database, condition: str = "true", *values: Any) -> PassageTable:
    rows = database.run(
        f"""SELECT stream, coalesce(key, x''), time, texts.end_time, text, origin, language,
                name, texts.id
            FROM texts LEFT JOIN text_keys USING (id) JOIN streams ON streams.id = stream
            WHERE origin != 'caption' AND {condition} ORDER BY stream, time, texts.id""",
        *values,
    )
    width = max((len(row[1]) for row in rows), default=0)
    packed = b"".join(row[1].ljust(width, b"\0") for row in rows)
    embeddings = np.frombuffer(packed, np.int8).reshape(len(rows), width).astype(np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1)
    streams = np.array([row[0] for row in rows], np.int64)
    return PassageTable([Passage(*row[2:]) for row in rows], streams, embeddings)


def content_words(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))
    return [word for word in words if word not in _FUNCTION_WORDS]


TIER = Texts
