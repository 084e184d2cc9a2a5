"""Some time ranges of a large memory, loaded so that retrieval can score them exactly."""

import json
from collections.abc import Collection, Iterable
from functools import cached_property

import apsw

from mmmem.errors import InputError
from mmmem.store.database import Database
from mmmem.store.embeddings import EmbeddingTable, load_table
from mmmem.store.tiers.texts import (
    STANDS,
    EventId,
    PassageTable,
    as_phrase,
    is_unspaced,
    load_passages,
)

MOST_KEYFRAMES = 300_000
_TOKENIZER = "porter unicode61 remove_diacritics 2"  # as in schema.sql
_STRETCHES = """SELECT json_extract(value, '$[0]') AS its, json_extract(value, '$[1]') AS since,
                json_extract(value, '$[2]') AS until FROM json_each(?1)"""
# A keyframe or a passage that began earlier may last into a range.
_KEYFRAMES = f"""SELECT DISTINCT keyframes.id FROM ({_STRETCHES}) CROSS JOIN keyframes
    WHERE stream = its AND time <= until AND time >= coalesce(
        (SELECT max(time) FROM keyframes WHERE stream = its AND time <= since), since)"""
_PASSAGES = f"""SELECT texts.id FROM ({_STRETCHES}) CROSS JOIN texts
    WHERE stream = its AND origin IN ('speech', 'subtitle', 'screen', 'note', 'correction')
    AND time <= until AND end_time >= since"""


class Excerpt:
    """Has the methods of `Texts` that scoring uses."""

    def __init__(self, database: Database, stretches: Iterable[tuple[int, float, float]]) -> None:
        """Each of the `stretches` is a stream's id, a start and an end."""
        self._database = database
        finite = [(stream, max(a, 0), min(b, 1e15)) for stream, a, b in stretches if a <= b]
        self._stretches = json.dumps(finite)

    @cached_property
    def keyframes(self) -> EmbeddingTable:
        sql = f"SELECT count(*) FROM ({_KEYFRAMES} LIMIT {MOST_KEYFRAMES + 1})"
        if self._database.value(sql, self._stretches) > MOST_KEYFRAMES:
            raise InputError(
                f"this reads every keyframe, and there are over {MOST_KEYFRAMES:,}; "
                "choose a part with --source, --after or --before"
            )
        return load_table(self._database, f"id IN ({_KEYFRAMES})", self._stretches)

    def passages(self) -> PassageTable:
        return self._passages

    def captioned_events(self) -> set[EventId]:
        return {event for event, _ in self._captions.values()}

    def events_with_word(self, word: str) -> list[EventId]:
        captions = (self._captions[each] for each in self._matching(word) if each in self._captions)
        return [event for event, text in captions if text]

    def with_words(self, words: str) -> Collection[int]:
        if is_unspaced(words):
            return {each.id or 0 for each in self._passages.passages if words in each.text}
        return self._matching(words) - self._captions.keys()

    @cached_property
    def _passages(self) -> PassageTable:
        return load_passages(self._database, f"texts.id IN ({_PASSAGES})", self._stretches)

    @cached_property
    def _captions(self) -> dict[int, tuple[EventId, str]]:
        """Maps each caption's id to its event and text, which is empty if it was corrected."""
        table = self.keyframes
        events = set(zip(table.stream.tolist(), table.event.tolist(), strict=True))
        rows = self._database.run(
            f"""SELECT texts.id, stream, event, iif({STANDS}, text, '')
                FROM json_each(?) CROSS JOIN texts WHERE origin = 'caption'
                AND stream = json_extract(value, '$[0]') AND event = json_extract(value, '$[1]')""",
            json.dumps(list(events)),
        )
        return {text_id: ((stream, event), text) for text_id, stream, event, text in rows}

    @cached_property
    def _words(self) -> apsw.Connection:
        """A full-text index of the excerpt alone, since common words are slow in the memory's."""
        texts = [(each.id, each.text) for each in self._passages.passages]
        texts += [(text_id, text) for text_id, (_, text) in self._captions.items()]
        words = apsw.Connection(":memory:")
        words.execute(f"CREATE VIRTUAL TABLE words USING fts5 (text, tokenize = '{_TOKENIZER}')")
        with words:
            words.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
        return words

    def _matching(self, words: str) -> set[int]:
        rows = self._words.execute("SELECT rowid FROM words(?)", [as_phrase(words)])
        return {text_id for (text_id,) in rows}
