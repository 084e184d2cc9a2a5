"""The ways in which one stream gives up bytes, in the order in which it does.

Each statement leaves the memory sound, so that this may also run beside a writer.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mmmem.backends.protocols import Floats, unit_length
from mmmem.memory.policies import named_policy
from mmmem.memory.thinning import Kept, thinning_order
from mmmem.pictures import from_jpeg, longest_side_of, shrink, to_jpeg
from mmmem.store.database import Database
from mmmem.store.key_table import KEY_TYPE
from mmmem.store.marks import touches
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.word_trimming import lower_word_pictures, thin_words, word_bytes

PICTURE_LEVELS = {1: (384, 60), 2: (192, 45)}
"""The longest side and JPEG quality of each level. Level 0 is as it was written."""
_LOWEST = max(PICTURE_LEVELS)
_SMALL_CROP_SIDE, _SMALL_CROP_BYTES = 56, 900
_SURVEY_SHARE = 0.8
"""How much of a stream's bytes its things and map may keep while its keyframes are thinned."""
_WORD_SHARE = 0.5
"""The same for its words and sightings."""
_PINNED = touches("pinned", "keyframes")


def trim(store: Store, stream: Stream, wanted: float) -> int:
    """Frees about `wanted` bytes, and returns how many it did. The last frame seen suffers last."""
    database, freed = store.database, _take(store.latent.drop_archive(stream), wanted)
    fifo = 1 if stream.complete else stream.settings.spatial.frames
    for level in PICTURE_LEVELS:
        freed += _lower_pictures(database, stream, level, fifo, wanted - freed)
        lowered = partial(_no_larger_than, level=level)
        freed += _take(lower_word_pictures(database, stream, lowered), wanted - freed)
    freed += _lower_pictures(database, stream, _LOWEST, 0, wanted - freed)
    freed += _take(_lower_crops(database, stream), wanted - freed)
    if freed < wanted and stream.complete and stream.frames_seen:
        freed += _shrink_state(store, stream)
    surplus = _survey_bytes(database, stream) - _SURVEY_SHARE * (
        stream_bytes(database, stream) - (wanted - freed)
    )
    freed += _take(_drop_survey(database, stream), min(surplus, wanted - freed))
    surplus = word_bytes(database, stream) - _WORD_SHARE * (
        stream_bytes(database, stream) - (wanted - freed)
    )
    freed += thin_words(database, stream, min(surplus, wanted - freed))
    freed += _take(drop_keyframes(database, stream, fifo), wanted - freed)
    freed += thin_words(database, stream, wanted - freed)
    freed += _take(_drop_survey(database, stream), wanted - freed)
    return freed if freed >= wanted else freed + _lower_newest(store, stream)


def stream_bytes(database: Database, stream: Stream) -> int:
    """Of all that it can give up."""
    size = database.value(
        """SELECT sum(length(key) + length(crop_keys) + length(jpeg)) + ? * length(tensors)
           FROM keyframes JOIN pictures ON keyframe = id JOIN stream_states USING (stream)
           WHERE stream = ?""",
        stream.complete,
        stream.id,
    )
    archive = database.value(
        "SELECT total(length(tensors)) FROM latent_slots WHERE stream = ? AND archived = 1",
        stream.id,
    )
    return (
        int((size or 0) + archive) + _survey_bytes(database, stream) + word_bytes(database, stream)
    )


def _take(steps: Iterator[int], wanted: float) -> int:
    freed = 0
    while freed < wanted and (size := next(steps, 0)):
        freed += size
    return freed


def _survey_bytes(database: Database, stream: Stream) -> int:
    return sum(size for *_, size in _survey_rows(database, stream))


def _survey_rows(database: Database, stream: Stream) -> list[tuple[str, int, int]]:
    """Things that are gone, then those seen once, then things and tiles by when they were seen."""
    return database.run(
        """SELECT name, row, size FROM (
               SELECT 'things' AS name, id AS row, length(key) + length(jpeg) AS size, stream,
                      (misses = 0) * (1 + (sightings > 1)) AS rank, last_write FROM things
               UNION ALL
               SELECT 'map_tiles', rowid, length(cells) + 30, stream, 2, last_write FROM map_tiles)
           WHERE stream = ? ORDER BY rank, last_write, name DESC""",
        stream.id,
    )


def _drop_survey(database: Database, stream: Stream) -> Iterator[int]:
    for table, row, size in _survey_rows(database, stream):
        database.run(f"DELETE FROM {table} WHERE rowid = ?", row)
        yield size


def _lower_pictures(
    database: Database, stream: Stream, level: int, spared: int, wanted: float
) -> int:
    if wanted <= 0:
        return 0
    candidates = database.run(
        f"""SELECT id FROM
               (SELECT id, time, uses, {_PINNED} AS pinned FROM keyframes WHERE stream = ?
                ORDER BY time DESC LIMIT -1 OFFSET ?)
           JOIN pictures ON keyframe = id WHERE level < ? AND NOT pinned ORDER BY uses, time""",
        stream.id,
        spared,
        level,
    )
    freed = 0
    for (keyframe,) in candidates:
        jpeg = database.value("SELECT jpeg FROM pictures WHERE keyframe = ?", keyframe)
        if jpeg is None:
            continue
        smaller = _at_level(jpeg, level)
        sql = "UPDATE pictures SET jpeg = ?, level = ? WHERE keyframe = ?"
        database.run(sql, smaller, level, keyframe)
        freed += len(jpeg) - len(smaller)
        if freed >= wanted:
            break
    return freed


def _lower_crops(database: Database, stream: Stream) -> Iterator[int]:
    sql = "SELECT id, jpeg FROM things WHERE stream = ? AND length(jpeg) > ? ORDER BY last_write"
    for thing, jpeg in database.run(sql, stream.id, _SMALL_CROP_BYTES):
        smaller = to_jpeg(shrink(from_jpeg(jpeg), _SMALL_CROP_SIDE), PICTURE_LEVELS[_LOWEST][1])
        if len(smaller) < 0.9 * len(jpeg):
            database.run("UPDATE things SET jpeg = ? WHERE id = ?", smaller, thing)
            yield len(jpeg) - len(smaller)


def _shrink_state(store: Store, stream: Stream) -> int:
    """An ended stream needs no more slots than a fraction of its keyframes, and one newest key."""
    size = "SELECT length(tensors) FROM stream_states WHERE stream = ?"
    before = store.database.value(size, stream.id)
    keyframes = store.database.value("SELECT count(*) FROM keyframes WHERE stream = ?", stream.id)
    hierarchy = store.streams.hierarchy(stream)
    policy = named_policy(stream.settings.abstract.policy)
    slots = max(1, keyframes // 4)
    if len(hierarchy.abstract.slots) <= slots and len(hierarchy.spatial.entries) <= 1:
        return 0
    hierarchy.abstract.slots = policy(hierarchy.abstract.slots, slots)
    while len(hierarchy.spatial.entries) > 1:
        hierarchy.spatial.entries.popleft()
    store.streams.save_state(stream, hierarchy.state_dict())
    return int(before - store.database.value(size, stream.id))


def _lower_newest(store: Store, stream: Stream) -> int:
    jpeg = store.streams.newest_jpeg(stream)
    if not jpeg or (smaller := _no_larger_than(jpeg, _LOWEST)) == jpeg:
        return 0
    store.streams.save_newest_jpeg(stream, smaller)
    return len(jpeg) - len(smaller)


def _no_larger_than(jpeg: bytes, level: int) -> bytes:
    """For pictures whose level is not stored, and which must not be compressed again and again."""
    return _at_level(jpeg, level) if longest_side_of(jpeg) > PICTURE_LEVELS[level][0] else jpeg


def _at_level(jpeg: bytes, level: int) -> bytes:
    side, quality = PICTURE_LEVELS[level]
    return min(jpeg, to_jpeg(shrink(from_jpeg(jpeg), side), quality), key=len)


def drop_keyframes(database: Database, stream: Stream, spared: int) -> Iterator[int]:
    """Drops one for each step that the caller takes, and gives its bytes."""
    rows = database.run(
        f"""SELECT id, event, time, start_time, end_time, uses, key, crop_keys, {_PINNED},
                  length(key) + length(crop_keys) + length(jpeg)
           FROM keyframes JOIN pictures ON keyframe = id WHERE stream = ? ORDER BY time""",
        stream.id,
    )
    sizes = {row[0]: row[-1] for row in rows}
    kept = [
        Kept(keyframe, event, time, start, end, uses, _joint_key(key, crop_keys), is_pinned)
        for keyframe, event, time, start, end, uses, key, crop_keys, is_pinned, _ in rows
    ]
    for dropped, heir in thinning_order(kept, spared):
        if heir:
            sql = """UPDATE keyframes SET start_time = min(start_time, ?),
                     end_time = max(end_time, ?), uses = ? WHERE id = ?"""
            database.run(sql, heir.start, heir.end, heir.uses, heir.id)
        else:  # it was the last of its event
            sql = "DELETE FROM texts WHERE stream = ? AND event = ? AND origin = 'caption'"
            database.run(sql, stream.id, dropped.event)
        database.run("DELETE FROM keyframes WHERE id = ?", dropped.id)
        yield sizes[dropped.id]


def _joint_key(key: bytes, crop_keys: bytes) -> Floats:
    """Frames that differ only in a small thing are not redundant."""
    keys = np.frombuffer(key + crop_keys, KEY_TYPE).astype(np.float32)
    return unit_length(keys.reshape(1 + len(crop_keys) // len(key), -1).sum(axis=0))
