"""One list of moments from the keyframes and the text tier."""

import logging
from collections.abc import Iterator
from itertools import islice

from mmmem.backends.models import Models
from mmmem.recall.hits import hits
from mmmem.recall.no_match import believed
from mmmem.recall.passages import best_passages
from mmmem.recall.scope import Scope, scope_of, tell_coverage
from mmmem.recall.scoring import Scores, score
from mmmem.recall.shortlist import shortlist
from mmmem.recall.steering import steered
from mmmem.recall.words import content_words
from mmmem.settings import RecallSettings
from mmmem.store.budget import note_uses
from mmmem.store.store import Store
from mmmem.values import Moment, Passage, Query

log = logging.getLogger(__name__)

# Small, so that chatter over a frame does not take the frame's place.
_WORTH_OF_A_FRAME = 0.25
_FEWEST_PASSAGES = 10


def search(
    store: Store, query: Query, models: Models, rules: RecallSettings, k: int, always: bool
) -> list[Moment]:
    timed = steered(store, query)
    query = timed if content_words(timed.text or "") else query
    with scope_of(store, query) as scope:
        shortlist(scope, [query.text] if query.text else [], query.picture, models, k)
        moments = find_moments(scope, query, models, rules, k, always)
    if scope.streams and not (
        moments or any(scope.overlaps(s.id, 0, s.expected_end) for s in scope.streams.values())
    ):
        log.info("Nothing was recorded at that time; `info` shows each source's length")
    tell_coverage(scope)
    note_uses(store, moments[:1])
    return moments


def find_moments(
    scope: Scope, query: Query, models: Models, rules: RecallSettings, k: int, always: bool = False
) -> list[Moment]:
    """Best first. With an example picture, only what is seen counts."""
    scores = score(scope, query, models.encoder, rules) if scope.inside.any() else None
    seen = list(islice(_seen(scope, query, scores, models, rules, always), k))
    if query.text is None or query.picture is not None:
        return seen
    passages = best_passages(scope, query.text, models, rules, max(2 * k, _FEWEST_PASSAGES))
    said = []
    for each in passages:
        if each.strength >= rules.min_meaning:
            worth = each.score + _support(scope, each.passage, scores, rules)
            said.append(scope.passage_moment(each.passage, worth))
        elif always:  # words that do not match go after every frame that does
            worth = each.score - (rules.sure_similarity - rules.min_text_similarity)
            said.append(scope.passage_moment(each.passage, worth))
    # A correction is also the text of its event's frames.
    moments = sorted([*said, *seen], key=lambda moment: -moment.score)
    return [each for n, each in enumerate(moments) if not _repeats(each, moments[:n])][:k]


def _seen(
    scope: Scope,
    query: Query,
    scores: Scores | None,
    models: Models,
    rules: RecallSettings,
    always: bool,
) -> Iterator[Moment]:
    if scores is None:
        return
    if (
        always
        or query.picture is not None
        or believed(scope, query.text or "", scores, models.encoder, rules)
    ):
        for hit in hits(scope, scores, always):
            yield scope.moment(hit.best, hit.score, hit.rows)


def _support(scope: Scope, passage: Passage, scores: Scores | None, rules: RecallSettings) -> float:
    """What words gain from a frame that shows the same while they are said."""
    if scores is None:
        return 0
    table = scope.table
    meanwhile = scope.inside & (table.stream == scope.stream_named(passage.source).id)
    meanwhile &= (table.start <= passage.end) & (table.end > passage.start)
    leads = scores.fused[meanwhile] - rules.sure_similarity
    return _WORTH_OF_A_FRAME * float(leads.max(initial=0))


def _repeats(moment: Moment, better: list[Moment]) -> bool:
    """As subtitles do that are also burnt into the picture."""
    words = moment.text.casefold().split()
    return moment.origin != "caption" and any(
        (each.source, each.text.casefold().split()) == (moment.source, words)
        and each.start <= moment.end
        and moment.start <= each.end
        for each in better
    )
