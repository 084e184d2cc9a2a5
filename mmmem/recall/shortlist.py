"""In a large memory, narrows a scope to the stretches that the index and the words propose."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.models import Models
from mmmem.backends.protocols import Floats
from mmmem.pictures import Picture
from mmmem.recall.fifo import newest_of
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import PICTURE_SPREAD
from mmmem.recall.words import content_words
from mmmem.store.index.entries import FRAMES, PASSAGES, Entries, Kind

Instant = tuple[int, float]
"""A stream's id and a time."""
_REACH_SECONDS, _PRESENT_SECONDS = 30, 3600
_CANDIDATES, _FOR_EACH_MOMENT, _MOST_CANDIDATES = 512, 32, 8192
_SPARE, _MOST_EDGES = 3, 8
_FEW_TEXTS = 2000


def shortlist(
    scope: Scope,
    texts: Sequence[str],
    picture: Picture | None,
    models: Models,
    k: int,
    also: Iterable[Instant] = (),
) -> None:
    """Enough for `k` moments of each text, and the surroundings of `also`."""
    if not scope.is_large:
        return
    instants, store = list(also), scope.store
    keys = list(models.encoder.encode_texts(texts)) if texts and store.meta.encoder() else []
    if picture is not None:
        keys += list(models.encoder.encode_pictures([picture])[0])
    if picture is not None and texts:  # a moment must match both
        keys.append(keys[0] + keys[-1] / PICTURE_SPREAD)
    for key in keys:
        instants += _nearest(scope, FRAMES, key, k)
    if texts and picture is None and (model := store.meta.sentence_model()):
        for key in models.sentences(model).encode_texts(texts):
            instants += _nearest(scope, PASSAGES, key, k)
    for text in texts:
        instants += _by_words(scope, text, k)
    # A still view may have begun long before the filter's edge.
    edges = ((s, a) for s, (a, _) in scope.windows.items() if 0 < a < scope.streams[s].end_time)
    instants += islice(edges, _MOST_EDGES)
    scope.narrow(
        (stream, time - _REACH_SECONDS, time + _REACH_SECONDS) for stream, time in instants
    )


def at_its_end(scope: Scope) -> Scope:
    """For a reader of the FIFO, whose frames may be far apart before a fixed camera."""
    if scope.is_large:
        last = newest_of([stream for stream in scope.streams.values() if stream.frames_seen])
        scope.narrow([(last.id, last.end_time - _PRESENT_SECONDS, np.inf)] if last else [])
    return scope


def _nearest(scope: Scope, kind: Kind, key: Floats, k: int) -> list[Instant]:
    count = min(_MOST_CANDIDATES, max(_CANDIDATES, _FOR_EACH_MOMENT * k))
    entries = scope.store.index.nearest(kind, key, count, partial(_allowed, scope))
    return list(islice(_apart(entries[["stream", "time"]].tolist()), k + _SPARE))


def _by_words(scope: Scope, text: str, k: int) -> list[Instant]:
    """Texts with all the words, and those with the rarest, which count most."""
    texts, words = scope.store.texts, content_words(text) or [text]
    rare = [word for word in words if 0 < texts.count_with(word) <= _FEW_TEXTS]
    found: list[Instant] = []
    for sought, joint in (words, "AND"), (rare, "OR"):
        spans = texts.spans_with(sought, joint, list(scope.streams), _FEW_TEXTS) if sought else []
        inside = ((s, start) for s, start, end in spans if scope.overlaps(s, start, end))
        found += islice(_apart(inside), k + _SPARE)
    return found


def _apart(instants: Iterable[Instant]) -> Iterator[Instant]:
    taken: list[Instant] = []
    for stream, time in instants:
        if all(stream != other or abs(time - then) > _REACH_SECONDS / 2 for other, then in taken):
            taken.append((stream, time))
            yield stream, time


def _allowed(
    scope: Scope, entries: Entries, streams: NDArray[np.int32]
) -> NDArray[np.bool_] | bool:
    windows = np.array([scope.windows.get(each, (np.inf, -np.inf)) for each in streams.tolist()])
    if (windows[:, 0] > windows[:, 1]).all():
        return False
    near = scope.query.near
    if not near and (windows == (-np.inf, np.inf)).all():
        return True
    edges, times = windows[np.searchsorted(streams, entries["stream"])], entries["time"]
    mask = (times >= edges[:, 0] - 1) & (times <= edges[:, 1])
    if near:
        away = np.linalg.norm(entries["position"][:, : len(near)] - near, axis=1)
        mask &= away <= scope.query.radius
    return np.asarray(mask)
