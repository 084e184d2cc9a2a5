"""The captions of the text tier, one for each event, and the corrections that outrank them."""

import json
from collections.abc import Sequence
from functools import partial

from mmmem.store.database import Database
from mmmem.values import Origin, Passage

EventId = tuple[int, int]
"""A stream's id, and an event's number in it."""
_CORRECTS = """c.stream = texts.stream AND c.origin = 'correction'
    AND (c.time < texts.end_time OR c.time = texts.time)
    AND (c.end_time > texts.time OR c.time >= texts.time)"""
STANDS = f"NOT EXISTS (SELECT 1 FROM texts AS c WHERE {_CORRECTS})"


class Texts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_caption(self, event: EventId, text: str, author: str) -> None:
        """The first caption stands, should two processes write one."""
        self._database.run(
            """INSERT OR IGNORE INTO texts (stream, event, time, end_time, origin, author, text)
               SELECT stream, event, time, end_time, 'caption', ?, ? FROM events
               WHERE stream = ? AND event = ?""",
            author,
            text,
            *event,
        )

    def follow_event(self, event: EventId) -> None:
        """An open event may grow after it was captioned."""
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
        """Its newest correction, or else its caption, or else nothing."""
        correction = self._database.value(
            f"""SELECT text FROM texts AS c, (SELECT stream, min(start_time) AS time,
                    max(end_time) AS end_time FROM keyframes INDEXED BY keyframes_by_event
                    WHERE stream = ? AND event = ?) AS texts
                WHERE {_CORRECTS} ORDER BY c.id DESC""",
            *event,
        )
        return (correction, "correction") if correction else (self.caption(event) or "", "caption")

    def captions(self, stream: int) -> list[tuple[int, Passage]]:
        """With their events, in order. Those that have been corrected are left out."""
        rows = self._database.run(
            f"""SELECT event, time, texts.end_time, text, origin, NULL, name, texts.id
                FROM texts JOIN streams ON streams.id = stream
                WHERE stream = ? AND origin = 'caption' AND {STANDS} ORDER BY time""",
            stream,
        )
        return [(event, Passage(*rest)) for event, *rest in rows]

    def captioned_events(self) -> set[EventId]:
        return set(self._database.run("SELECT stream, event FROM texts WHERE origin = 'caption'"))

    def newest_without_caption(self, lasting: float) -> EventId | None:
        """Of the events that are over, or have gone on for `lasting` seconds."""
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
        return bool(
            self._database.run("SELECT 1 FROM texts WHERE stream = ? AND text = ?", stream, text)
        )

    def rebuild_index(self) -> None:
        self._database.run("INSERT INTO words (words) VALUES ('rebuild')")

    def count_with(self, word: str | None = None) -> int:
        """Of captions and passages together. Without a word, about how many there are."""
        if word is None:
            return int(self._database.value("SELECT max(id) FROM texts") or 0)
        count = partial(self._database.value, "SELECT count(*) FROM words(?)", as_phrase(word))
        return int(self._database.until_changed(("texts with", word), count))

    def spans_with(
        self, words: Sequence[str], joint: str, streams: Sequence[int], most: int
    ) -> list[tuple[int, float, float]]:
        """Of texts with all or any of the words. If there are few enough, the best come first."""
        sought = f" {joint} ".join(map(as_phrase, words))
        count = self._database.value(
            "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)", sought, most
        )
        return self._database.run(
            f"""SELECT stream, time, end_time FROM words(?)
                CROSS JOIN texts ON texts.id = words.rowid
                WHERE +stream IN (SELECT value FROM json_each(?))
                ORDER BY {"rank" if count < most else "words.rowid DESC"} LIMIT ?""",
            *(sought, json.dumps(streams), most),
        )


def as_phrase(words: str) -> str:
    """For FTS5, to which a user's words must not be operators."""
    return '"' + words.replace('"', '""') + '"'
