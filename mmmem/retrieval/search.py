"""One list of moments from the keyframes and the text tier."""

import logging
from collections.abc import Iterator
from itertools import islice

from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.frames import Scores, hits, score
from mmmem.retrieval.rejection import is_accepted
from mmmem.retrieval.shortlist import shortlist
from mmmem.retrieval.text import best_passages
from mmmem.retrieval.view import View, tell_coverage, view_of
from mmmem.store.store import Store
from mmmem.types import Moment, Passage, Query

log = logging.getLogger(__name__)

# Small, so that chatter over a frame does not take the frame's place.
_SHARE_OF_A_FRAME = 0.25
_FEWEST_PASSAGES = 10


def search(
    store: Store, query: Query, models: Models, settings: RecallSettings, k: int, always: bool
) -> list[Moment]:
    with view_of(store, query) as view:
        view = shortlist(view, [query.text] if query.text else [], query.picture, models, k)
        moments = find_moments(view, query, models, settings, k, always)
    if view.streams and not (
        moments or any(view.overlaps(s.id, 0, s.expected_end) for s in view.streams.values())
    ):
        log.info("Nothing was recorded at that time; `info` shows each source's length")
    tell_coverage(view)
    store.budget.note_uses(moments[:1])
    return moments


def find_moments(
    view: View, query: Query, models: Models, settings: RecallSettings, k: int, always: bool = False
) -> list[Moment]:
    """Best first. With an example picture, only what is seen counts."""
    scores = score(view, query, models.encoder, settings) if view.inside.any() else None
    seen = list(islice(_seen(view, query, scores, models, settings, always), k))
    if query.text is None or query.picture is not None:
        return seen
    passages = best_passages(view, query.text, models, settings, max(2 * k, _FEWEST_PASSAGES))
    said = []
    for each in passages:
        if each.relevance >= settings.min_meaning:
            total = each.score + _support(view, each.passage, scores, settings)
            said.append(view.passage_moment(each.passage, total))
        elif always:  # words that do not match go after every frame that does
            total = each.score - (settings.sure_similarity - settings.min_text_similarity)
            said.append(view.passage_moment(each.passage, total))
    # A correction is also the text of its event's frames.
    moments = sorted([*said, *seen], key=lambda moment: -moment.score)
    return [each for n, each in enumerate(moments) if not _repeats(each, moments[:n])][:k]


def _seen(
    view: View,
    query: Query,
    scores: Scores | None,
    models: Models,
    settings: RecallSettings,
    always: bool,
) -> Iterator[Moment]:
    if scores is None:
        return
    if (
        always
        or query.picture is not None
        or is_accepted(view, query.text or "", scores, models.encoder, settings)
    ):
        for hit in hits(view, scores, always):
            yield hit.moment(view)


def _support(
    view: View, passage: Passage, scores: Scores | None, settings: RecallSettings
) -> float:
    """What words gain from a frame that shows the same while they are said."""
    if scores is None:
        return 0
    table = view.table
    meanwhile = view.inside & (table.stream == view.stream_named(passage.source).id)
    meanwhile &= (table.start <= passage.end) & (table.end > passage.start)
    leads = scores.fused[meanwhile] - settings.sure_similarity
    return _SHARE_OF_A_FRAME * float(leads.max(initial=0))


def _repeats(moment: Moment, better: list[Moment]) -> bool:
    """As subtitles do that are also burnt into the picture."""
    words = moment.text.casefold().split()
    return moment.origin != "caption" and any(
        (each.source, each.text.casefold().split()) == (moment.source, words)
        and each.start <= moment.end
        and moment.start <= each.end
        for each in better
    )
