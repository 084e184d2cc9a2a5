"""Takes spans or whole streams out of every tier, every copy in the cache, and the file's bytes.

The cache goes first and the memory last, so an interrupted call can be made again. Once the memory
has committed, whoever opens it next wipes what is left in the file.
"""

import logging
import math
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from mmmem.editing.rebuilding import drop_mixtures, rebuild_state
from mmmem.editing.spans import Stretch, whole_stretch
from mmmem.errors import InputError, StoreError, UnconfirmedError, name_some
from mmmem.memory.occupancy import RANGE, tiles_around
from mmmem.store import cache
from mmmem.store.contents import listed
from mmmem.store.key_table import load_table
from mmmem.store.marks import touches
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.value_cache import VALUES_FOLDER

log = logging.getLogger(__name__)

WAITING_KEYS = "reindex"
"""The folder in which a reindexing keeps its keys until all are ready."""
_DURING = "stream = ?1 AND time <= ?3 AND (end_time > ?2 OR time >= ?2)"


def with_versions(
    store: Store, spans: Sequence[Stretch], whole: bool, names: Collection[str]
) -> list[Stretch]:
    """The spans, and the same of what their files were before or became afterwards.

    Where one version is among the `names` by a name of its own, only those as long as it count.
    """
    found = {span.stream.id: span for span in spans}
    for span in spans:
        named, path = span.stream, span.stream.path
        is_singled_out = named.name in names and named.name != Path(path or "").name
        for stream in store.streams.all_at_path(path) if path else ():
            if stream.is_version_of(named) and (stream.is_as_long_as(named) or not is_singled_out):
                found.setdefault(stream.id, _same_span(store, stream, span, whole))
    return list(found.values())


def check_may_forget(
    store: Store, spans: Sequence[Stretch], confirm: Callable[[str], bool] | None
) -> None:
    for span in spans:
        _check_unpinned(store, span)
    if confirm and not confirm(removal := _removal(store, spans)):
        raise UnconfirmedError(f"{removal}, and that was not confirmed")


def forget(store: Store, spans: Sequence[Stretch], whole: bool) -> None:
    """`whole` takes the spans' streams with their names."""
    with _locked(store, spans, whole):
        copies = list(_cached_copies(store, spans, whole))
        for folder, its_spans in copies:
            with closing((other := Store(folder, create=False)).database):
                for span in its_spans:
                    _check_unpinned(other, span)
        for folder, its_spans in copies:
            other = Store(folder, create=False)
            with closing(other.database), _locked(other, its_spans, whole):
                _remove(other, its_spans, whole)
        if store.database.folder and any(span.stream.fingerprint for span in spans):
            cache.erase_evaluation()
        _remove(store, spans, whole)


def finish_forgetting(store: Store) -> bool:
    """Scrubs the memory and those in the cache, and tells whether any needed it."""
    was_unfinished, blocked = False, None
    for each in chain([store], _cached_memories(store)):
        if not each.meta.is_scrubbed():
            was_unfinished = True
            try:
                with each.locks.for_erasing():
                    scrub(each)
            except StoreError as error:  # the others need not wait for it
                blocked = blocked or error
    if blocked:
        raise blocked
    return was_unfinished


def scrub_if_interrupted(store: Store) -> bool:
    """For whoever opens a memory. It waits for nobody, and tells whether there was such work."""
    if store.meta.is_scrubbed() or not store.database.is_writable():
        return False
    with (
        suppress(StoreError, OSError),
        store.locks.for_erasing(wait=False),
        store.database.in_a_hurry(),
    ):
        if store.database.empty_log():  # else a reader would hold up the rewritten file too
            scrub(store)
    return True


def scrub(store: Store) -> None:
    """Free pages, the log and the caches still hold what was deleted. It is safe to run again."""
    if store.meta.is_scrubbed():
        return
    erasures, folder = store.meta.erasures(), store.database.folder
    if folder:
        for part in ["batches", VALUES_FOLDER] if store.meta.latent_model() else ["batches"]:
            cache.erase(part)
        for derived in folder / VALUES_FOLDER, folder / WAITING_KEYS:
            if derived.exists():
                shutil.rmtree(derived)
    store.index.shelf.sweep()
    store.database.run("VACUUM")
    if not store.database.empty_log():
        raise StoreError(
            f"it is forgotten, but a program that reads {folder} keeps old pages on disk; "
            "run the command again when that has finished"
        )
    store.meta.set_scrubbed(erasures)


def erase_note(store: Store, note: int) -> None:
    with store.locks.for_erasing():
        store.database.run("PRAGMA secure_delete = ON")
        with store.database.transaction():
            store.passages.remove_note(note)
            store.index.shelf.withdraw(kind="texts")
            store.texts.rebuild_index()
            store.meta.set_listed("alerts", remembered_alerts(store, store.meta.listed("alerts")))
            store.meta.count_erasure()
        scrub(store)


def _locked(store: Store, spans: Sequence[Stretch], whole: bool) -> ExitStack:
    with ExitStack() as held:
        for span in spans if whole else ():
            if not span.stream.fingerprint:
                held.enter_context(store.locks.for_stream(span.stream.name))
        if whole and any(each.stream.fingerprint for each in spans):
            held.enter_context(store.locks.for_files())
        return held.pop_all()


def _remove(store: Store, spans: Sequence[Stretch], whole: bool) -> None:
    """All tiers change in one transaction."""
    store.database.run("PRAGMA secure_delete = ON")
    with store.locks.for_erasing(), store.database.transaction():
        store.index.shelf.withdraw([span.stream.id for span in spans])
        for span in spans:
            _check_unpinned(store, span)
            if whole:
                _forget_survey(store, span)
                store.streams.remove(span.stream)
            else:
                forget_span(store, span)
        store.meta.discard_folded_slots()
        store.meta.set_listed("alerts", remembered_alerts(store, store.meta.listed("alerts")))
        store.texts.rebuild_index()
        store.meta.count_erasure()


def _cached_memories(store: Store) -> Iterator[Store]:
    """Each is open until the next is taken. A memory in RAM has no part in the cache."""
    own = store.database.folder
    for folder in cache.memories() if own else ():
        if own and not folder.samefile(own):
            try:
                other = Store(folder, create=False)
                other.streams.all()  # so that damage shows here
            except StoreError as error:
                log.warning("The cached memory %s may still hold it: %s", folder, error)
                continue
            with closing(other.database):
                yield other


def _cached_copies(
    store: Store, spans: Sequence[Stretch], whole: bool
) -> Iterator[tuple[Path, list[Stretch]]]:
    """A file that was once named by itself has a memory of its own, with the same words."""
    by_stream = {span.stream.id: span for span in spans if span.stream.fingerprint}
    for other in _cached_memories(store) if by_stream else ():
        found = [
            _same_span(other, theirs, span, whole)
            for theirs in other.streams.all()
            for ours in store.versions_of(theirs, other.fingerprints(theirs))
            if (span := by_stream.get(ours.id))
        ]
        if found and other.database.folder:
            yield other.database.folder, found


def _removal(store: Store, spans: Sequence[Stretch]) -> str:
    counts: Counter[str] = Counter()
    kinds = f"""SELECT CASE origin WHEN 'caption' THEN 'captions' WHEN 'note' THEN 'notes'
                       WHEN 'correction' THEN 'notes' ELSE 'passages' END, count(*)
                FROM texts WHERE {_DURING} GROUP BY 1"""
    keyframes = (
        "SELECT 'keyframes', count(*) FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?"
    )
    for span in spans:
        during = span.stream.id, span.start, _last_instant(span)
        counts.update(
            dict(store.database.run(keyframes, *during) + store.database.run(kinds, *during))
        )
    held = listed(
        [f"{count:,} {name[:-1] if count == 1 else name}" for name, count in counts.items()]
    )
    return f"forgetting {name_some(list(map(str, spans)))} would remove {held}"


def _last_instant(span: Stretch) -> float:
    """What begins as it ends is not part of it."""
    return math.nextafter(span.end, 0) if span.start < span.end < span.stream.end_time else span.end


def _same_span(store: Store, stream: Stream, span: Stretch, whole: bool) -> Stretch:
    return whole_stretch(store, stream) if whole else span._replace(stream=stream)


def remembered_alerts(store: Store, alerts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those whose moments are not forgotten, without any text of theirs that is gone."""
    kept = []
    for alert in alerts:
        moment = alert["moment"]
        stream = store.streams.with_name(moment["source"])
        if stream and not store.marks.is_forgotten(stream.id, moment["time"]):
            is_quotable = not moment.get("text") or store.texts.has(stream.id, moment["text"])
            kept.append(alert if is_quotable else alert | {"moment": moment | {"text": ""}})
    return kept


def _check_unpinned(store: Store, span: Stretch) -> None:
    for start, end in store.marks.of(span.stream.id, "pinned"):
        is_inside = span.start <= start <= end <= span.end or start <= span.start <= span.end <= end
        if is_inside or (start < span.end and span.start < end):
            pinned = Stretch(span.stream, start, end)
            raise InputError(f"{pinned} is pinned; take that back with `pin --remove` first")


def forget_span(store: Store, span: Stretch) -> None:
    """Takes it out of the stream's own tiers. The caller has begun a transaction."""
    stream, run = span.stream, store.database.run
    _forget_survey(store, span)
    _tell_what_follows_it(store, span)
    span = span._replace(end=_last_instant(span))
    during = stream.id, span.start, span.end
    store.marks.add(stream.id, "forgotten", span.start, span.end)
    run(f"DELETE FROM texts WHERE {_DURING}", *during)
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
