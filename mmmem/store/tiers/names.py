"""The names that the user has taught, each as its examples. A budget never evicts them."""

import json
import logging
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.errors import stored_content
from mmmem.io.images import from_jpeg
from mmmem.store.embeddings import packed_embedding, unpacked_embedding
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import Eviction, Finding, Tier, is_readable
from mmmem.types import Floats, NameKind, TimeRange

if TYPE_CHECKING:
    from mmmem.store.store import Store

log = logging.getLogger(__name__)

_DURING = "stream = ?1 AND taken_from <= ?3 AND (taken_until > ?2 OR taken_from >= ?2)"


class StoredExample(NamedTuple):
    id: int
    stream: int | None
    """None for a picture or a sound file."""
    start: float | None
    end: float | None
    taken: TimeRange
    """All the time that it shows. A still view's keyframe may be from long before its start."""
    is_wrong: bool
    embeddings: Floats
    """Of its frames in order of time, or one of its sound."""


class StoredName(NamedTuple):
    name: str
    kind: NameKind
    examples: tuple[StoredExample, ...]


class Names(Tier):
    tables, order, follows_frames = ("examples",), 8, False

    def add(
        self, name: str, kind: NameKind, example: StoredExample, jpegs: Sequence[bytes]
    ) -> None:
        """The images are kept for a new encoder. An example replaces one that is the same."""
        row: dict[str, object] = {"name": name, "kind": kind, "stream": example.stream}
        row |= {"is_wrong": example.is_wrong, "start_time": example.start, "end_time": example.end}
        row |= {"count": len(example.embeddings), "keys": packed_embedding(example.embeddings)}
        row["taken_from"], row["taken_until"] = example.taken
        row["jpegs"] = json.dumps([b64encode(each).decode() for each in jpegs])
        sql = "DELETE FROM examples WHERE name = ? AND keys = ? AND start_time IS ? AND stream IS ?"
        self._database.run(sql, name, row["keys"], example.start, example.stream)
        self._database.insert("examples", row)

    def kinds(self) -> dict[str, NameKind]:
        return dict(
            self._database.run("SELECT DISTINCT name, kind FROM examples WHERE NOT is_wrong")
        )

    def total_bytes(self) -> int:
        sql = "SELECT total(length(keys) + length(jpegs)) FROM examples"
        return int(self._database.value(sql))

    def version(self) -> tuple[int, ...]:
        """Changes whenever an example does."""
        (counts,) = self._database.run("SELECT count(*), coalesce(max(id), 0) FROM examples")
        return *counts, self._store.meta.erasures()

    def all(self) -> list[StoredName]:
        return self._where("name IN (SELECT name FROM examples WHERE NOT is_wrong)")

    def named(self, name: str) -> StoredName | None:
        """Case does not count."""
        spelt = (each for each in self.kinds() if each.casefold() == name.casefold())
        return next((self._where("name = ?", each)[0] for each in spelt), None)

    def remove(self, examples: Sequence[int]) -> None:
        sql = "DELETE FROM examples WHERE id IN (SELECT value FROM json_each(?))"
        self._database.run(sql, json.dumps(list(examples)))
        self.drop_names_without_examples()

    def count_during(self, span: Stretch) -> int:
        sql = f"SELECT count(*) FROM examples WHERE {_DURING}"
        return int(self._database.value(sql, span.stream.id, span.start, span.last_instant()))

    def reencode(self, encoder: Encoder) -> None:
        for (number,) in self._database.run("SELECT id FROM examples WHERE kind != 'sound'"):
            embeddings = encoder.encode_pictures(list(map(from_jpeg, self._jpegs(number))))[0]
            sql = "UPDATE examples SET keys = ? WHERE id = ?"
            self._database.run(sql, packed_embedding(embeddings), number)

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        return Counter()

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        return iter(())

    def forget(self, span: Stretch) -> None:
        sql = f"DELETE FROM examples WHERE {_DURING}"
        self._database.run(sql, span.stream.id, span.start, span.last_instant())
        self.drop_names_without_examples()

    def clear(self, stream: Stream) -> None:
        super().clear(stream)
        self.drop_names_without_examples()

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        self.copy_of(other, theirs.id, ours.id)

    def copy_of(self, other: "Store", theirs: int | None, ours: int | None) -> None:
        """Copies the examples of one stream, or of none."""
        for name, kind, examples in other.names._where("stream IS ?", theirs):
            known = self.named(name) or StoredName(name, kind, ())
            if (known.kind == "sound") != (kind == "sound"):
                log.warning("%r is a sound in only one memory, so it is not copied", name)
                continue
            for each in examples:
                if not (ours and self._store.marks.touches(ours, "forgotten", *each.taken)):
                    jpegs = other.names._jpegs(each.id)
                    self.add(known.name, known.kind, each._replace(stream=ours), jpegs)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = "SELECT id, name FROM examples WHERE stream = ? OR stream IS NULL"
        for number, name in self._database.run(sql, stream.id):
            if not (
                is_readable(self._where, "id = ?", number) and is_readable(self._jpegs, number)
            ):
                problem = f"example {number} of {name!r} is damaged, and can only be removed"
                yield problem, partial(self._store.repair, self.remove, [number])

    def drop_names_without_examples(self) -> None:
        sql = """DELETE FROM examples WHERE name NOT IN
                 (SELECT name FROM examples WHERE NOT is_wrong)"""
        self._database.run(sql)

    @stored_content("a taught example")
    def _jpegs(self, number: int) -> list[bytes]:
        listed = self._database.value("SELECT jpegs FROM examples WHERE id = ?", number)
        return list(map(b64decode, json.loads(listed)))

    def _where(self, condition: str, *values: object) -> list[StoredName]:
        sql = f"""SELECT name, kind, id, stream, start_time, end_time, taken_from, taken_until,
                  is_wrong, count, keys FROM examples WHERE {condition} ORDER BY name, id"""
        rows, names = self._database.run(sql, *values), []
        with stored_content("a taught example"):
            for (name, kind), own in groupby(rows, lambda row: row[:2]):
                examples = (_example(*row[2:]) for row in own)
                names.append(StoredName(name, kind, tuple(examples)))
        return names


def _example(*row: Any) -> StoredExample:
    number, stream, start, end, first, last, is_wrong, count, keys = row
    embeddings = unpacked_embedding(keys).reshape(count, -1)
    return StoredExample(number, stream, start, end, (first, last), bool(is_wrong), embeddings)


TIER = Names
