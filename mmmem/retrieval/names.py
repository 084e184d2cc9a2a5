"""Finds the taught name in a text, and each time that it was seen or heard."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mmmem.memory.recognition import (
    MATCH,
    FrameRecogniser,
    Occurrences,
    Shown,
    SoundRecogniser,
    agreement,
    trend_of,
)
from mmmem.perception.sounds import Sound
from mmmem.retrieval.name_matching import rest_beside
from mmmem.retrieval.view import View
from mmmem.store.embeddings import EmbeddingTable
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.names import StoredExample, StoredName
from mmmem.types import Example, Floats, Moment, Name

_CONTEXT_SECONDS, _LEAST_CONTEXT_SECONDS, _BLOCK = 600, 2, 1024
_PAUSE_SECONDS, _PAUSE_WHEN_ABSENT, _PAUSE_OF_A_SOUND = 8, 1.5, 2
_WEIGHT_OF_ORDER, _REVERSED, _NEAREST = 0.5, -0.25, 0.9


@dataclass(frozen=True, eq=False)
class Taught:
    store: Store
    stored: StoredName
    rest: str = ""
    """The other words of the text that named it, as "sofa" in "Rex on the sofa"."""

    @property
    def is_a_sound(self) -> bool:
        return self.stored.kind == "sound"

    @cached_property
    def shown(self) -> list[Shown]:
        return [self._shown(each) for each in self.stored.examples]

    @cached_property
    def right_embeddings(self) -> Floats:
        return np.vstack([each.embeddings for each in self.stored.examples if not each.is_wrong])

    def sound_recogniser(self) -> SoundRecogniser:
        wrong = [each.embeddings[0] for each in self.stored.examples if each.is_wrong]
        return SoundRecogniser(self.right_embeddings, wrong)

    def occurrences(self) -> Occurrences:
        pauses = (
            (_PAUSE_OF_A_SOUND,) * 2 if self.is_a_sound else (_PAUSE_SECONDS, _PAUSE_WHEN_ABSENT)
        )
        return Occurrences(*pauses)

    def is_marked_wrong(self, stream: int, time: float) -> bool:
        wrong = (e for e in self.stored.examples if e.is_wrong and e.stream == stream)
        return any((each.start or 0) <= time < (each.end or 0) for each in wrong)

    def _shown(self, example: StoredExample) -> Shown:
        """The context is read now and never stored, so it holds nothing that was forgotten."""
        start, end, context = example.start or 0, example.end or 0, None
        if example.stream is not None:
            edges = start - _CONTEXT_SECONDS, end + _CONTEXT_SECONDS
            table = self.store.keyframes.during(example.stream, *edges)
            starts, ends = table.start.clip(*edges), table.end.clip(*edges)
            outside = ends - starts - (ends.clip(start, end) - starts.clip(start, end))
            if outside.sum() >= _LEAST_CONTEXT_SECONDS:
                context = (outside / outside.sum()).astype("f4") @ table.embeddings(slice(None))
        seconds = end - start if self.stored.kind == "action" else 0
        return Shown(example.embeddings, seconds, context, example.is_wrong)


def taught_in(store: Store, text: str) -> Taught | None:
    """The name that the text means most fully. A sound must be all that the text names."""
    found = []
    for name, kind in store.names.kinds().items():
        if (rest := rest_beside(name, text, kind == "sound")) == "" or (rest and kind != "sound"):
            found.append((len(rest.split()), name.casefold() not in text.casefold(), name, rest))
    stored = store.names.named(min(found)[2]) if found else None
    return stored and Taught(store, stored, min(found)[3])


def listed_names(store: Store) -> list[Name]:
    def example(each: StoredExample) -> Example:
        stream = store.streams.with_id(each.stream or 0)
        return Example(
            each.id, stream.name if stream else None, each.start, each.end, each.is_wrong
        )

    return [Name(name, kind, list(map(example, own))) for name, kind, own in store.names.all()]


def scores_of(recogniser: FrameRecogniser, table: EmbeddingTable, rows: NDArray[np.intp]) -> Floats:
    """`rows` are the next keyframes of the recogniser's stream."""
    blocks = np.array_split(rows, 1 + len(rows) // _BLOCK)
    parts = (
        (table.start[b], table.embeddings(b), [*map(table.crop_embeddings, b)]) for b in blocks
    )
    return np.concatenate([recogniser.scores(*each) for each in parts])


def frame_scores(view: View, taught: Taught) -> Floats:
    """The online score of each keyframe in the view's table."""
    table, scores = view.table, np.full(len(view.inside), -1, np.float32)
    for stream in np.unique(table.stream[view.inside]):
        rows = np.flatnonzero(table.stream == stream)
        scores[rows] = scores_of(FrameRecogniser(taught.shown), table, rows)
    for each in taught.stored.examples:
        if each.is_wrong and each.stream:
            is_during = (table.start >= (each.start or 0)) & (table.start < (each.end or 0))
            scores[is_during & (table.stream == each.stream)] = -1
    return scores


def occurrences_of(
    view: View,
    taught: Taught,
    always: bool = False,
    among: NDArray[np.bool_] | None = None,
    slack: float = 0,
) -> list[Moment]:
    """Each time that it was seen or heard, the clearest first.

    `among` limits the keyframes, and a sound may score `slack` below a match.
    """
    if taught.is_a_sound:
        found = [
            m
            for stream in view.streams.values()
            for m in _heard(view, stream, taught, always, slack)
        ]
    else:
        scores = np.where(view.inside if among is None else among, frame_scores(view, taught), -1)
        found = list(_seen(view, taught, scores, _lift(scores) if always else 0))
    return sorted(found, key=lambda each: -each.score)


def _lift(scores: Floats) -> float:
    """What makes the best tenth of the scores match."""
    return max(0.0, MATCH + 1e-4 - float(np.quantile(scores, _NEAREST))) if len(scores) else 0


def _seen(view: View, taught: Taught, scores: Floats, lift: float) -> Iterator[Moment]:
    table, right = view.table, [each for each in taught.shown if not each.is_wrong]
    lead = max((each.window - 1 for each in right if each.is_directed), default=0)
    for stream in np.unique(table.stream[view.inside]).tolist():
        counter, runs, rows = taught.occurrences(), defaultdict(list), view.rows_of(stream)
        for row, before in zip(rows.tolist(), [0, *table.end[rows[:-1]]], strict=False):
            if table.start[row] > before + 1:  # a gap, or what a large memory has not read
                counter.sees(before, -1)
            if counter.sees(table.start[row], scores[row] + lift):
                runs[counter.count].append(row)
        for run in runs.values():
            best, start, end = (
                max(run, key=scores.__getitem__),
                table.start[run[0]],
                table.end[run[-1]],
            )
            if lead:  # a change is recognised at its end, and is over then
                start, end = max(0, table.start[best] - lead), min(end, table.start[run[-1]] + 1)
            order = max(_order(view, rows, start, end, each) for each in right)
            if order > _REVERSED or lift:
                score = float(scores[best]) + _WEIGHT_OF_ORDER * order
                yield view.moment_over(
                    stream, min(start, table.start[run[0]]), end, table.time[best], score
                )


def _order(view: View, rows: NDArray[np.intp], start: float, end: float, example: Shown) -> float:
    """How well the occurrence changes as the example does, from -1 to 1."""
    # A reversal stops matching as soon as it shows its direction, so the time after it counts too.
    length = max(end - start, min(example.seconds, view.table.end[rows[-1]] - start))
    instants = start + np.linspace(0, max(0, length - 1), len(example.frames))
    places = (np.searchsorted(view.table.start[rows], instants + 0.001) - 1).clip(0)
    return float(agreement(trend_of(view.table.embeddings(rows[places])), example.trend))


def _heard(
    view: View, stream: Stream, taught: Taught, always: bool, slack: float
) -> Iterator[Moment]:
    if not (sounds := view.store.sounds.between(stream.id)):
        return
    scores = taught.sound_recogniser().scores(np.array([each.embedding for each in sounds]))
    counter, runs = taught.occurrences(), defaultdict(list)
    lift = max(slack, _lift(scores) if always else 0)
    for number, sound in enumerate(sounds):
        is_wanted = view.holds(stream.id, sound.start, sound.end)
        is_wanted = is_wanted and not taught.is_marked_wrong(stream.id, sound.start + 0.5)
        if is_wanted and counter.sees(sound.start, scores[number] + lift):
            runs[counter.count].append(number)
        counter.sees(sound.end, -1)
    for run in runs.values():
        best = max(run, key=scores.__getitem__)
        own = [sounds[number] for number in run]
        yield sound_moment(view, stream, own, sounds[best], float(scores[best]), taught.stored.name)


def sound_moment(
    view: View, stream: Stream, sounds: Sequence[Sound], best: Sound, score: float, text: str
) -> Moment:
    """Its keyframe is looked up, since the view of a large memory may not hold it."""
    table = view.store.keyframes.shown_at(stream.id, best.start)
    own = View(view.store, view.query, view.streams, view.windows, given_table=table)
    moment = own.moment_over(stream.id, sounds[0].start, sounds[-1].end, best.start, score)
    return replace(moment, tier="sound", text=text, origin="caption", box=None)
