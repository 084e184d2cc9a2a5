"""Chooses the frames that the video-LLM is shown for a question."""

from collections.abc import Sequence

from mmmem.backends.models import Models
from mmmem.qa.anchoring import Prefer
from mmmem.qa.ordering import option_in_order
from mmmem.qa.picks import Pick, at_one_end, beside, best_frames, by_options, by_time, last_seen
from mmmem.qa.routing import Route, route
from mmmem.recall.fifo import fifo_moment
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores, score
from mmmem.settings import AnswerSettings, Settings
from mmmem.store.texts import EventId
from mmmem.values import Moment, Query


def gather(
    scope: Scope,
    question: str,
    options: Sequence[str],
    models: Models,
    settings: Settings,
    prefer: Prefer = None,
) -> tuple[list[tuple[EventId, Moment]], int | None, bool]:
    """The frames, the option that their times prove if they do, and whether a search chose them.

    There are none if nothing is in scope, or if an open question resembles nothing that is.
    """
    if not scope.inside.any():
        return [], None, False
    rules, proven = settings.answer, None
    way, texts = _enabled_route(question, options, rules)
    if way == "whole" and prefer:
        way = "opening" if prefer == "first" else "present"

    def scored(text: str) -> Scores:
        return score(scope, Query(text), models.encoder, settings.recall)

    if way in ("present", "opening", "whole"):
        picks = by_time(scope, way, settings)
        if texts:
            picks += last_seen(scope, scored(texts[0]), picks)
    elif way.endswith("option"):
        found = {text: scored(text) for text in texts}
        picks = by_options(scope, way, list(found.values()), rules.retrieved_frames)
        if way == "each option" and len(picks) == len(found):
            positions = {
                text: scope.position(pick.row)
                for text, pick in zip(found, picks, strict=True)
                if found[text].matches[pick.row]
            }
            proven = option_in_order(options, positions)
    else:
        scores = scored(texts[0])
        if not options and scores.fused[scope.inside].max() < rules.min_similarity:
            return [], None, True
        picks = []
        if way != "moment":
            picks = beside(scope, way, scores, list(map(scored, options)), rules.retrieved_frames)
        among = at_one_end(scope, scores, prefer == "first") if prefer else None
        picks = picks or best_frames(scope, scores, rules.retrieved_frames, among)
    frames = [(scope.event_of(pick.row), _as_moment(scope, pick)) for pick in picks]
    return frames, proven, way == "moment"


def _enabled_route(question: str, options: Sequence[str], rules: AnswerSettings) -> Route:
    chosen = route(question, options)
    enabled = {
        "present": rules.recent_frames,
        "opening": rules.recent_frames,
        "whole": rules.coverage_frames,
        "moment": True,
    }
    return chosen if enabled.get(chosen.way, rules.order) else Route("moment", [question])


def _as_moment(scope: Scope, pick: Pick) -> Moment:
    if pick.tier == "spatial":
        return fifo_moment(scope, pick.row)
    rows = scope.table.event_rows(pick.row).tolist() if pick.tier == "abstract" else ()
    return scope.moment(pick.row, pick.score, rows, pick.tier)
