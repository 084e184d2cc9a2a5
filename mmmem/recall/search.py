"""One list of moments from the keyframes and the text tier."""

from collections.abc import Iterator
from itertools import islice

from mmmem.backends.models import Models
from mmmem.recall.hits import hits
from mmmem.recall.no_match import believed
from mmmem.recall.passages import best_passages
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import score
from mmmem.settings import RecallSettings
from mmmem.values import Moment, Query


def find_moments(
    scope: Scope, query: Query, models: Models, rules: RecallSettings, k: int, always: bool = False
) -> list[Moment]:
    """Best first. With an example picture, only what is seen counts."""
    seen = list(islice(_seen(scope, query, models, rules, always), k))
    if query.text is None or query.picture is not None:
        return seen
    said = islice(_said(scope, query.text, models, rules, k, always), k)
    # A correction is also the text of its event's frames.
    moments = sorted([*said, *seen], key=lambda moment: -moment.score)
    return [each for n, each in enumerate(moments) if not _repeats(each, moments[:n])][:k]


def _seen(
    scope: Scope, query: Query, models: Models, rules: RecallSettings, always: bool
) -> Iterator[Moment]:
    if scope.inside.any():
        scores = score(scope, query, models.encoder, rules)
        if always or query.picture is not None or believed(scope, scores, models.encoder, rules):
            for hit in hits(scope, scores, always):
                yield scope.moment(hit.best, hit.score, hit.rows)


def _said(
    scope: Scope, text: str, models: Models, rules: RecallSettings, k: int, always: bool
) -> Iterator[Moment]:
    for heard in best_passages(scope, text, models, rules, 2 * k):
        if always or heard.strength >= rules.min_meaning:
            yield scope.passage_moment(heard.passage, heard.score)


def _repeats(moment: Moment, better: list[Moment]) -> bool:
    """As subtitles do that are also burnt into the picture."""
    words = moment.text.casefold().split()
    return moment.origin != "caption" and any(
        (each.source, each.text.casefold().split()) == (moment.source, words)
        and each.start <= moment.end
        and moment.start <= each.end
        for each in better
    )
