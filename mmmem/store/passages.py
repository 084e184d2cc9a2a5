"""The text tier but its captions: speech, subtitles, on-screen text and notes, each with a key."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.protocols import Floats
from mmmem.store.database import Database
from mmmem.store.marks import touches
from mmmem.store.texts import as_phrase
from mmmem.values import Origin, Passage

BY_HAND: tuple[Origin, ...] = "note", "correction"
# Scripts that leave no spaces between words, where the index takes a whole run for one word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")


@dataclass(frozen=True, eq=False)
class PassageTable:
    """By stream and then by time."""

    passages: list[Passage]
    stream: NDArray[np.int64]
    keys: Floats
    """Zeros where a budget has taken one."""


class Passages:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, stream: int, passage: Passage, key: Floats, author: str, jpeg: bytes | None = None
    ) -> int | None:
        """Returns its id. Words from a span that has been forgotten are not let back in."""
        row_id: int | None = self._database.value(
            f"""INSERT INTO texts (stream, time, end_time, origin, author, text, language, jpeg)
                SELECT * FROM (SELECT ? AS stream, ? AS time, ? AS end_time, ?, ?, ?, ?, ?) AS new
                WHERE ? OR NOT {touches("forgotten", "new", "time")} RETURNING id""",
            *(stream, round(float(passage.start), 3), round(float(passage.end), 3), passage.origin),
            *(author, passage.text, passage.language, jpeg, passage.origin in BY_HAND),
        )
        if row_id is not None:
            packed = np.round(key * (127 / np.abs(key).max())).astype(np.int8).tobytes()
            self._database.run("INSERT INTO text_keys VALUES (?, ?)", row_id, packed)
        return row_id

    def remove(
        self, stream: int, origin: Origin, since: float = 0, author: str | None = None
    ) -> None:
        sql = """DELETE FROM texts WHERE stream = ? AND origin = ? AND time >= ?
                 AND author = coalesce(?, author)"""
        self._database.run(sql, stream, origin, round(since, 3), author)

    def spoken(self, stream: int, but_by: str) -> list[Passage]:
        """Without those whose author matches this pattern."""
        sql = """SELECT time, end_time, text, origin, language FROM texts
                 WHERE stream = ? AND origin = 'speech' AND author NOT GLOB ?"""
        return [Passage(*row) for row in self._database.run(sql, stream, but_by)]

    def is_note(self, note: int) -> bool:
        sql = "SELECT 1 FROM texts WHERE id = ? AND origin IN (?, ?)"
        return abs(note) < 2**63 and bool(self._database.run(sql, note, *BY_HAND))

    def remove_note(self, note: int) -> None:
        self._database.run("DELETE FROM texts WHERE id = ?", note)

    def jpeg(self, passage: Passage) -> bytes | None:
        """Only on-screen text that no keyframe shows has a picture of its own."""
        jpeg: bytes | None = self._database.value("SELECT jpeg FROM texts WHERE id = ?", passage.id)
        return jpeg

    def counts(self) -> dict[str, int]:
        sql = "SELECT origin, count(*) FROM texts WHERE origin != 'caption' GROUP BY 1"
        return dict(self._database.run(sql))

    def languages(self, stream: int) -> Counter[str]:
        """The characters that were spoken in each."""
        sql = """SELECT language, sum(length(text)) FROM texts
                 WHERE stream = ? AND origin = 'speech' GROUP BY 1"""
        return Counter(dict(self._database.run(sql, stream)))

    def with_words(self, words: str) -> Collection[int]:
        """The ids of those that have this word, or these in a row."""
        if is_unspaced(words):
            sql, sought = "SELECT id FROM texts WHERE instr(text, ?) AND origin != 'caption'", words
        else:
            sql = """SELECT id FROM words JOIN texts ON texts.id = words.rowid
                     WHERE words MATCH ? AND origin != 'caption'"""
            sought = as_phrase(words)
        return {row_id for (row_id,) in self._database.run(sql, sought)}

    def table(self) -> PassageTable:
        return self._database.until_changed("passages", lambda: load_passages(self._database))


def is_unspaced(words: str) -> bool:
    return bool(_UNSPACED.search(words))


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
    keys = np.frombuffer(packed, np.int8).reshape(len(rows), width).astype(np.float32)
    keys /= np.linalg.norm(keys, axis=1, keepdims=True).clip(min=1)
    streams = np.array([row[0] for row in rows], np.int64)
    return PassageTable([Passage(*row[2:]) for row in rows], streams, keys)
