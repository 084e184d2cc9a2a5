"""Verifies a memory, and repairs what can be made again."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mmmem.backends.models import Models
from mmmem.care.reindexing import keys_of
from mmmem.clock import format_seconds
from mmmem.editing.clipping import own_file
from mmmem.editing.forgetting import scrub
from mmmem.editing.rebuilding import lacks_latent, rebuild_latent, rebuild_state
from mmmem.errors import DamageError, SourceError, name_some
from mmmem.pictures import from_jpeg, to_jpeg
from mmmem.progress import Progress
from mmmem.store.folded import refold, refold_if_discarded
from mmmem.store.key_table import KEY_TYPE
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Fault

log = logging.getLogger(__name__)

Finding = tuple[str, Callable[[], object] | None]
"""A problem, and its repair if it has one."""


def check(store: Store, models: Models, repair: bool) -> list[Fault]:
    """Raises `DamageError` if the tables themselves are broken. Others may write meanwhile."""
    faults = []
    for problem, mend in _findings(store, models, repair):
        if repair and mend:
            mend()
        faults.append(Fault(problem, bool(mend), bool(repair and mend)))
    paths = [(stream.name, stream.path) for stream in store.streams.all()]
    if moved := [name for name, path in paths if path and not Path(path).exists()]:
        log.info("Not where they were, which only `clip` minds: %s", name_some(moved))
    return faults


def _findings(store: Store, models: Models, may_write: bool) -> Iterator[Finding]:
    yield from _of_the_database(store, may_write)
    streams = store.streams.all()
    with Progress("Checking", sum(stream.end_time for stream in streams), "s") as bar:
        for stream in streams:
            yield from _of_keyframes(store, stream, models)
            yield from _of_tiers(store, stream, models)
            bar.advance(stream.end_time)
    if not _is_readable(store.meta.folded_slots):
        yield "the abstract tier is damaged", partial(_committed, store, refold, store)
    if not store.meta.is_scrubbed():
        yield (
            "deleted pages are left from an interrupted `forget` or `reindex`",
            partial(scrub, store),
        )
    if damaged := store.index.shelf.damaged():
        yield f"{len(damaged)} files of the index are damaged", partial(store.index.renew, damaged)
    if may_write:
        refold_if_discarded(store)
        store.index.update()


def _of_the_database(store: Store, may_write: bool) -> Iterator[Finding]:
    run = store.database.run
    if (problems := [line for (line,) in run("PRAGMA integrity_check")]) != ["ok"]:
        # From 3.44 on, SQLite checks the index of words here too.
        others = [line for line in problems if "fts5" not in line.lower()]
        if not all(" index " in line for line in others):
            raise store.database.damage(" ".join(others[0].split()[-12:]))
        if others:
            yield "an index of the database is damaged", partial(run, "REINDEX")
    for table, row, parent, _ in run("PRAGMA foreign_key_check"):
        yield f"row {row} of {table} belongs to none of {parent}", None
    # FTS5 is checked by a statement that counts as a write.
    verify = "INSERT INTO words (words, rank) VALUES ('integrity-check', 1)"
    is_named = any("fts5" in line.lower() for line in problems)
    if is_named or (may_write and not _is_readable(partial(run, verify))):
        yield "the index of words is damaged", store.texts.rebuild_index


def _of_keyframes(store: Store, stream: Stream, models: Models) -> Iterator[Finding]:
    sql = "SELECT id, time, key, crop_keys FROM keyframes WHERE stream = ?"
    with store.database.snapshot():
        rows = [
            (keyframe, time, _is_picture(store.keyframes.jpeg(keyframe)), _are_keys(key, crops))
            for keyframe, time, key, crops in store.database.run(sql, stream.id)
        ]
    for keyframe, time, has_picture, has_keys in rows:
        place = f"{format_seconds(time)} of {stream.name}"
        cut = None if has_picture else _cutting_anew(store, stream, keyframe, time)
        if not has_picture:
            yield f"the picture at {place} is damaged", cut
        if not has_keys:
            encode = partial(_encode_anew, store, keyframe, models)
            yield f"the key at {place} is damaged", encode if has_picture or cut else None


def _of_tiers(store: Store, stream: Stream, models: Models) -> Iterator[Finding]:
    if not _is_readable(partial(store.streams.hierarchy, stream)):
        rebuild = partial(_committed, store, rebuild_state, store, stream)
        yield f"the tiers of {stream.name} are damaged", rebuild
    newest = store.streams.newest_jpeg(stream)
    if newest and not _is_picture(newest):
        yield f"the last frame of {stream.name} is damaged", partial(_renew_last, store, stream)
    with store.database.snapshot():
        sql = "SELECT id FROM latent_slots WHERE stream = ?"
        slots = [each for (each,) in store.database.run(sql, stream.id)]
        are_sound = all(_is_readable(partial(store.latent.get, each)) for each in slots)
    if lacks_latent(store, stream) or not are_sound:
        mend = partial(rebuild_latent, store, stream, models)
        yield f"the latent slots of {stream.name} are unfinished or damaged", mend


def _is_readable(read: Callable[[], object]) -> bool:
    try:
        read()
    except DamageError:
        return False
    return True


def _is_picture(jpeg: bytes) -> bool:
    return _is_readable(partial(from_jpeg, jpeg))


def _are_keys(key: bytes, crop_keys: bytes) -> bool:
    if not key or len(key) % 2 or len(crop_keys) % len(key):
        return False
    keys = np.frombuffer(key + crop_keys, KEY_TYPE).reshape(-1, len(key) // 2).astype(np.float32)
    return bool(np.allclose(np.linalg.norm(keys, axis=1), 1, atol=0.01))


def _committed(store: Store, change: Callable[..., object], *arguments: object) -> None:
    with store.database.transaction():
        change(*arguments)
        store.meta.count_rewrite()


def _cutting_anew(
    store: Store, stream: Stream, keyframe: int, time: float
) -> Callable[[], object] | None:
    """The repair of a picture, if its recording is at hand."""
    rules, file = stream.settings, own_file(stream)
    after = time - 0.001 if time else None
    try:
        frames = file.frames(rules.sampling.fps, rules.pictures.longest_side, after) if file else ()
        jpeg = to_jpeg(next(iter(frames)).picture, rules.pictures.quality)
    except (SourceError, StopIteration):
        return None
    sql = "INSERT OR REPLACE INTO pictures VALUES (?, 0, ?)"
    return partial(store.database.run, sql, keyframe, jpeg)


def _encode_anew(store: Store, keyframe: int, models: Models) -> None:
    for row in keys_of(store, [keyframe], models.encoder, 1):
        store.index.shelf.withdraw()
        _committed(store, store.keyframes.set_keys, *row)


def _renew_last(store: Store, stream: Stream) -> None:
    sql = "SELECT id FROM keyframes WHERE stream = ? AND time <= ? ORDER BY time DESC LIMIT 1"
    keyframe = store.database.value(sql, stream.id, stream.last_time) or 0
    store.streams.save_newest_jpeg(stream, store.keyframes.jpeg(keyframe))
