"""The episodic tier on disk: keyframes with their embedding, time range, image, pose and crops."""

import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder
from mmmem.errors import SourceError
from mmmem.io.images import crop, from_jpeg, is_small, to_jpeg
from mmmem.io.times import format_seconds
from mmmem.memory.eviction import Candidate, eviction_order
from mmmem.perception.encoding import encode
from mmmem.sources.video_file import VideoFile
from mmmem.store.compression import SMALLEST, at_level
from mmmem.store.embeddings import (
    PREVIEW,
    EmbeddingTable,
    load_table,
    packed_embedding,
    unpacked_embedding,
)
from mmmem.store.marks import touches
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers import OF_STREAMS, Eviction, Finding, Loss, Tier, as_ids, is_readable
from mmmem.store.tiers.texts import EventId
from mmmem.types import Box, Features, Floats, Frame, Gap, Pose, RGBImage, TimeRange, unit_length

if TYPE_CHECKING:
    from mmmem.store.store import Store

log = logging.getLogger(__name__)
_PINNED = touches("pinned", "keyframes")
_NO_IMAGE = SMALLEST + 1
"""The image level of a keyframe that was given as an embedding alone."""
_BYTES = "length(keyframes.key) + length(crop_keys) + length(jpeg)"
_MAX_GAPS = 500
_COPY_OFFSET = 0.001
"""Seconds after a forgotten range at which the copy of an earlier keyframe stands."""
_VIEW_IS_LOST = "The still view at %s goes too: its only image is from that range"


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
            *_packed_embeddings(features),
        )
        level = 0 if jpeg else _NO_IMAGE
        self._database.run("INSERT INTO pictures VALUES (?, ?, ?)", keyframe, level, jpeg)

    def set_embeddings(self, keyframe: int, embedding: bytes, crop_embeddings: bytes) -> None:
        sql = "UPDATE keyframes SET key = ?, crop_keys = ? WHERE id = ?"
        self._database.run(sql, embedding, crop_embeddings, keyframe)

    def poses(self, stream: Stream) -> dict[float, Pose]:
        sql = "SELECT time, pose FROM keyframes WHERE stream = ? AND pose IS NOT NULL"
        return {t: Pose.of(json.loads(pose)) for t, pose in self._database.run(sql, stream.id)}

    def set_pose(self, stream: Stream, time: float, pose: Pose) -> None:
        sql = "UPDATE keyframes SET pose = ? WHERE stream = ? AND time = ?"
        self._database.run(sql, json.dumps(pose.numbers()), stream.id, time)

    def hold_last_until(self, stream: int, time: float) -> None:
        """Extends the last keyframe before `time` up to it, but not into a forgotten range."""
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
        """Yields the id, event and frame of each keyframe, and decodes its image only then."""
        sql = """SELECT id, event, time, end_time FROM keyframes
                 WHERE stream = ? AND time BETWEEN ? AND ? AND +event < ? ORDER BY time"""
        for keyframe, event, time, end in self._database.run(sql, stream, since, until, PREVIEW):
            if jpeg := self.jpeg(keyframe):
                yield keyframe, event, Frame(time, from_jpeg(jpeg), end - time)

    def frames_during(self, span: Stretch) -> Iterator[Frame]:
        """The keyframe that stands for the start comes first."""
        stream, start, end = span
        since = next((each.time for each in self.before(stream.id, start)), start)
        return (frame for *_, frame in self.frames(stream.id, since, end))

    def jpeg(self, keyframe: int) -> bytes:
        """Returns no bytes if the keyframe has been evicted, or never had an image."""
        sql = "SELECT jpeg FROM pictures WHERE keyframe = ?"
        return bytes(self._database.value(sql, int(keyframe)) or b"")

    def boxes(self, keyframe: int) -> list[Box]:
        """Returns the boxes of a keyframe's crops."""
        boxes = self._database.value("SELECT boxes FROM keyframes WHERE id = ?", int(keyframe))
        return [tuple(box) for box in json.loads(boxes or "[]")]

    def note_use(self, source: str, time: float) -> None:
        sql = """UPDATE keyframes SET uses = uses + 1 WHERE id =
                 (SELECT keyframes.id FROM keyframes JOIN streams ON streams.id = stream
                  WHERE name = ? AND time <= ? + 0.001 ORDER BY time DESC LIMIT 1)"""
        self._database.run(sql, source, time)

    def events(self) -> list[EventId]:
        return self._database.run("SELECT DISTINCT stream, event FROM keyframes ORDER BY 1, 2")

    def typical_image(self, event: EventId) -> RGBImage | None:
        """Returns the keyframe nearest to the event's mean embedding, or a small object in it."""
        sql = """SELECT id, max(end_time - start_time, 0.001), key, boxes FROM keyframes
                 WHERE stream = ? AND event = ? ORDER BY time"""
        with self._database.snapshot():
            if not (rows := self._database.run(sql, *event)):
                return None
            ids, seconds, embeddings, boxes = zip(*rows, strict=True)
            matrix = np.array([unpacked_embedding(each) for each in embeddings])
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
        """Leaves out the frames of the preview pass."""
        return load_table(self._database, "stream = ? AND event < ?", stream.id, PREVIEW)

    def during(self, stream: int, start: float, end: float) -> EmbeddingTable:
        """The keyframes that stand for any part of a time range, or for that instant."""
        condition = "stream = ?1 AND end_time > ?2 AND (start_time < ?3 OR start_time <= ?2)"
        return load_table(self._database, condition, stream, start, end)

    def with_id(self, keyframe: int) -> EmbeddingTable:
        return load_table(self._database, "id = ?", keyframe)

    def shown_at(self, stream: int, time: float) -> EmbeddingTable:
        """The last keyframe up to `time` alone, if there is one."""
        return self.with_id(next((each.id for each in self.before(stream, time)), 0))

    def added_after(self, stream: Stream, keyframe: int) -> EmbeddingTable:
        return load_table(self._database, "id > ? AND +stream = ?", keyframe, stream.id)

    def before(self, stream: int, time: float = math.inf, count: int = 1) -> list[Keyframe]:
        """Returns the last `count` keyframes up to `time`, newest first."""
        condition = "stream = ? AND time <= ? ORDER BY time DESC LIMIT ?"
        return self._where(condition, stream, time, count)

    def after(self, stream: int, time: float) -> list[Keyframe]:
        """Returns the first keyframe after `time`, if there is one."""
        return self._where("stream = ? AND time > ? ORDER BY time LIMIT 1", stream, time)

    def of_event(self, event: EventId) -> list[Keyframe]:
        return sorted(self._where("stream = ? AND event = ?", *event), key=lambda each: each.time)

    def events_up_to(self, event: EventId, count: int) -> list[int]:
        """Returns the numbers of the last `count` events up to this one, newest first."""
        sql = """SELECT DISTINCT event FROM keyframes WHERE stream = ? AND event <= ?
                 ORDER BY event DESC LIMIT ?"""
        return [number for (number,) in self._database.run(sql, *event, count)]

    def event_at(self, stream: int, time: float) -> TimeRange | None:
        sql = """SELECT time, end_time FROM events WHERE stream = ? AND ? BETWEEN time AND end_time
                 ORDER BY time DESC LIMIT 1"""
        return next(iter(self._database.run(sql, stream, time)), None)

    def counts(self, stream: int, since: float = 0) -> tuple[int, int]:
        """Counts a stream's keyframes and events, without those of the preview pass."""
        sql = """SELECT count(*), count(DISTINCT event) FROM keyframes
                 WHERE stream = ? AND time >= ? AND event < ?"""
        ((keyframes, events),) = self._database.run(sql, stream, since, PREVIEW)
        return keyframes, events

    def path(self, stream: int, count: int) -> list[list[float]]:
        """Returns the poses of a stream's last `count` keyframes, oldest first."""
        sql = """SELECT pose FROM keyframes WHERE stream = ? AND pose IS NOT NULL
                 ORDER BY time DESC LIMIT ?"""
        return [json.loads(pose) for (pose,) in self._database.run(sql, stream, count)[::-1]]

    def pinned(self) -> tuple[int, float]:
        """Returns the number of pinned keyframes, and their bytes."""
        ((count, size),) = self._database.run(
            f"""SELECT count(*), total({_BYTES}) FROM keyframes JOIN pictures ON keyframe = id
                WHERE stream IN (SELECT stream FROM marks WHERE kind = 'pinned') AND {_PINNED}"""
        )
        return count, size

    def have_images(self) -> bool:
        return not self._database.run("SELECT 1 FROM pictures WHERE level = ? LIMIT 1", _NO_IMAGE)

    def reencoded(
        self, keyframes: list[int], encoder: Encoder, batch_size: int
    ) -> list[tuple[int, bytes, bytes]]:
        """Encodes the stored images. Returns each one's id, embedding and crop embeddings."""
        jpegs = ((keyframe, self.jpeg(keyframe)) for keyframe in keyframes)
        ids = {Frame(0, from_jpeg(jpeg)): keyframe for keyframe, jpeg in jpegs if jpeg}
        boxes = {frame: self.boxes(keyframe) for frame, keyframe in ids.items()}
        encoded = encode(list(ids), encoder, batch_size, boxes)
        return [(ids[each.frame], *_packed_embeddings(each)) for each in encoded]

    def add_gap(self, stream: int, gap: Gap) -> None:
        run = self._database.run
        run("INSERT INTO gaps VALUES (?, ?, ?, ?)", stream, gap.start, gap.end, gap.cause)
        sql = """DELETE FROM gaps WHERE rowid IN (SELECT rowid FROM gaps WHERE stream = ?
                 ORDER BY start_time DESC LIMIT -1 OFFSET ?)"""
        run(sql, stream, _MAX_GAPS)

    def gaps(self, stream: int) -> list[Gap]:
        """Returns the time ranges in which the stream had no frames."""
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
        """Evicts one keyframe for each step, and yields its bytes.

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
        candidates, facts = [], {}
        for id_, place, event, time, start, end, uses, own, crops, is_pinned, size in rows:
            time, embedding = offsets[place] + time, _joint_embedding(own, crops)
            candidates.append(
                Candidate(id_, (place, event), time, start, end, uses, embedding, is_pinned)
            )
            facts[id_] = streams[place].id, event, size
        for dropped, target in eviction_order(candidates, spared):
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

    def outlasting(self, span: Stretch) -> Keyframe | None:
        """The keyframe from within the range that stands for a still view well beyond it."""
        sql = """SELECT id, event, time, start_time, end_time FROM keyframes
                 WHERE stream = ? AND time >= ? AND time <= ? AND end_time > ? AND +event < ?"""
        beyond = span.end + 2 / span.stream.settings.sampling.fps
        during = span.stream.id, span.start, span.last_instant()
        rows = self._database.run(sql, *during, beyond, PREVIEW)
        return next((Keyframe(*row) for row in rows), None)

    def forget(self, span: Stretch) -> None:
        run, during = self._database.run, (span.stream.id, span.start, span.last_instant())
        if view := self.outlasting(span):
            log.warning(_VIEW_IS_LOST, Stretch(span.stream, span.end, view.end))
        sql = """DELETE FROM keyframes WHERE stream = ?1 AND time > ?3
                 AND (event, key) IN (SELECT event, key FROM keyframes
                                      WHERE stream = ?1 AND time BETWEEN ?2 AND ?3)
                 AND EXISTS (SELECT 1 FROM marks WHERE stream = ?1 AND kind = 'forgotten'
                             AND abs(marks.end_time + ?4 - keyframes.time) < 1e-6)
                 RETURNING time, end_time"""
        for times in run(sql, *during, _COPY_OFFSET):  # the copies that earlier calls made
            log.warning(_VIEW_IS_LOST, Stretch(span.stream, *times))
        run("DELETE FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?", *during)
        # A keyframe from before the range that lasts beyond it is copied, to cover the time after.
        sql = "SELECT id FROM keyframes WHERE stream = ?1 AND time < ?2 AND end_time > ?3 + ?4"
        for (keyframe,) in run(sql, *during, _COPY_OFFSET):
            sql = """INSERT INTO keyframes SELECT NULL, stream, event, ?2, ?2, end_time, uses, pose,
                     boxes, key, crop_keys FROM keyframes WHERE id = ?1 RETURNING id"""
            copy = self._database.value(sql, keyframe, during[2] + _COPY_OFFSET)
            sql = "INSERT INTO pictures SELECT ?, level, jpeg FROM pictures WHERE keyframe = ?"
            run(sql, copy, keyframe)
        touching = f"WHERE stream = ?1 AND {touches('forgotten', 'keyframes')}"
        update = "UPDATE keyframes SET"
        run(f"{update} end_time = min(end_time, ?2) {touching} AND time < ?2", *during[:2])
        run(f"{update} start_time = max(start_time, ?2) {touching} AND time > ?2", *during[::2])

    def copy(self, other: "Store", theirs: Stream, ours: Stream, first_event: int) -> None:
        """Also copies the captions, which belong to the keyframes' events."""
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
                (id_, time, level, is_readable(from_jpeg, self.jpeg(id_)), _are_valid(own, crops))
                for id_, time, own, crops, level in self._database.run(sql, stream.id)
            ]
        for keyframe, time, level, has_image, has_embeddings in rows:
            place, cut = f"{format_seconds(time)} of {stream.name}", None
            if not (has_image or level == _NO_IMAGE):
                cut = self._image_repair(stream, keyframe, time)
                yield f"the image at {place} is damaged", cut
            if not has_embeddings:
                repair = partial(self._store.repair, self._renew_embeddings, keyframe, models)
                yield f"the embedding at {place} is damaged", repair if has_image or cut else None

    def clear(self, stream: Stream) -> None:
        self._store.texts.remove(stream.id, "caption")
        super().clear(stream)

    def contents(self) -> Counter[str]:
        return super().contents() + self._image_bytes("pictures")

    def _where(self, condition: str, *values: Any) -> list[Keyframe]:
        sql = f"SELECT id, event, time, start_time, end_time FROM keyframes WHERE {condition}"
        return [Keyframe(*row) for row in self._database.run(sql, *values)]

    def _lower_images(self, streams: Sequence[Stream], level: int, spared: int) -> Iterator[int]:
        """Recompresses images at `level`: the least retrieved first, and then the oldest."""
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

    def _image_repair(self, stream: Stream, keyframe: int, time: float) -> Callable[[], Any] | None:
        """Decodes a damaged image from the recording again, if that is still there."""
        if not isinstance(file := stream.own_file(), VideoFile):
            return None
        images, sql = stream.settings.pictures, "INSERT OR REPLACE INTO pictures VALUES (?, 0, ?)"
        with suppress(SourceError):
            if frame := file.frame_at(time, images.longest_side):
                jpeg = to_jpeg(frame.picture, images.quality)
                return partial(self._database.run, sql, keyframe, jpeg)
        return None

    def _renew_embeddings(self, keyframe: int, models: Models) -> None:
        for row in self.reencoded([keyframe], models.encoder, 1):
            self._store.index.files.withdraw()
            self.set_embeddings(*row)


def _packed_embeddings(features: Features) -> tuple[bytes, bytes]:
    """Returns the frame's embedding, and those of its crops."""
    assert features.key is not None
    crops = b"".join(packed_embedding(each.key.numpy()) for each in features.crops)
    return packed_embedding(features.key.numpy()), crops


def _are_valid(embedding: bytes, crop_embeddings: bytes) -> bool:
    if not embedding or len(embedding) % 2 or len(crop_embeddings) % len(embedding):
        return False
    norms = np.linalg.norm(_stacked(embedding, crop_embeddings), axis=1)
    return bool(np.allclose(norms, 1, atol=0.01))


def _joint_embedding(embedding: bytes, crop_embeddings: bytes) -> Floats:
    """Adds the crops in, so that frames which differ only in a small object are not redundant."""
    return unit_length(_stacked(embedding, crop_embeddings).sum(axis=0))


def _stacked(embedding: bytes, crop_embeddings: bytes) -> Floats:
    return unpacked_embedding(embedding + crop_embeddings).reshape(-1, len(embedding) // 2)


TIER = Keyframes
