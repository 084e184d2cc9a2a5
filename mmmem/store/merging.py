"""Adds the streams of another memory, which is only read.

If both have a stream, the richer keyframes and the richer passages are kept. The two are compared
separately, since one copy may be partly evicted and the other never transcribed. What was forgotten
here stays out, and nothing here is lost because it was forgotten there.
"""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations, count
from pathlib import Path

import numpy as np

from mmmem.config.presets import load_settings
from mmmem.config.settings import Settings
from mmmem.errors import InputError, name_some
from mmmem.io.terminal import Progress
from mmmem.store.forgetting import forget_span
from mmmem.store.store import Store
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers.tracks import OBJECTS_PASS
from mmmem.types import Origin, TimeRange

log = logging.getLogger(__name__)

# The origins in a group replace each other. Subtitles weigh more than a transcript as long.
_RIVALS: list[dict[Origin, int]] = [{"subtitle": 2, "speech": 1}, {"screen": 1}]
_SAME_EMBEDDING = 0.98
_OUTSIDE = """stream = ?1 AND time <= ?2 AND NOT EXISTS
    (SELECT 1 FROM json_each(?3) WHERE time <= value ->> 1 AND end_time > value ->> 0)"""
_IMAGES = f"""SELECT count(*), total(length(jpeg)),
        (SELECT count(*) FROM texts WHERE origin = 'caption' AND {_OUTSIDE})
    FROM keyframes JOIN pictures ON keyframe = id WHERE {_OUTSIDE}"""
_WORDS = f"""SELECT total(length(text)), count(key), total(length(jpeg))
    FROM texts LEFT JOIN text_keys USING (id) WHERE {_OUTSIDE} AND origin = ?4"""


def merge(store: Store, other: Store) -> None:
    """Commits each stream, or all that share a world, at once. The caller holds the ingest lock."""
    with other.snapshot():
        groups, twins = defaultdict(list), []
        for stream in other.streams.all():
            if twin := _twin(store, other, stream):
                twins.append((stream, twin))
            elif not (stream.fingerprint and store.budget.is_evicted(stream.fingerprint)):
                groups[stream.world or stream.id].append(stream)
        with store.database.transaction():
            agree_on_models(store, other)
            store.names.copy_of(other, None, None)
        known, enriched = list[str](), list[str]()
        for stream, twin in twins:
            with ExitStack() as held, store.write():
                if store.streams.with_id(twin.id):  # the budget may have evicted it
                    is_enriched = _take_richer(other, stream, store, twin, held)
                    (enriched if is_enriched else known).append(twin.name)
                    _copy_edits(other, stream, store, twin)
        store.states.consolidate_if_discarded()
        if known:
            log.info("Already in the memory: %s", name_some(known))
        if enriched:
            log.info("Taken from the richer copy: %s", name_some(enriched))
        settings = load_settings(remembered=store.meta.settings())
        with Progress(f"Merging {other.folder}", len(groups), "streams") as bar:
            for group in groups.values():
                with ExitStack() as held, store.write():
                    _add_group(store, other, group, settings, held)
                bar.advance()
        store.names.drop_names_without_examples()


@contextmanager
def opened_together(folders: Sequence[str | Path], *beside: Store) -> Iterator[list[Store]]:
    """Opens the memories, and refuses those with incompatible models before any is merged."""
    with ExitStack() as held:
        paths = (Path(folder).expanduser() for folder in folders)
        stores = [held.enter_context(Store(path, create=False, migrate=False)) for path in paths]
        for first, second in combinations([*beside, *stores], 2):
            _check_same_models(first, second)
        yield stores


def _check_same_models(store: Store, other: Store) -> None:
    ours, theirs, folder = store.meta.encoder(), other.meta.encoder(), other.folder
    if ours and theirs and not ours.is_compatible(theirs):
        raise InputError(f"{folder} was encoded by {theirs}, not {ours}; reindex one of them first")
    for kind, mine, its in (
        ("words", store.meta.sentence_model(), other.meta.sentence_model()),
        ("sounds", store.meta.sound_model(), other.meta.sound_model()),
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
        store.meta.note_first_embeddings(encoder, settings)
    if model := other.meta.sentence_model():
        store.meta.set_sentence_model(model)
    if model := other.meta.sound_model():
        store.meta.set_sound_model(model)
    if model := other.meta.latent_model():
        store.meta.set_latent_model(model)


def _twin(store: Store, other: Store, stream: Stream) -> Stream | None:
    """Returns this memory's copy of the other's stream, if it has one."""
    if stream.fingerprint:
        retagged = (e for e in store.streams.versions_of(stream) if stream.is_retagged(e))
        return store.streams.with_any(other.streams.fingerprints(stream)) or next(retagged, None)
    cameras = store.streams.observed()
    return next((each for each in cameras if _is_one_camera(store, each, other, stream)), None)


def _is_one_camera(store: Store, ours: Stream, other: Store, theirs: Stream) -> bool:
    """Compares times and slots, or keyframes if forgetting has changed the slots of either."""
    if (ours.started_at, ours.first_time) != (theirs.started_at, theirs.first_time):
        return False
    is_as_long = (ours.last_time, ours.frames_seen) == (theirs.last_time, theirs.frames_seen)
    if store.marks.of(ours.id, "forgotten") or other.marks.of(theirs.id, "forgotten"):
        if (agree := _keyframes_agree(store, ours, other, theirs)) is not None:
            return agree
        return is_as_long or ours.started_at is not None or ours.name == theirs.name

    def slots(its: Store, each: Stream) -> object:
        return [(s.time, s.mean.tolist()) for s in its.states.slots(each)]

    return is_as_long and slots(store, ours) == slots(other, theirs)


def _copy_edits(other: Store, theirs: Stream, store: Store, ours: Stream) -> None:
    """Copies notes, experiences, sounds, examples and pins, and warns of what is not copied."""
    store.texts.copy_notes(other, theirs, ours)
    for tier in store.experiences, store.sounds, store.names:
        tier.copy(other, theirs, ours, 0)
    for start, end in other.marks.of(theirs.id, "pinned"):
        store.marks.add(ours.id, "pinned", start, end)
    if set(other.marks.of(theirs.id, "forgotten")) - set(store.marks.of(ours.id, "forgotten")):
        log.warning("Part of %s is forgotten there, and stays here until you forget it", ours.name)
    if theirs.end_time > (store.streams.with_id(ours.id) or ours).end_time:
        message = "There is more of %s there, which is not added, since this copy is the richer"
        log.warning(message, ours.name)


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
        store.budget.check_room(settings, [ours.name])
        versions = [each for each in store.streams.versions_of(ours) if each.is_as_long_as(ours)]
        store.streams.save(ours)
        if other.budget.is_thinned(theirs):
            store.budget.note_thinned([ours.id], restorable=True)
        store.copy_stream(other, theirs, ours)
        for name, how, position in other.passes.of(theirs.id):
            if name != OBJECTS_PASS:
                store.passes.advance(ours.id, name, how, position)
        for version in versions:
            _forget_again(store, ours, store.marks.of(version.id, "forgotten"))
        if ours.complete and ours.frames_seen:
            store.states.consolidate(store.states.slots(ours), settings.abstract)


def _free_world(store: Store, world: str) -> str:
    """Two memories may use one name for different places."""
    taken = {stream.world for stream in store.streams.all()}
    if world not in taken:
        return world
    free = next(name for number in count(2) if (name := f"{world} ({number})") not in taken)
    log.warning("Both have a world %r; the added one is %r, with a map of its own", world, free)
    return free


def _take_richer(other: Store, theirs: Stream, store: Store, ours: Stream, held: ExitStack) -> bool:
    """Returns whether it took anything. It runs in a transaction, and `held` keeps its locks."""
    if not (ours.fingerprint or _keyframes_agree(store, ours, other, theirs)):
        return False  # they may be two cameras
    forgotten = store.marks.of(ours.id, "forgotten")

    def measures(sql: str, until: float, *more: str) -> list[tuple[float, ...]]:
        pairs = (other, theirs), (store, ours)
        outside = until, json.dumps(forgotten), *more
        return [each.database.run(sql, stream.id, *outside)[0] for each, stream in pairs]

    is_changed = False
    its, own = measures(_IMAGES, ours.last_time)
    is_longer = theirs.end_time > ours.end_time
    is_richer = its > own or (is_longer and its[0] >= own[0])
    its_forgotten = other.marks.of(theirs.id, "forgotten")
    if is_richer and theirs.end_time >= ours.end_time and _lie_within(its_forgotten, forgotten):
        if not ours.fingerprint:
            held.enter_context(store.locks.for_stream(ours.name))
        ours, is_changed = _take_frames(other, theirs, store, ours), True
    for weights in _RIVALS:
        parts = (weight * np.array(measures(_WORDS, math.inf, e)) for e, weight in weights.items())
        its_words, own_words = np.sum(list(parts), axis=0).tolist()
        if its_words > own_words and _lie_within(its_forgotten, forgotten):
            for origin in weights:
                _take_words(other, theirs, store, ours, origin)
            is_changed = True
    if is_changed:
        _forget_again(store, ours, forgotten)
        store.meta.count_rewrite()
    return is_changed


def _keyframes_agree(store: Store, ours: Stream, other: Store, theirs: Stream) -> bool | None:
    """Whether two streams match wherever both have a keyframe, or None if that is nowhere."""
    own, its = store.keyframes.of_stream(ours), other.keyframes.of_stream(theirs)
    _, rows, its_rows = np.intersect1d(own.time, its.time, return_indices=True)
    if not rows.size:
        return None
    similarities = (own.embeddings(rows) * its.embeddings(its_rows)).sum(axis=1)
    return bool(similarities.min() > _SAME_EMBEDDING)


def _forget_again(store: Store, stream: Stream, spans: Sequence[TimeRange]) -> None:
    """Forgets the time ranges in rows that were just copied, before they are committed."""
    if spans:
        store.database.run("PRAGMA secure_delete = ON")
        for span in spans:
            forget_span(store, Stretch(stream, *span))
        store.texts.rebuild_index()


def _lie_within(spans: Sequence[TimeRange], others: Sequence[TimeRange]) -> bool:
    return all(any(a <= start and end <= b + 1e-6 for a, b in others) for start, end in spans)


def _take_frames(other: Store, theirs: Stream, store: Store, ours: Stream) -> Stream:
    taken = replace(
        theirs,
        id=ours.id,
        name=ours.name,
        path=ours.path or theirs.path,
        started_at=ours.started_at or theirs.started_at,
        world=ours.world or theirs.world,
        camera=ours.camera or theirs.camera,
        last_write=store.streams.next_write(),
    )
    if ours.fingerprint and ours.fingerprint != theirs.fingerprint:
        store.streams.add_earlier_fingerprint(ours.id, ours.fingerprint)
    store.clear_frames(ours)
    store.streams.save(taken)
    for tier in store.tiers:
        if tier.follows_frames:
            tier.copy(other, theirs, taken, 0)
    store.budget.note_whole(taken)
    if other.budget.is_thinned(theirs):
        store.budget.note_thinned([taken.id], restorable=True)
    store.meta.discard_consolidated_slots()
    return taken


def _take_words(other: Store, theirs: Stream, store: Store, ours: Stream, origin: Origin) -> None:
    store.texts.remove(ours.id, origin)
    store.passes.reset(ours.id, origin)
    store.texts.copy_of(other, theirs, ours, [origin])
    for name, how, position in other.passes.of(theirs.id):
        if name.split()[0] == origin:
            store.passes.advance(ours.id, name, how, position)
