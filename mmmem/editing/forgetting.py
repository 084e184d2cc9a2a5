"""Takes spans or whole streams out of every tier, and then out of the file's bytes."""

import logging
import math
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from mmmem.editing.rebuilding import drop_mixtures, rebuild_state
from mmmem.editing.spans import Stretch
from mmmem.errors import InputError, StoreError
from mmmem.memory.occupancy import RANGE, tiles_around
from mmmem.paths import cache_folder
from mmmem.store.database import holds_memory
from mmmem.store.folded import refold
from mmmem.store.key_table import load_table
from mmmem.store.marks import touches
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.value_cache import VALUES_FOLDER

log = logging.getLogger(__name__)

WAITING_KEYS = "reindex"
"""The folder in which a reindexing keeps its keys until all are ready."""


def forget(store: Store, spans: Sequence[Stretch], whole: bool) -> None:
    """`whole` takes the spans' streams with their names. All tiers change in one transaction."""
    with ExitStack() as held:
        for span in spans if whole else ():
            held.enter_context(store.locks.for_stream(span.stream.name))
        if whole and any(each.stream.fingerprint for each in spans):
            held.enter_context(store.locks.for_files())
        store.database.run("PRAGMA secure_delete = ON")
        with store.database.transaction():
            for span in spans:
                _check_unpinned(store, span)
                store.index.shelf.withdraw(span.stream.id)
                _forget_survey(store, span)
                _forget_stream(store, span.stream) if whole else _forget_span(store, span)
            refold(store)
            store.meta.set_listed("alerts", remembered_alerts(store, store.meta.listed("alerts")))
            store.texts.rebuild_index()
            store.meta.count_erasure()


def scrub(store: Store) -> None:
    """Free pages, the log and the caches still hold what was deleted. It is safe to run again."""
    if store.meta.is_scrubbed():
        return
    erasures, folder = store.meta.erasures(), store.database.folder
    if folder:
        shared = ["batches", VALUES_FOLDER] if store.meta.latent_model() else ["batches"]
        own = (folder / name for name in (VALUES_FOLDER, WAITING_KEYS))
        for cache in *own, *(cache_folder() / name for name in shared):
            if cache.exists():
                shutil.rmtree(cache)
    store.index.shelf.sweep()
    store.database.run("VACUUM")
    if not store.database.empty_log():
        raise StoreError(
            "it is forgotten, but a reader keeps old pages on disk; "
            "run `forget` again when that has finished"
        )
    store.meta.set_scrubbed(erasures)


def forget_in_cached_memories(
    store: Store, spans: Sequence[Stretch], fingerprints: Sequence[set[str]], whole: bool
) -> None:
    """A file that was once named by itself has a memory of its own, with the same words."""
    own = store.database.folder
    for folder in filter(holds_memory, (cache_folder() / "memories").glob("*")):
        if own is None or folder.samefile(own):
            continue
        try:
            other = Store(folder, create=False)
            with closing(other.database):
                for span, its in zip(spans, fingerprints, strict=True):
                    if twin := other.stream_with_any(its):
                        forget(other, [span._replace(stream=twin)], whole)
                        scrub(other)
        except (InputError, StoreError) as error:
            log.warning("The cached memory %s may still hold it: %s", folder, error)


def remembered_alerts(store: Store, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An alert quotes its moment."""
    ids = {stream.name: stream.id for stream in store.streams.all()}
    return [
        alert
        for alert in alerts
        if (stream := ids.get(alert["moment"]["source"]))
        and not store.marks.is_forgotten(stream, alert["moment"]["time"])
    ]


def _check_unpinned(store: Store, span: Stretch) -> None:
    for start, end in store.marks.of(span.stream.id, "pinned"):
        is_inside = span.start <= start <= end <= span.end or start <= span.start <= span.end <= end
        if is_inside or (start < span.end and span.start < end):
            pinned = Stretch(span.stream, start, end)
            raise InputError(f"{pinned} is pinned; take that back with `pin --remove` first")


def _forget_stream(store: Store, stream: Stream) -> None:
    store.database.run("DELETE FROM streams WHERE id = ?", stream.id)


def _forget_span(store: Store, span: Stretch) -> None:
    stream, run = span.stream, store.database.run
    _tell_what_follows_it(store, span)
    if span.start < span.end < stream.end_time:  # what begins as it ends is not part of it
        span = span._replace(end=math.nextafter(span.end, 0))
    during = stream.id, span.start, span.end
    store.marks.add(stream.id, "forgotten", span.start, span.end)
    run(
        "DELETE FROM texts WHERE stream = ?1 AND time <= ?3 AND (end_time > ?2 OR time >= ?2)",
        *during,
    )
    run("DELETE FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?", *during)
    _shorten_keyframes(store, span)
    drop_mixtures(store, stream)
    rebuild_state(store, store.streams.named(stream.name))


def _tell_what_follows_it(store: Store, span: Stretch) -> None:
    sql = "SELECT max(end_time) FROM keyframes WHERE stream = ? AND time >= ? AND time < ?"
    until = store.database.value(sql, span.stream.id, span.start, span.end) or 0
    if until - span.end > 2 / span.stream.settings.sampling.fps:
        rest = Stretch(span.stream, span.end, until)
        log.warning("The still view at %s goes too: its only picture is from that span", rest)


def _shorten_keyframes(store: Store, span: Stretch) -> None:
    """A still view from before the span stands for the time after it too, as a copy."""
    run, during = store.database.run, (span.stream.id, span.start, span.end)
    for (keyframe,) in run(
        "SELECT id FROM keyframes WHERE stream = ?1 AND time < ?2 AND end_time > ?3 + 0.001",
        *during,
    ):
        copy = store.database.value(
            """INSERT INTO keyframes SELECT NULL, stream, event, ?2, ?2, end_time, uses, pose,
                   boxes, key, crop_keys FROM keyframes WHERE id = ?1 RETURNING id""",
            *(keyframe, span.end + 0.001),
        )
        run(
            "INSERT INTO pictures SELECT ?, level, jpeg FROM pictures WHERE keyframe = ?",
            copy,
            keyframe,
        )
    where = f"stream = ?1 AND {touches('forgotten', 'keyframes')}"
    run(
        f"UPDATE keyframes SET end_time = min(end_time, ?2) WHERE {where} AND time < ?2",
        *during[:2],
    )
    run(
        f"UPDATE keyframes SET start_time = max(start_time, ?2) WHERE {where} AND time > ?2",
        *during[::2],
    )


def _forget_survey(store: Store, span: Stretch) -> None:
    """Things and tiles mix all that saw them, so all within sight of the span's poses go."""
    stream, run = span.stream, store.database.run
    condition = "stream = ? AND pose IS NOT NULL AND end_time >= ? AND start_time <= ?"
    for x, y in load_table(store.database, condition, stream.id, *span[1:]).pose[:, :2].tolist():
        sql = "DELETE FROM things WHERE world = ? AND max(abs(x - ?), abs(y - ?)) <= ?"
        run(sql, stream.world, x, y, 2 * RANGE)
        for tile in tiles_around((x, y), RANGE + 1):
            run("DELETE FROM map_tiles WHERE world = ? AND x = ? AND y = ?", stream.world, *tile)
