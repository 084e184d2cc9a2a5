"""Searches the keyframes and the text tier, and ranks both in one list of moments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from heapq import merge
from itertools import islice

from mmmem.backends.calibration import PLAUSIBLE, SURE
from mmmem.backends.models import Models
from mmmem.config.presets import load_settings
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.frames import SCALE_WITHOUT_FRAMES, Scores, score, text_scores
from mmmem.retrieval.intervals import seen_objects
from mmmem.retrieval.names import Taught, occurrences_of, taught_in
from mmmem.retrieval.peaks import hits
from mmmem.retrieval.presence import Sought
from mmmem.retrieval.sequences import chains
from mmmem.retrieval.shortlist import shortlist
from mmmem.retrieval.text import best_passages
from mmmem.retrieval.view import View, view_of
from mmmem.store.info import covered
from mmmem.store.store import Store
from mmmem.types import Moment, Passage, Query

log = logging.getLogger(__name__)

# Small, so that chatter during a matching frame does not outrank the frame.
_FRAME_WEIGHT = 0.25
_MIN_PASSAGES = 10
# A list can be read down, so it also holds the sounds that are too doubtful for an alert.
_SLACK = 0.13


def search(
    store: Store,
    query: Query,
    models: Models,
    settings: RecallSettings,
    k: int,
    always: bool,
    steps: Sequence[str] = (),
    label: str | None = None,
) -> list[Moment]:
    """`steps` are the parts of "A, then B", and `label` is the detector's word for the text."""
    with view_of(store, query) as view:
        view = shortlist(view, [query.text, *steps] if query.text else [], query.picture, models, k)
        moments = find_moments(view, query, models, settings, k, always)
        if steps and query.picture is None and view.inside.any():
            of_steps = [score(view, Query(each), models, settings) for each in steps]
            if in_order := list(islice(chains(view, of_steps), k)):
                said = [each for each in moments if each.tier == "text"]
                moments = list(islice(merge(said, in_order, key=lambda each: -each.score), k))
        if label and query.picture is None and not taught_in(store, query.text or ""):
            moments = _with_sightings(view, moments, label)[:k]
    was_recorded = (view.overlaps(s.id, 0, s.expected_end) for s in view.streams.values())
    if view.streams and not (moments or any(was_recorded)):
        log.info("Nothing was recorded at that time; `info` shows each source's length")
    if (share := covered(view.streams.values())) < 1:
        log.info(
            "Ingest has covered %d%% of the footage; of the rest, it has a few frames at most",
            share * 100,
        )
    return moments


def _with_sightings(view: View, moments: list[Moment], label: str) -> list[Moment]:
    """The frames in which the detector has seen it come first, and its other tracks follow."""
    sightings = [each for one in seen_objects(view, label) for each in one.sightings]

    def is_during(moment: Moment, others: Sequence[Moment]) -> bool:
        return any(e.source == moment.source and e.start <= moment.time <= e.end for e in others)

    ordered = [each for each in moments if each.tier == "text" or is_during(each, sightings)]
    for each in sorted(sightings, key=lambda each: -each.score):
        if not any(is_during(listed, [each]) for listed in ordered if listed.tier != "text"):
            ordered.append(each)
    ordered += [each for each in moments if each not in ordered]
    # A detector's confidence is on another scale, so the scores go by rank.
    scores = [each.score for each in moments] or [SCALE_WITHOUT_FRAMES(SURE)]
    return [replace(m, score=scores[min(n, len(scores) - 1)]) for n, m in enumerate(ordered)]


def find_moments(
    view: View, query: Query, models: Models, settings: RecallSettings, k: int, always: bool = False
) -> list[Moment]:
    """Returns the best moments first. With an example image, only frames are searched."""
    if query.picture is None and (taught := taught_in(view.store, query.text or "")):
        return _with_name(view, query.text or "", taught, models, settings, k, always)
    scores = score(view, query, models, settings) if view.inside.any() else None
    return _by_scores(view, query, scores, models, settings, k, always)


def _with_name(
    view: View,
    text: str,
    taught: Taught,
    models: Models,
    settings: RecallSettings,
    k: int,
    always: bool,
) -> list[Moment]:
    """The name's occurrences come first. What its words alone would find follows them."""
    has_frames = view.inside.any() and not taught.is_a_sound
    rest = text_scores(view, taught.rest, models, settings) if taught.rest and has_frames else None
    found = occurrences_of(view, taught, always, rest.matches if rest else None, _SLACK)[:k]
    # An action's words would bring its reversal back, and a pet's name says nothing of its looks.
    is_described = has_frames and (taught.rest or _fits_its_examples(text, taught, models))
    scores = text_scores(view, text, models, settings) if is_described else None
    for each in _by_scores(view, Query(text), scores, models, settings, k, False):
        is_listed = any(e.source == each.source and e.start <= each.time <= e.end for e in found)
        is_wrong = taught.is_marked_wrong(view.stream_named(each.source).id, each.time)
        if each.tier == "text" or not (is_listed or is_wrong):
            found.append(replace(each, score=min([each.score, *(e.score for e in found[-1:])])))
    return found[:k]


def _fits_its_examples(text: str, taught: Taught, models: Models) -> bool:
    if taught.stored.kind != "thing":
        return False
    sought = Sought(text, None, models, load_settings())
    return bool(sought.of(taught.right_embeddings).max() >= SURE)


def _by_scores(
    view: View,
    query: Query,
    scores: Scores | None,
    models: Models,
    settings: RecallSettings,
    k: int,
    always: bool,
) -> list[Moment]:
    seen = [hit.moment(view) for hit in islice(hits(view, scores, always), k)] if scores else []
    if query.text is None or query.picture is not None:
        return seen
    scale, said = scores.scale if scores else SCALE_WITHOUT_FRAMES, []
    for each in best_passages(view, query.text, models, settings, max(2 * k, _MIN_PASSAGES)):
        if each.relevance >= settings.min_meaning:
            significance = each.significance + _frame_bonus(view, each.passage, scores)
            said.append(view.passage_moment(each.passage, scale(significance)))
        elif always:  # a passage that does not match ranks below the frames that do
            significance = each.significance - (SURE - PLAUSIBLE)
            said.append(view.passage_moment(each.passage, scale(significance)))
    # A correction is also the text of its event's frames.
    moments = sorted([*said, *seen], key=lambda moment: -moment.score)
    return [each for n, each in enumerate(moments) if not _repeats(each, moments[:n])][:k]


def _frame_bonus(view: View, passage: Passage, scores: Scores | None) -> float:
    """The significance that a passage gains from a matching frame during its time range."""
    if scores is None:
        return 0
    table = view.table
    meanwhile = view.inside & (table.stream == view.stream_named(passage.source).id)
    meanwhile &= (table.start <= passage.end) & (table.end > passage.start)
    margins = scores.significance[meanwhile] - SURE
    return _FRAME_WEIGHT * float(margins.max(initial=0))


def _repeats(moment: Moment, better: list[Moment]) -> bool:
    """Whether a better moment has the same words then, as with subtitles that are also burnt in."""
    words = moment.text.casefold().split()
    return moment.origin != "caption" and any(
        (each.source, each.text.casefold().split()) == (moment.source, words)
        and each.start <= moment.end
        and moment.start <= each.end
        for each in better
    )
