"""The ways in which a stream gives up bytes, in the order in which it does.

The files of one camera do so together, as if they were one stream. Each statement leaves the memory
sound, so that this may also run beside a writer.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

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
from mmmem.store.word_trimming import OF_STREAMS, lower_word_pictures, thin_words, word_sizes

PICTURE_LEVELS = {1: (384, 60), 2: (192, 45)}
"""The longest side and JPEG quality of each level. Level 0 is as it was written."""
_LOWEST = max(PICTURE_LEVELS)
_SMALL_CROP_SIDE, _SMALL_CROP_BYTES = 56, 900
_SURVEY_SHARE = 0.8
"""How much of a stream's bytes its things and map may keep while its keyframes are thinned."""
_WORD_SHARE = 0.5
"""The same for its words and sightings."""
_FEW_KEYFRAMES = 32
"""The tiers of an ended stream with no more than this are quickly made again when they are read."""
_ROW_BYTES = 1500
_PINNED = touches("pinned", "keyframes")
_COUNT = "(SELECT count(*) FROM keyframes WHERE keyframes.stream = streams.id)"


def trim(store: Store, streams: Sequence[Stream], wanted: float) -> int:
    """Frees about `wanted` bytes, and returns how many it did. The last frame seen suffers last.

    `streams` are in order of time.
    """
    database, ids = store.database, as_ids(streams)
    archived = f"SELECT id FROM latent_slots WHERE {OF_STREAMS} AND archived = 1 ORDER BY id"
    freed = _take((store.latent.remove(each) for (each,) in database.run(archived, ids)), wanted)
    freed += _take(_drop_what_short_files_repeat(database, ids), wanted - freed)
    fifo = 1 if streams[-1].complete else streams[-1].settings.spatial.frames
    for level in PICTURE_LEVELS:
        freed += _lower_pictures(database, ids, level, fifo, wanted - freed)
        lowered = partial(_no_larger_than, level=level)
        freed += _take(lower_word_pictures(database, ids, lowered), wanted - freed)
    freed += _lower_pictures(database, ids, _LOWEST, 0, wanted - freed)
    freed += _take(_lower_crops(database, ids), wanted - freed)
    freed += _take(_shrink_states(store, ids), wanted - freed)
    if freed >= wanted:
        return freed

    def surplus(sizes: Sequence[tuple[int, int]], share: float) -> float:
        left = sizes_of(database, streams).total() - (wanted - freed)
        return min(sum(size for _, size in sizes) - share * left, wanted - freed) if sizes else 0

    freed += _take(
        _drop_survey(database, ids), surplus(_survey_sizes(database, ids), _SURVEY_SHARE)
    )
    freed += thin_words(database, ids, surplus(word_sizes(database, ids), _WORD_SHARE))
    freed += _take(drop_keyframes(database, streams, fifo), wanted - freed)
    freed += thin_words(database, ids, wanted - freed)
    freed += _take(_drop_survey(database, ids), wanted - freed)
    freed += sum(evict_files(store, ids, only_empty=True))
    return freed + _take(_lower_newest(database, ids), wanted - freed)


def as_ids(streams: Sequence[Stream]) -> str:
    return json.dumps([stream.id for stream in streams])


def sizes_of(database: Database, streams: Sequence[Stream]) -> Counter[int]:
    """By its id, the bytes of all that each can give up."""
    ids, sizes = as_ids(streams), Counter[int]()
    rows = database.run(
        f"""SELECT stream, sum(length(key) + length(crop_keys) + length(jpeg))
            FROM keyframes JOIN pictures ON keyframe = id WHERE {OF_STREAMS} GROUP BY stream
            UNION ALL SELECT stream, length(tensors) FROM stream_states JOIN streams ON id = stream
            WHERE {OF_STREAMS} AND complete
            UNION ALL SELECT stream, length(jpeg) FROM newest_pictures JOIN streams ON id = stream
            WHERE {OF_STREAMS} AND complete
            UNION ALL SELECT stream, length(tensors) FROM latent_slots
            WHERE {OF_STREAMS} AND archived = 1""",
        ids,
    )
    for stream, size in [*rows, *_survey_sizes(database, ids), *word_sizes(database, ids)]:
        sizes[stream] += size
    return sizes


def evict_files(store: Store, ids: str, only_empty: bool) -> Iterator[int]:
    """Removes ended files, oldest first, but none that the user has noted, pinned or cut."""
    is_empty = f"""frames_seen AND NOT {_COUNT}
                   AND NOT EXISTS (SELECT 1 FROM texts WHERE stream = streams.id)"""
    rows = store.database.run(
        f"""SELECT streams.id, fingerprint FROM json_each(?) AS place CROSS JOIN streams
            WHERE streams.id = place.value
            AND complete AND fingerprint IS NOT NULL AND {is_empty if only_empty else "true"}
            AND NOT EXISTS (SELECT 1 FROM marks WHERE stream = streams.id)
            AND NOT EXISTS (SELECT 1 FROM texts
                            WHERE stream = streams.id AND origin IN ('note', 'correction'))
            ORDER BY place.key""",
        ids,
    )
    for stream, fingerprint in rows:
        before = store.database.used_bytes()
        store.database.run("DELETE FROM streams WHERE id = ?", stream)
        store.evictions.note_evicted(fingerprint)
        yield max(_ROW_BYTES, before - store.database.used_bytes())


def _take(steps: Iterator[int], wanted: float) -> int:
    freed = 0
    while freed < wanted and (size := next(steps, 0)):
        freed += size
    return freed


def _drop_what_short_files_repeat(database: Database, ids: str) -> Iterator[int]:
    """Their tiers and last frame would take more than all their lowered keyframes."""
    for table, column in ("stream_states", "tensors"), ("newest_pictures", "jpeg"):
        sql = f"""SELECT stream, length({column}) + 1 FROM {table} JOIN streams ON id = stream
                  WHERE {OF_STREAMS} AND complete AND {_COUNT} <= ?2 ORDER BY stream"""
        for stream, size in database.run(sql, ids, _FEW_KEYFRAMES):
            database.run(f"DELETE FROM {table} WHERE stream = ?", stream)
            yield size


def _survey_sizes(database: Database, ids: str) -> list[tuple[int, int]]:
    return [(stream, size) for stream, _, _, size in _survey_rows(database, ids)]


def _survey_rows(database: Database, ids: str) -> list[tuple[int, str, int, int]]:
    """Things that are gone, then those seen once, then things and tiles by when they were seen."""
    return database.run(
        f"""SELECT stream, name, row, size FROM (
               SELECT 'things' AS name, id AS row, length(key) + length(jpeg) AS size, stream,
                      (misses = 0) * (1 + (sightings > 1)) AS rank, last_write FROM things
               UNION ALL
               SELECT 'map_tiles', rowid, length(cells) + 30, stream, 2, last_write FROM map_tiles)
           WHERE {OF_STREAMS} ORDER BY rank, last_write, name DESC""",
        ids,
    )


def _drop_survey(database: Database, ids: str) -> Iterator[int]:
    for _, table, row, size in _survey_rows(database, ids):
        database.run(f"DELETE FROM {table} WHERE rowid = ?", row)
        yield size


def _lower_pictures(database: Database, ids: str, level: int, spared: int, wanted: float) -> int:
    if wanted <= 0:
        return 0
    candidates = database.run(
        f"""SELECT id FROM
               (SELECT keyframes.id, place.key AS place, time, uses, {_PINNED} AS pinned
                FROM json_each(?) AS place CROSS JOIN keyframes WHERE stream = place.value
                ORDER BY place DESC, time DESC LIMIT -1 OFFSET ?)
           JOIN pictures ON keyframe = id WHERE level < ? AND NOT pinned
           ORDER BY uses, place, time""",
        *(ids, spared, level),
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


def _lower_crops(database: Database, ids: str) -> Iterator[int]:
    sql = (
        f"SELECT id, jpeg FROM things WHERE {OF_STREAMS} AND length(jpeg) > ?2 ORDER BY last_write"
    )
    for thing, jpeg in database.run(sql, ids, _SMALL_CROP_BYTES):
        smaller = to_jpeg(shrink(from_jpeg(jpeg), _SMALL_CROP_SIDE), PICTURE_LEVELS[_LOWEST][1])
        if len(smaller) < 0.9 * len(jpeg):
            database.run("UPDATE things SET jpeg = ? WHERE id = ?", smaller, thing)
            yield len(jpeg) - len(smaller)


def _shrink_states(store: Store, ids: str) -> Iterator[int]:
    """An ended stream needs no more slots than a fraction of its keyframes, and one newest key."""
    size = "SELECT length(tensors) FROM stream_states WHERE stream = ?"
    sql = f"""SELECT stream, length(tensors), {_COUNT}
              FROM stream_states JOIN streams ON id = stream
              WHERE {OF_STREAMS} AND complete AND frames_seen ORDER BY stream"""
    for stream_id, before, keyframes in store.database.run(sql, ids):
        if (stream := store.streams.with_id(stream_id)) is None:
            continue
        hierarchy, slots = store.streams.hierarchy(stream), max(1, keyframes // 4)
        if len(hierarchy.abstract.slots) > slots or len(hierarchy.spatial.entries) > 1:
            policy = named_policy(stream.settings.abstract.policy)
            hierarchy.abstract.slots = policy(hierarchy.abstract.slots, slots)
            while len(hierarchy.spatial.entries) > 1:
                hierarchy.spatial.entries.popleft()
            store.streams.save_state(stream, hierarchy.state_dict())
            yield max(1, before - store.database.value(size, stream_id))


def _lower_newest(database: Database, ids: str) -> Iterator[int]:
    sql = f"SELECT stream, jpeg FROM newest_pictures WHERE {OF_STREAMS} AND length(jpeg)"
    for stream, jpeg in database.run(sql, ids):
        if (smaller := _no_larger_than(jpeg, _LOWEST)) != jpeg:
            database.run("UPDATE newest_pictures SET jpeg = ? WHERE stream = ?", smaller, stream)
            yield len(jpeg) - len(smaller)


def _no_larger_than(jpeg: bytes, level: int) -> bytes:
    """For pictures whose level is not stored, and which must not be compressed again and again."""
    return _at_level(jpeg, level) if longest_side_of(jpeg) > PICTURE_LEVELS[level][0] else jpeg


def _at_level(jpeg: bytes, level: int) -> bytes:
    side, quality = PICTURE_LEVELS[level]
    return min(jpeg, to_jpeg(shrink(from_jpeg(jpeg), side), quality), key=len)


def drop_keyframes(database: Database, streams: Sequence[Stream], spared: int) -> Iterator[int]:
    """Drops one for each step that the caller takes, and gives its bytes.

    The streams are laid end to end, so a file that shows nothing new loses all its keyframes first.
    """
    rows = database.run(
        f"""SELECT keyframes.id, place.key, event, time, start_time, end_time, uses, keyframes.key,
                  crop_keys, {_PINNED}, length(keyframes.key) + length(crop_keys) + length(jpeg)
           FROM json_each(?) AS place CROSS JOIN keyframes JOIN pictures ON keyframe = keyframes.id
           WHERE stream = place.value ORDER BY place.key, time""",
        as_ids(streams),
    )
    offsets = list(accumulate((stream.expected_end for stream in streams), initial=0.0))
    kept, facts = [], {}
    for keyframe, place, event, time, start, end, uses, key, crop_keys, is_pinned, size in rows:
        time, key = offsets[place] + time, _joint_key(key, crop_keys)
        kept.append(Kept(keyframe, (place, event), time, start, end, uses, key, is_pinned))
        facts[keyframe] = streams[place].id, event, size
    for dropped, heir in thinning_order(kept, spared):
        stream, event, size = facts[dropped.id]
        if heir:
            sql = """UPDATE keyframes SET start_time = min(start_time, ?),
                     end_time = max(end_time, ?), uses = ? WHERE id = ?"""
            database.run(sql, heir.start, heir.end, heir.uses, heir.id)
        else:  # it was the last of its event
            sql = "DELETE FROM texts WHERE stream = ? AND event = ? AND origin = 'caption'"
            database.run(sql, stream, event)
        database.run("DELETE FROM keyframes WHERE id = ?", dropped.id)
        yield size


def _joint_key(key: bytes, crop_keys: bytes) -> Floats:
    """Frames that differ only in a small thing are not redundant."""
    keys = np.frombuffer(key + crop_keys, KEY_TYPE).astype(np.float32)
    return unit_length(keys.reshape(1 + len(crop_keys) // len(key), -1).sum(axis=0))
