"""The tasks that agents have tried, each with its plan, its outcome and perhaps its route."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mmmem.backends.models import Models
from mmmem.errors import InputError, stored_content
from mmmem.memory.spatial.demonstration import Demonstration
from mmmem.store.compression import pack, unpack
from mmmem.store.embeddings import packed_embedding, unpacked_embedding
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, is_readable
from mmmem.types import Floats

if TYPE_CHECKING:
    from mmmem.store.store import Store

_EVICTABLE = f"experiences WHERE {OF_STREAMS} AND NOT {touches('pinned', 'experiences')}"
_BYTES = "length(task) + length(plan) + length(outcome) + length(key) + length(demonstration)"


class Attempt(NamedTuple):
    task: str
    plan: list[str]
    succeeded: bool
    outcome: str


class StoredAttempt(NamedTuple):
    id: int
    stream: int
    start: float
    end: float
    attempt: Attempt
    embedding: Floats
    has_demonstration: bool


class Experiences(Tier):
    tables, order, follows_frames = ("experiences",), 6, False

    def add(
        self, span: Stretch, attempt: Attempt, embedding: Floats, shown: Demonstration | None
    ) -> int:
        row = attempt._asdict() | {"plan": json.dumps(attempt.plan)}
        row |= {"stream": span.stream.id, "start_time": span.start, "end_time": span.end}
        row["key"] = packed_embedding(embedding)
        row["demonstration"] = zlib.compress(pack(shown.state_dict(), True)) if shown else b""
        return self._database.insert("experiences", row)

    def all(self) -> list[StoredAttempt]:
        """Newest first."""
        rows = self._database.run(
            """SELECT id, stream, start_time, end_time, task, plan, succeeded, outcome, key,
               length(demonstration) FROM experiences ORDER BY id DESC"""
        )
        return [
            StoredAttempt(
                *(number, stream, start, end),
                Attempt(task, json.loads(plan), bool(succeeded), outcome),
                unpacked_embedding(key),
                bool(size),
            )
            for number, stream, start, end, task, plan, succeeded, outcome, key, size in rows
        ]

    def demonstration(self, number: int) -> Demonstration:
        sql = "SELECT demonstration FROM experiences WHERE id = ?"
        if not (content := self._database.value(sql, number)):
            raise InputError(f"experience {number} has no demonstration, or has been removed")
        with stored_content("a demonstration"):
            return Demonstration.of(unpack(zlib.decompress(content)))

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return self._sizes(streams, f"SELECT stream, {_BYTES} FROM {_EVICTABLE}")

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        sql = f"SELECT id, {_BYTES} FROM {_EVICTABLE} ORDER BY succeeded, id"
        yield Loss.CONTENT, self._evict_rows(streams, sql, "DELETE FROM experiences")

    def forget(self, span: Stretch) -> None:
        sql = """DELETE FROM experiences WHERE stream = ?1 AND start_time <= ?3
                 AND (end_time > ?2 OR start_time >= ?2)"""
        self._database.run(sql, span.stream.id, span.start, span.last_instant())

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        known = {(e.start, e.end, e.attempt.task) for e in self.all() if e.stream == ours.id}
        for each in reversed(other.experiences.all()):
            is_new = (each.start, each.end, each.attempt.task) not in known
            is_forgotten = self._store.marks.touches(ours.id, "forgotten", each.start, each.end)
            if each.stream == theirs.id and is_new and not is_forgotten:
                where = "experiences", "id = ?", each.id
                self._database.copy_rows(other.database, *where, stream=ours.id)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        run = self._database.run
        sql = "SELECT id FROM experiences WHERE stream = ? AND length(demonstration)"
        for (number,) in run(sql, stream.id):
            if not is_readable(self.demonstration, number):
                sql = "UPDATE experiences SET demonstration = x'' WHERE id = ?"
                problem = f"the route of experience {number} is damaged, and can only be removed"
                yield problem, partial(run, sql, number)


TIER = Experiences
