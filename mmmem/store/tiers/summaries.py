"""The summary of each stream on disk: one line, and the titles of its chapters."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mmmem.backends.models import Models
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier

if TYPE_CHECKING:
    from mmmem.store.store import Store

_SIZES = f"SELECT stream, length(line) + length(headings) FROM summaries WHERE {OF_STREAMS}"


class Heading(NamedTuple):
    start: float
    end: float
    title: str


class Outline(NamedTuple):
    line: str
    headings: list[Heading]
    author: str | None = None
    """The video-LLM that wrote it, or None if every sentence is from the memory."""


class Summaries(Tier):
    """A summary quotes its stream's texts, so a trigger deletes it together with any of them."""

    tables, order = ("summaries",), 5

    def basis(self, stream: Stream) -> str:
        """Changes when the stream grows or gains a text."""
        sql = "SELECT count(*), max(id) FROM texts WHERE stream = ?"
        return json.dumps([stream.end_time, *self._database.run(sql, stream.id)[0]])

    def of(self, stream: Stream, may_be_outdated: bool = False) -> Outline | None:
        """An outdated one lacks what the stream has gained since it was made."""
        sql = """SELECT line, headings, author FROM summaries
                 WHERE stream = ? AND basis = coalesce(?, basis) AND json_valid(headings)"""
        basis = None if may_be_outdated else self.basis(stream)
        for line, headings, author in self._database.run(sql, stream.id, basis):
            return Outline(line, [Heading(*each) for each in json.loads(headings)], author)
        return None

    def due(self) -> list[tuple[int, bool]]:
        """The ended streams without a current one, newest first, and whether each has any."""
        sql = """SELECT id, stream IS NOT NULL FROM streams LEFT JOIN summaries ON stream = id
                 WHERE complete AND coalesce(basis, '') = '' ORDER BY id DESC"""
        return self._database.run(sql)

    def save(self, stream: Stream, basis: str, outline: Outline) -> None:
        """Saves nothing if the stream has changed since its `basis` was read."""
        if (now := self._store.streams.with_id(stream.id)) and self.basis(now) == basis:
            headings = json.dumps(outline.headings, ensure_ascii=False)
            sql = "INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)"
            self._database.run(sql, stream.id, basis, outline.author, outline.line, headings)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, _SIZES)

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        yield Loss.CONTENT, self._dropped(streams)

    def _dropped(self, streams: Sequence[Stream]) -> Iterator[int]:
        for stream, size in self.size(streams).items():
            self._database.run("DELETE FROM summaries WHERE stream = ?", stream)
            yield size

    def forget(self, span: Stretch) -> None:
        self.clear(span.stream)

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Copies nothing. A summary is made again when it is next asked for."""

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = "SELECT 1 FROM summaries WHERE stream = ? AND NOT json_valid(headings)"
        if self._database.run(sql, stream.id):
            yield f"the summary of {stream.name} is damaged", partial(self.clear, stream)


TIER = Summaries
