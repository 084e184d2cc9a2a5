"""The episodic tier on disk: real frames with key, span, picture, pose and crops."""

import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.errors import SourceError
from mmmem.io.images import crop, from_jpeg, is_small, to_jpeg
from mmmem.io.times import format_seconds
from mmmem.memory.eviction import Candidate, eviction_order
from mmmem.perception.encoding import encode
from mmmem.store.embeddings import (
    EMBEDDING_TYPE,
    PREVIEW,
    EmbeddingTable,
    embedding_matrix,
    load_table,
)
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import (
    OF_STREAMS,
    SMALLEST,
    Eviction,
    Finding,
    Loss,
    Tier,
    as_ids,
    at_level,
    is_readable,
)
from mmmem.store.tiers.texts import EventId
from mmmem.types import Box, Features, Floats, Frame, Gap, RGBImage, TimeRange, unit_length

if TYPE_CHECKING:
    from mmmem.store.store import Store


log = logging.getLogger(__name__)
_PINNED = touches("pinned", "keyframes")
_NO_IMAGE = SMALLEST + 1
"""The level of a keyframe that was given as an embedding alone."""
_BYTES = "length(keyframes.key) + length(crop_keys) + length(jpeg)"
GAPS_OF_A_STREAM = 500


class Keyframe(NamedTuple):
    id: int
    event: int
    time: float
    start: float
    end: float


class Keyframes(Tier):
    tables, order = ("keyframes", "pictures", "gaps"), 2
    _table: tuple[Any, int, EmbeddingTable] | None = None

    def add(self, stream: int, event: int, features: Features, jpeg: bytes) -> None:
        frame, crops = features.frame, features.crops
        keyframe = self._database.value(
            "INSERT INTO keyframes VALUES (NULL, ?, ?, ?, ?, ?, 0, ?, ?, ?, ?) RETURNING id",
            stream,
            event,
            frame.time,
            frame.time,
            frame.time + frame.duration,
            frame.pose and json.dumps(frame.pose.numbers()),
            json.dumps([each.box for each in crops]) if crops else None,
            *packed_embeddings(features),
        )
        self._database.run(
            "INSERT INTO pictures VALUES (?, ?, ?)", keyframe, 0 if jpeg else _NO_IMAGE, jpeg
        )

    def set_embeddings(self, keyframe: int, embedding: bytes, crop_embeddings: bytes) -> None:
        sql = "UPDATE keyframes SET key = ?, crop_keys = ? WHERE id = ?"
        self._database.run(sql, embedding, crop_embeddings, keyframe)

    def hold_last_until(self, stream: int, time: float) -> None:
        self._database.run(
            """UPDATE keyframes SET end_time = coalesce(
                   (SELECT min(start_time) FROM marks WHERE marks.stream = keyframes.stream
                    AND kind = 'forgotten' AND start_time BETWEEN keyframes.time AND ?), ?)
               WHERE id = (SELECT id FROM keyframes WHERE stream = ? AND time <= ? AND +event < ?
                           ORDER BY time DESC LIMIT 1)""",
            *(time, time, stream, time, PREVIEW),
        )

    def drop_preview(self, stream: int, before: float = math.inf) -> None:
        passed, values = "stream = ? AND event >= ? AND +time < ?", (stream, PREVIEW, before)
        self._database.run(f"DELETE FROM texts WHERE {passed} AND origin = 'caption'", *values)
        self._database.run(f"DELETE FROM keyframes WHERE {passed}", *values)

    def is_taken_at(self, stream: int, time: float) -> bool:
        sql = "SELECT 1 FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?"
        return bool(self._database.value(sql, stream, time - 0.002, time + 0.002))

    def frames(
        self, stream: int, since: float = 0, until: float = math.inf
    ) -> Iterator[tuple[int, int, Frame]]:
        """The id, event and frame of each, read as it is taken."""
        sql = """SELECT id, event, time, end_time FROM keyframes
                 WHERE stream = ? AND time BETWEEN ? AND ? AND +event < ? ORDER BY time"""
        for keyframe, event, time, end in self._database.run(sql, stream, since, until, PREVIEW):
            if jpeg := self.jpeg(keyframe):
                yield keyframe, event, Frame(time, from_jpeg(jpeg), end - time)

    def jpeg(self, keyframe: int) -> bytes:
        """Empty if it has been evicted, or never had an image."""
        sql = "SELECT jpeg FROM pictures WHERE keyframe = ?"
        return bytes(self._database.value(sql, int(keyframe)) or b"")

    def boxes(self, keyframe: int) -> list[Box]:
        """Of its crops."""
        boxes = self._database.value("SELECT boxes FROM keyframes WHERE id = ?", int(keyframe))
        return [tuple(box) for box in json.loads(boxes or "[]")]

    def note_use(self, source: str, time: float) -> None:
        self._database.run(
            """UPDATE keyframes SET uses = uses + 1 WHERE id =
               (SELECT keyframes.id FROM keyframes JOIN streams ON streams.id = stream
                WHERE name = ? AND time <= ? + 0.001 ORDER BY time DESC LIMIT 1)""",
            source,
            time,
        )

    def events(self) -> list[EventId]:
        return self._database.run("SELECT DISTINCT stream, event FROM keyframes ORDER BY 1, 2")

    def typical_image(self, event: EventId) -> RGBImage | None:
        """The real frame that is nearest to the event's mean over time, or a small thing in it."""
        with self._database.snapshot():
            rows = self._database.run(
                """SELECT id, max(end_time - start_time, 0.001), key, boxes FROM keyframes
                   WHERE stream = ? AND event = ? ORDER BY time""",
                *event,
            )
            if not rows:
                return None
            ids, seconds, embeddings, boxes = zip(*rows, strict=True)
            matrix = embedding_matrix(embeddings)
            best = int(np.argmax(matrix @ (np.array(seconds) @ matrix)))
            if not (jpeg := self.jpeg(ids[best])):
                return None
        image, box = from_jpeg(jpeg), json.loads(boxes[best] or "[null]")[0]
        return crop(image, box) if is_small(box) else image

    def table(self) -> EmbeddingTable:
        database, version = self._database, self._database.version()
        if self._table is None or self._table[0] != version:
            erasures = self._store.meta.erasures()
            known = self._table[2] if self._table and self._table[1] == erasures else None
            table = known.refreshed(database) if known else load_table(database)
            self._table = version, erasures, table
        return self._table[2]

    def of_stream(self, stream: Stream) -> EmbeddingTable:
        """Without the frames of a preview pass."""
        return load_table(self._database, "stream = ? AND event < ?", stream.id, PREVIEW)

    def with_id(self, keyframe: int) -> EmbeddingTable:
        return load_table(self._database, "id = ?", keyframe)

    def added_after(self, stream: Stream, keyframe: int) -> EmbeddingTable:
        return load_table(self._database, "id > ? AND +stream = ?", keyframe, stream.id)

    def before(self, stream: int, time: float = math.inf, count: int = 1) -> list[Keyframe]:
        """The last ones that were taken up to that time, newest first."""
        return self._where(
            "stream = ? AND time <= ? ORDER BY time DESC LIMIT ?", stream, time, count
        )

    def after(self, stream: int, time: float) -> list[Keyframe]:
        """The first one that was taken later, if there is any."""
        return self._where("stream = ? AND time > ? ORDER BY time LIMIT 1", stream, time)

    def of_event(self, event: EventId) -> list[Keyframe]:
        return sorted(self._where("stream = ? AND event = ?", *event), key=lambda each: each.time)

    def events_up_to(self, event: EventId, count: int) -> list[int]:
        """The numbers of the last events of its stream, newest first."""
        sql = """SELECT DISTINCT event FROM keyframes WHERE stream = ? AND event <= ?
                 ORDER BY event DESC LIMIT ?"""
        return [number for (number,) in self._database.run(sql, *event, count)]

    def event_at(self, stream: int, time: float) -> TimeRange | None:
        sql = """SELECT time, end_time FROM events WHERE stream = ? AND ? BETWEEN time AND end_time
                 ORDER BY time DESC LIMIT 1"""
        return next(iter(self._database.run(sql, stream, time)), None)

    def counts(self, stream: int, since: float = 0) -> tuple[int, int]:
        """Of its keyframes and their events, without those of a preview pass."""
        sql = """SELECT count(*), count(DISTINCT event) FROM keyframes
                 WHERE stream = ? AND time >= ? AND event < ?"""
        ((keyframes, events),) = self._database.run(sql, stream, since, PREVIEW)
        return keyframes, events

    def path(self, stream: int, count: int) -> list[list[float]]:
        """The poses of its last keyframes, oldest first."""
        sql = """SELECT pose FROM keyframes WHERE stream = ? AND pose IS NOT NULL
                 ORDER BY time DESC LIMIT ?"""
        return [json.loads(pose) for (pose,) in self._database.run(sql, stream, count)[::-1]]

    def pinned(self) -> tuple[int, float]:
        """The number of pinned keyframes, and their bytes."""
        ((count, size),) = self._database.run(
            f"""SELECT count(*), total({_BYTES}) FROM keyframes JOIN pictures ON keyframe = id
                WHERE stream IN (SELECT stream FROM marks WHERE kind = 'pinned') AND {_PINNED}"""
        )
        return count, size

    def have_images(self) -> bool:
        return not self._database.run("SELECT 1 FROM pictures WHERE level = ? LIMIT 1", _NO_IMAGE)

    def encoded_anew(
        self, keyframes: list[int], encoder: Encoder, batch_size: int
    ) -> list[tuple[int, bytes, bytes]]:
        """The id, key and crops' keys of each that is still there, from its stored picture."""
        jpegs = ((keyframe, self.jpeg(keyframe)) for keyframe in keyframes)
        ids = {Frame(0, from_jpeg(jpeg)): keyframe for keyframe, jpeg in jpegs if jpeg}
        boxes = {frame: self.boxes(keyframe) for frame, keyframe in ids.items()}
        encoded = encode(list(ids), encoder, batch_size, boxes)
        return [(ids[each.frame], *packed_embeddings(each)) for each in encoded]

    def add_gap(self, stream: int, gap: Gap) -> None:
        run = self._database.run
        run("INSERT INTO gaps VALUES (?, ?, ?, ?)", stream, gap.start, gap.end, gap.cause)
        sql = """DELETE FROM gaps WHERE rowid IN (SELECT rowid FROM gaps WHERE stream = ?
                 ORDER BY start_time DESC LIMIT -1 OFFSET ?)"""
        run(sql, stream, GAPS_OF_A_STREAM)

    def gaps(self, stream: int) -> list[Gap]:
        """The time ranges from which no frames came."""
        sql = """SELECT round(start_time, 3), round(end_time, 3), cause FROM gaps
                 WHERE stream = ? ORDER BY start_time"""
        return [Gap(*row) for row in self._database.run(sql, stream)]

    def size(self, streams: Sequence[Stream]) -> Counter[int]:
        sql = f"""SELECT stream, sum({_BYTES}) FROM keyframes JOIN pictures ON keyframe = id
                  WHERE {OF_STREAMS} GROUP BY stream"""
        return self._sizes(streams, sql)

    def evict(self, streams: Sequence[Stream]) -> Iterator[Eviction]:
        fifo = 1 if streams[-1].complete else streams[-1].settings.spatial.frames
        yield Loss.LARGE_IMAGES, self._lower_images(streams, 1, fifo)
        yield Loss.MEDIUM_IMAGES, self._lower_images(streams, SMALLEST, fifo)
        yield Loss.NEWEST_IMAGES, self._lower_images(streams, SMALLEST, 0)
        yield Loss.KEYFRAMES, self.drop(streams, fifo)

    def drop(self, streams: Sequence[Stream], spared: int) -> Iterator[int]:
        """Drops one for each step that the caller takes, and gives its bytes.

        The streams are laid end to end, so a file that shows nothing new is emptied first.
        """
        database = self._database
        rows = database.run(
            f"""SELECT keyframes.id, place.key, event, time, start_time, end_time, uses,
                   keyframes.key, crop_keys, {_PINNED}, {_BYTES}
                FROM json_each(?) AS place CROSS JOIN keyframes
                JOIN pictures ON keyframe = keyframes.id
                WHERE stream = place.value ORDER BY place.key, time""",
            as_ids(streams),
        )
        offsets = list(accumulate((stream.expected_end for stream in streams), initial=0.0))
        kept, facts = [], {}
        for (
            keyframe,
            place,
            event,
            time,
            start,
            end,
            uses,
            embedding,
            crop_embeddings,
            is_pinned,
            size,
        ) in rows:
            time, embedding = offsets[place] + time, _joint_embedding(embedding, crop_embeddings)
            kept.append(
                Candidate(keyframe, (place, event), time, start, end, uses, embedding, is_pinned)
            )
            facts[keyframe] = streams[place].id, event, size
        for dropped, target in eviction_order(kept, spared):
            stream, event, size = facts[dropped.id]
            if target:
                sql = """UPDATE keyframes SET start_time = min(start_time, ?),
                         end_time = max(end_time, ?), uses = ? WHERE id = ?"""
                database.run(sql, target.start, target.end, target.uses, target.id)
            else:  # it was the last of its event
                sql = "DELETE FROM texts WHERE stream = ? AND event = ? AND origin = 'caption'"
                database.run(sql, stream, event)
            database.run("DELETE FROM keyframes WHERE id = ?", dropped.id)
            yield size

    def forget(self, span: Stretch) -> None:
        run, during = self._database.run, (span.stream.id, span.start, span.last_instant())
        sql = "SELECT max(end_time) FROM keyframes WHERE stream = ? AND time >= ? AND time < ?"
        until = self._database.value(sql, *during[:2], span.end) or 0
        if until - span.end > 2 / span.stream.settings.sampling.fps:
            rest = Stretch(span.stream, span.end, until)
            log.warning("The still view at %s goes too: its only picture is from that span", rest)
        run("DELETE FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?", *during)
        # A still view from before the range stands for the time after it too, as a copy.
        sql = "SELECT id FROM keyframes WHERE stream = ?1 AND time < ?2 AND end_time > ?3 + 0.001"
        for (keyframe,) in run(sql, *during):
            sql = """INSERT INTO keyframes SELECT NULL, stream, event, ?2, ?2, end_time, uses, pose,
                     boxes, key, crop_keys FROM keyframes WHERE id = ?1 RETURNING id"""
            copy = self._database.value(sql, keyframe, during[2] + 0.001)
            sql = "INSERT INTO pictures SELECT ?, level, jpeg FROM pictures WHERE keyframe = ?"
            run(sql, copy, keyframe)
        touching = f"WHERE stream = ?1 AND {touches('forgotten', 'keyframes')}"
        update = "UPDATE keyframes SET"
        run(f"{update} end_time = min(end_time, ?2) {touching} AND time < ?2", *during[:2])
        run(f"{update} start_time = max(start_time, ?2) {touching} AND time > ?2", *during[::2])

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """With their captions, which belong to their events."""
        copy_rows, source = self._database.copy_rows, other.database
        sql = "SELECT id, event FROM keyframes WHERE stream = ? ORDER BY time"
        for old, event in source.run(sql, theirs.id):
            changes = {"stream": ours.id, "event": event + first_event}
            (new,) = copy_rows(source, "keyframes", "id = ?", old, **changes)
            copy_rows(source, "pictures", "keyframe = ?", old, keyframe=new)
        copy_rows(source, "gaps", "stream = ?", theirs.id, stream=ours.id)
        self._store.texts.copy_of(other, theirs, ours, ["caption"], first_event)

    def check(self, stream: Stream, models: Models) -> Iterator[Finding]:
        sql = """SELECT id, time, key, crop_keys, level FROM keyframes
                 LEFT JOIN pictures ON keyframe = id WHERE stream = ?"""
        with self._database.snapshot():
            rows = [
                (
                    id_,
                    time,
                    level,
                    is_readable(from_jpeg, self.jpeg(id_)),
                    _are_embeddings(embedding, crops),
                )
                for id_, time, embedding, crops, level in self._database.run(sql, stream.id)
            ]
        for keyframe, time, level, has_image, has_embeddings in rows:
            place, cut = f"{format_seconds(time)} of {stream.name}", None
            if not (has_image or level == _NO_IMAGE):
                cut = self._cutting_anew(stream, keyframe, time)
                yield f"the picture at {place} is damaged", cut
            if not has_embeddings:
                repair = partial(self._store.repair, self._renew_embeddings, keyframe, models)
                yield f"the key at {place} is damaged", repair if has_image or cut else None

    def clear(self, stream: Stream) -> None:
        self._store.texts.remove(stream.id, "caption")
        super().clear(stream)

    def contents(self) -> Counter[str]:
        return super().contents() + self._image_bytes("pictures")

    def _where(self, condition: str, *values: Any) -> list[Keyframe]:
        sql = f"SELECT id, event, time, start_time, end_time FROM keyframes WHERE {condition}"
        return [Keyframe(*row) for row in self._database.run(sql, *values)]

    def _lower_images(self, streams: Sequence[Stream], level: int, spared: int) -> Iterator[int]:
        """The least used first, and then the oldest."""
        sql = f"""SELECT id FROM
                  (SELECT keyframes.id, place.key AS place, time, uses, {_PINNED} AS pinned
                   FROM json_each(?) AS place CROSS JOIN keyframes WHERE stream = place.value
                   ORDER BY place DESC, time DESC LIMIT -1 OFFSET ?)
                  JOIN pictures ON keyframe = id WHERE level < ? AND NOT pinned
                  ORDER BY uses, place, time"""
        for (keyframe,) in self._database.run(sql, as_ids(streams), spared, level):
            if jpeg := self.jpeg(keyframe):
                sql = "UPDATE pictures SET jpeg = ?, level = ? WHERE keyframe = ?"
                self._database.run(sql, smaller := at_level(jpeg, level), level, keyframe)
                yield len(jpeg) - len(smaller)

    def _cutting_anew(
        self, stream: Stream, keyframe: int, time: float
    ) -> Callable[[], object] | None:
        """The repair of a picture, if its recording is at hand."""
        settings, file = stream.settings, stream.own_file()
        after = time - 0.001 if time else None
        try:
            frames = (
                file.frames(settings.sampling.fps, settings.pictures.longest_side, after)
                if file
                else ()
            )
            jpeg = to_jpeg(next(iter(frames)).picture, settings.pictures.quality)
        except (SourceError, StopIteration):
            return None
        sql = "INSERT OR REPLACE INTO pictures VALUES (?, 0, ?)"
        return partial(self._database.run, sql, keyframe, jpeg)

    def _renew_embeddings(self, keyframe: int, models: Models) -> None:
        for row in self.encoded_anew([keyframe], models.encoder, 1):
            self._store.index.files.withdraw()
            self.set_embeddings(*row)


def packed_embeddings(features: Features) -> tuple[bytes, bytes]:
    """The frame's, and its crops'."""
    assert features.key is not None
    return _as_bytes(features.key), b"".join(_as_bytes(each.key) for each in features.crops)


def _as_bytes(embedding: Tensor) -> bytes:
    return embedding.numpy().astype(EMBEDDING_TYPE).tobytes()


def _are_embeddings(embedding: bytes, crop_embeddings: bytes) -> bool:
    if not embedding or len(embedding) % 2 or len(crop_embeddings) % len(embedding):
        return False
    embeddings = (
        np.frombuffer(embedding + crop_embeddings, EMBEDDING_TYPE)
        .reshape(-1, len(embedding) // 2)
        .astype(np.float32)
    )
    return bool(np.allclose(np.linalg.norm(embeddings, axis=1), 1, atol=0.01))


def _joint_embedding(embedding: bytes, crop_embeddings: bytes) -> Floats:
    """Frames that differ only in a small thing are not redundant."""
    embeddings = np.frombuffer(embedding + crop_embeddings, EMBEDDING_TYPE).astype(np.float32)
    return unit_length(
        embeddings.reshape(1 + len(crop_embeddings) // len(embedding), -1).sum(axis=0)
    )


TIER = Keyframes
