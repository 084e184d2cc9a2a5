"""Narrows the view of a large memory to the time ranges that the index and word search propose."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mmmem.backends.models import Models
from mmmem.retrieval.frames import IMAGE_SPREAD, ranking_background
from mmmem.retrieval.names import taught_in
from mmmem.retrieval.view import View
from mmmem.store.index.index import FRAMES, PASSAGES, Entries, Kind
from mmmem.store.tiers.texts import content_words
from mmmem.types import Floats, RGBImage

Instant = tuple[int, float]
"""A stream's id and a time."""
_REACH_SECONDS = 30
_MIN_CANDIDATES, _CANDIDATES_PER_MOMENT, _MAX_CANDIDATES = 512, 32, 8192
_SPARE, _MAX_EDGES = 3, 8
_MAX_TEXTS = 2000


def shortlist(
    view: View,
    texts: Sequence[str],
    image: RGBImage | None,
    models: Models,
    k: int,
    also: Iterable[Instant] = (),
) -> View:
    """Keeps enough for `k` moments of each text, and the surroundings of the instants in `also`."""
    if not view.is_large:
        return view
    instants, store = list(also), view.store
    embeddings = list(models.encoder.encode_texts(texts)) if texts and store.meta.encoder() else []
    embeddings = [each - ranking_background(models.calibration) for each in embeddings]
    if image is not None:
        embeddings += list(models.encoder.encode_pictures([image])[0])
    if image is not None and texts:  # a moment must match both
        embeddings.append(embeddings[0] + embeddings[-1] / IMAGE_SPREAD)
    for taught in filter(None, (taught_in(store, text) for text in texts)):
        for each in () if taught.is_a_sound else taught.shown:
            usual = 0 if each.context is None else each.context / 2
            embeddings += [each.frames.mean(axis=0) - usual] * (not each.is_wrong)
    for embedding in embeddings:
        instants += _nearest(view, FRAMES, embedding, k)
    if texts and image is None and (model := store.meta.sentence_model()):
        for embedding in models.sentences(model).encode_texts(texts):
            instants += _nearest(view, PASSAGES, embedding, k)
    for text in texts:
        instants += _by_words(view, text, k)
    # The keyframe of a still scene may have begun long before the filter's edge.
    edges = ((s, a) for s, (a, _) in view.windows.items() if 0 < a < view.streams[s].end_time)
    instants += islice(edges, _MAX_EDGES)
    return view.narrowed(
        (stream, time - _REACH_SECONDS, time + _REACH_SECONDS) for stream, time in instants
    )


def _nearest(view: View, kind: Kind, embedding: Floats, k: int) -> list[Instant]:
    count = min(_MAX_CANDIDATES, max(_MIN_CANDIDATES, _CANDIDATES_PER_MOMENT * k))
    entries = view.store.index.nearest(kind, embedding, count, partial(_allowed, view))
    return list(islice(_spaced_out(entries[["stream", "time"]].tolist()), k + _SPARE))


def _by_words(view: View, text: str, k: int) -> list[Instant]:
    """Finds the texts with all the words, and those with any of the rare words."""
    texts, words = view.store.texts, content_words(text) or [text]
    rare = [word for word in words if 0 < texts.count_with(word) <= _MAX_TEXTS]
    found: list[Instant] = []
    for terms, operator in (words, "AND"), (rare, "OR"):
        ranges = texts.spans_with(terms, operator, list(view.streams), _MAX_TEXTS) if terms else []
        inside = ((s, start) for s, start, end in ranges if view.overlaps(s, start, end))
        found += islice(_spaced_out(inside), k + _SPARE)
    return found


def _spaced_out(instants: Iterable[Instant]) -> Iterator[Instant]:
    taken: list[Instant] = []
    for stream, time in instants:
        if all(stream != other or abs(time - then) > _REACH_SECONDS / 2 for other, then in taken):
            taken.append((stream, time))
            yield stream, time


def _allowed(view: View, entries: Entries, streams: NDArray[np.int32]) -> NDArray[np.bool_] | bool:
    windows = np.array([view.windows.get(each, (np.inf, -np.inf)) for each in streams.tolist()])
    if (windows[:, 0] > windows[:, 1]).all():
        return False
    near = view.query.near
    if not near and (windows == (-np.inf, np.inf)).all():
        return True
    edges, times = windows[np.searchsorted(streams, entries["stream"])], entries["time"]
    mask = (times >= edges[:, 0] - 1) & (times <= edges[:, 1])
    if near:
        away = np.linalg.norm(entries["position"][:, : len(near)] - near, axis=1)
        mask &= away <= view.query.radius
    return np.asarray(mask)
