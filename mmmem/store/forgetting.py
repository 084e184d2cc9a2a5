"""Removes time ranges or whole streams from every tier, every cached copy and the file's bytes.

The cache goes first and the memory last, so an interrupted call can be repeated. Once the memory
has committed, the next program to open it scrubs what is left in the file.
"""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from mmmem.errors import InputError, StoreError, UnconfirmedError, name_some
from mmmem.sources.addresses import remove_download
from mmmem.store import cache
from mmmem.store.budget import listed
from mmmem.store.cache import TOKENS_FOLDER
from mmmem.store.edits import whole_stretch
from mmmem.store.store import Store
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers.texts import DURING

log = logging.getLogger(__name__)

WAITING_EMBEDDINGS = "reindex"
"""The folder in which reindexing keeps the new embeddings until all are ready."""


def with_versions(
    store: Store, spans: Sequence[Stretch], whole: bool, names: Collection[str], of_any_length: bool
) -> list[Stretch]:
    """Adds the same time ranges of the earlier and later versions of each file.

    If `names` has a version by a name of its own, only the versions of the same length are added.
    """
    found = {span.stream.id: span for span in spans}
    for span in spans:
        named, path = span.stream, span.stream.path
        has_own_name = named.name in names and named.name != Path(path or "").name
        is_singled_out = has_own_name or not of_any_length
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


def forget(
    store: Store, spans: Sequence[Stretch], whole: bool, prepare: Callable[[Store, Stretch], None]
) -> None:
    """With `whole`, the streams themselves are removed, names included.

    Otherwise `prepare` is called before each range is removed from a memory or a cached copy.
    """

    def remove(memory: Store, own: Sequence[Stretch]) -> None:
        for span in () if whole else own:
            prepare(memory, span)
        _remove(memory, own, whole)

    with _locked(store, spans, whole):
        copies = list(_cached_copies(store, spans, whole))
        for folder, its_spans in copies:
            with Store(folder, create=False) as other:
                for span in its_spans:
                    _check_unpinned(other, span)
        for folder, its_spans in copies:
            with Store(folder, create=False) as other, _locked(other, its_spans, whole):
                remove(other, its_spans)
        if store.folder and any(span.stream.fingerprint for span in spans):
            cache.erase_evaluation()
        for span in spans if whole else ():
            remove_download(span.stream.path)
        remove(store, spans)


def finish_forgetting(store: Store) -> bool:
    """Scrubs the memory and the cached ones, and returns whether any needed it."""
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
    """Runs when a memory is opened, without waiting. Returns whether a scrub was pending."""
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
    """Wipes deleted data from free pages, the log and the caches. It is safe to run again."""
    if store.meta.is_scrubbed():
        return
    erasures, folder = store.meta.erasures(), store.folder
    if folder:
        for part in ["batches", TOKENS_FOLDER] if store.meta.latent_model() else ["batches"]:
            cache.erase(part)
        for derived in folder / TOKENS_FOLDER, folder / WAITING_EMBEDDINGS:
            if derived.exists():
                shutil.rmtree(derived)
    store.index.files.sweep()
    store.files.sweep()
    store.database.run("VACUUM")
    if not store.database.empty_log():
        raise StoreError(
            f"it is forgotten, but a program that reads {folder} keeps old pages on disk; "
            "run the command again when that has finished"
        )
    store.files.cut_forgotten(store.streams, store.marks)
    store.meta.set_scrubbed(erasures)


def erase_note(store: Store, note: int) -> None:
    with store.locks.for_erasing():
        with store.erasing():
            store.texts.remove_note(note)
            store.index.files.withdraw(kind="texts")
        scrub(store)


def erase_name(store: Store, name: str, example: int | None) -> None:
    if not (known := store.names.named(name)):
        raise InputError(f"{name!r} has not been taught; `mmmem teach TARGET` lists the names")
    if not (numbers := [each.id for each in known.examples if example in (None, each.id)]):
        raise InputError(f"{name!r} has no example {example}; `mmmem teach TARGET` lists them")
    with store.locks.for_erasing():
        with store.erasing():
            store.names.remove(numbers)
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
    """Changes all tiers in one transaction."""
    with store.locks.for_erasing(), store.erasing():
        store.index.files.withdraw([span.stream.id for span in spans])
        for span in spans:
            _check_unpinned(store, span)
            if whole:
                store.worlds.forget(span)  # what it saw may now belong to another stream
                for tier in store.tiers:
                    tier.clear(span.stream)
                store.files.remove(store.files.of(span.stream), span.stream.packets)
                store.streams.remove(span.stream)
            else:
                forget_span(store, span)
        store.meta.discard_consolidated_slots()


def _cached_memories(store: Store) -> Iterator[Store]:
    """Yields each open until the next is requested. A memory in RAM has no cached copies."""
    own = store.folder
    for folder in cache.memories() if own else ():
        if own and not folder.samefile(own):
            try:
                other = Store(folder, create=False)
                other.streams.all()  # so that damage shows here
            except StoreError as error:
                log.warning("The cached memory %s may still hold it: %s", folder, error)
                continue
            with other:
                yield other


def _cached_copies(
    store: Store, spans: Sequence[Stretch], whole: bool
) -> Iterator[tuple[Path, list[Stretch]]]:
    """Finds the same ranges in the memories that were cached when a file was queried directly."""
    by_stream = {span.stream.id: span for span in spans if span.stream.fingerprint}
    for other in _cached_memories(store) if by_stream else ():
        found = [
            _same_span(other, theirs, span, whole)
            for theirs in other.streams.all()
            for ours in store.streams.recordings_like(theirs, other.streams.fingerprints(theirs))
            if (span := by_stream.get(ours.id))
        ]
        if found and other.folder:
            yield other.folder, found


def _removal(store: Store, spans: Sequence[Stretch]) -> str:
    """Describes what forgetting the ranges would remove."""
    counts: Counter[str] = Counter()
    keyframes = "SELECT count(*) FROM keyframes WHERE stream = ? AND time BETWEEN ? AND ?"
    texts = f"""SELECT CASE origin WHEN 'caption' THEN 'caption' WHEN 'note' THEN 'note'
                       WHEN 'correction' THEN 'note' ELSE 'passage' END, count(*)
                FROM texts WHERE {DURING} GROUP BY 1"""
    extent = f"SELECT min(time), max(end_time) FROM texts WHERE {DURING} AND origin != 'caption'"
    overhanging = []
    for span in spans:
        during = span.stream.id, span.start, span.last_instant()
        counts["keyframe"] += store.database.value(keyframes, *during)
        if examples := store.names.count_during(span):
            counts["taught example"] += examples
        counts.update(dict(store.database.run(texts, *during)))
        ((first, last),) = store.database.run(extent, *during)
        if first is not None and max(span.start - first, last - span.end) >= 1:
            overhanging.append(str(Stretch(span.stream, first, last)))
    held = listed([f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items()])
    whole = f", including all the words of {name_some(overhanging)}" * bool(overhanging)
    return f"forgetting {name_some(list(map(str, spans)))} would remove {held}{whole}"


def _same_span(store: Store, stream: Stream, span: Stretch, whole: bool) -> Stretch:
    return whole_stretch(store, stream) if whole else span._replace(stream=stream)


def _check_unpinned(store: Store, span: Stretch) -> None:
    for start, end in store.marks.of(span.stream.id, "pinned"):
        is_inside = span.start <= start <= end <= span.end or start <= span.start <= span.end <= end
        if is_inside or (start < span.end and span.start < end):
            pinned = Stretch(span.stream, start, end)
            raise InputError(f"{pinned} is pinned; take that back with `pin --remove` first")


def forget_span(store: Store, span: Stretch) -> None:
    """Removes a time range from every tier of its stream. The caller has begun a transaction."""
    store.marks.add(span.stream.id, "forgotten", span.start, span.last_instant())
    for tier in store.tiers:
        tier.forget(span)
