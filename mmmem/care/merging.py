"""Adds the streams of another memory, which is only read."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations, count
from pathlib import Path

from mmmem.care.copying import copy_contents, copy_rows_of, copy_text, moved_hierarchy
from mmmem.care.enriching import keep_out, keyframes_agree, take_what_is_richer
from mmmem.errors import InputError, name_some
from mmmem.presets import load_settings
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.store.budget import check_room, enforce
from mmmem.store.folded import fold_in, refold_if_discarded
from mmmem.store.marks import touches
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.writing.recognising import is_tagged_anew

log = logging.getLogger(__name__)


def merge(store: Store, other: Store) -> None:
    """One commit for each stream, or for those that share a world. The caller holds the lock."""
    with other.database.snapshot():
        groups, twins = defaultdict(list), []
        for stream in other.streams.all():
            if twin := _twin(store, other, stream):
                twins.append((stream, twin))
            elif not (stream.fingerprint and store.evictions.is_evicted(stream.fingerprint)):
                groups[stream.world or stream.id].append(stream)
        with store.database.transaction():
            agree_on_models(store, other)
        known, enriched = list[str](), list[str]()
        for stream, twin in twins:
            with ExitStack() as held, store.database.transaction():
                if store.streams.with_id(twin.id):  # the budget may have left nothing of it
                    is_enriched = take_what_is_richer(other, stream, store, twin, held)
                    (enriched if is_enriched else known).append(twin.name)
                    _add_what_the_user_did(other, stream, store, twin)
                    enforce(store)
        refold_if_discarded(store)
        for news, names in (
            ("Already in the memory", known),
            ("Taken from the richer copy", enriched),
        ):
            if names:
                log.info("%s: %s", news, name_some(names))
        settings = load_settings(remembered=store.meta.settings())
        with Progress(f"Merging {other.database.folder}", len(groups), "streams") as bar:
            for group in groups.values():
                with ExitStack() as held, store.database.transaction():
                    _add_group(store, other, group, settings, held)
                    enforce(store)
                bar.advance()


@contextmanager
def opened_together(folders: Sequence[str | Path], *beside: Store) -> Iterator[list[Store]]:
    """Refuses memories whose keys cannot be compared, before any is merged."""
    with ExitStack() as held:
        stores = []
        for folder in folders:
            stores.append(Store(Path(folder).expanduser(), create=False, migrate=False))
            held.callback(stores[-1].database.close)
        for first, second in combinations([*beside, *stores], 2):
            _check_same_models(first, second)
        yield stores


def _check_same_models(store: Store, other: Store) -> None:
    ours, theirs, folder = store.meta.encoder(), other.meta.encoder(), other.database.folder
    if ours and theirs and not ours.same_keys(theirs):
        raise InputError(f"{folder} has keys from {theirs}, not {ours}; reindex one of them first")
    for kind, mine, its in (
        ("words", store.meta.sentence_model(), other.meta.sentence_model()),
        ("tokens", store.meta.latent_model(), other.meta.latent_model()),
    ):
        if mine and its and mine != its:
            raise InputError(f"the {kind} of {folder} are from {its}, not {mine}; ingest it anew")


def agree_on_models(store: Store, other: Store) -> None:
    """An empty memory takes the other's models and settings, but keeps its own limits."""
    _check_same_models(store, other)
    if store.meta.encoder() is None and (encoder := other.meta.encoder()):
        storage = {"storage": store.meta.limits().model_dump()}
        settings = load_settings(remembered=(other.meta.settings() or {}) | storage)
        store.meta.note_first_keys(encoder, settings)
    if model := other.meta.sentence_model():
        store.meta.set_sentence_model(model)
    if model := other.meta.latent_model():
        store.meta.set_latent_model(model)


def _twin(store: Store, other: Store, stream: Stream) -> Stream | None:
    if stream.fingerprint:
        tagged_anew = (e for e in store.streams.versions_of(stream) if is_tagged_anew(stream, e))
        return store.stream_with_any(other.fingerprints(stream)) or next(tagged_anew, None)
    cameras = store.streams.observed()
    return next((each for each in cameras if _is_one_camera(store, each, other, stream)), None)


def _is_one_camera(store: Store, ours: Stream, other: Store, theirs: Stream) -> bool:
    """By its times and its slots. Forgetting changes the slots, and must not be undone."""
    if (ours.started_at, ours.first_time) != (theirs.started_at, theirs.first_time):
        return False
    is_as_long = (ours.last_time, ours.frames_seen) == (theirs.last_time, theirs.frames_seen)
    if store.marks.of(ours.id, "forgotten") or other.marks.of(theirs.id, "forgotten"):
        if (agree := keyframes_agree(store, ours, other, theirs)) is not None:
            return agree
        return is_as_long or ours.started_at is not None or ours.name == theirs.name

    def slots(its: Store, each: Stream) -> object:
        return [(s.time, s.mean.tolist()) for s in its.streams.hierarchy(each).abstract.slots]

    return is_as_long and slots(store, ours) == slots(other, theirs)


def _add_what_the_user_did(other: Store, theirs: Stream, store: Store, ours: Stream) -> None:
    """Its notes and pins, but for those that this memory has, or has had forgotten."""
    sql = """SELECT id, time, end_time, origin, text FROM texts
             WHERE stream = ? AND origin IN ('note', 'correction') ORDER BY id"""
    known = {row[1:] for row in store.database.run(sql, ours.id)}
    is_forgotten = f"""SELECT {touches("forgotten", "note")}
                       FROM (SELECT ? AS stream, ? AS start_time, ? AS end_time) AS note"""
    for old, *note in other.database.run(sql, theirs.id):
        if not (tuple(note) in known or store.database.value(is_forgotten, ours.id, *note[:2])):
            copy_text(other.database, store.database, old, ours, None)
    for start, end in other.marks.of(theirs.id, "pinned"):
        store.marks.add(ours.id, "pinned", start, end)
    if set(other.marks.of(theirs.id, "forgotten")) - set(store.marks.of(ours.id, "forgotten")):
        log.warning("Part of %s is forgotten there, and stays here until you forget it", ours.name)
    if theirs.end_time > (store.streams.with_id(ours.id) or ours).end_time:
        log.warning(
            "There is more of %s there, which is not added, since this copy is the richer",
            ours.name,
        )


def _add_group(
    store: Store, other: Store, group: Sequence[Stream], settings: Settings, held: ExitStack
) -> None:
    world = group[0].world and _free_world(store, group[0].world)
    for theirs in sorted(group, key=lambda stream: stream.last_write):
        ours = replace(
            theirs,
            id=store.streams.reserve_id(),
            name=store.streams.free_name(theirs.name, Path(theirs.path) if theirs.path else None),
            world=world,
            last_write=store.streams.next_write(),
        )
        if not ours.fingerprint:
            held.enter_context(store.locks.for_stream(ours.name))
        check_room(store, settings, [ours.name])
        versions = [each for each in store.streams.versions_of(ours) if each.is_as_long_as(ours)]
        store.streams.save(ours)
        if other.evictions.is_thinned(theirs):
            store.evictions.note_thinned([ours.id], restorable=True)
        copy_contents(other, theirs, store, ours)
        for name, how, position in other.passes.of(theirs.id):
            if name != "objects":
                store.passes.advance(ours.id, name, how, position)
        for table in "things", "map_tiles":
            changes = {"stream": ours.id, "world": world, "last_write": ours.last_write}
            copy_rows_of(theirs, other.database, store.database, table, **changes)
        if theirs.frames_seen:
            hierarchy = moved_hierarchy(other, theirs, ours)
            store.streams.save_state(ours, other.streams.state(theirs) | hierarchy.state_dict())
        for version in versions:
            keep_out(store, ours, store.marks.of(version.id, "forgotten"))
        if ours.complete and ours.frames_seen:
            fold_in(store, store.streams.hierarchy(ours).abstract.slots, settings.abstract)


def _free_world(store: Store, world: str) -> str:
    """Two memories may use one name for different places."""
    taken = {stream.world for stream in store.streams.all()}
    if world not in taken:
        return world
    free = next(name for number in count(2) if (name := f"{world} ({number})") not in taken)
    log.warning("Both have a world %r; the added one is %r, with a map of its own", world, free)
    return free
