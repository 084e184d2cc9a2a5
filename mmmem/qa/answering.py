"""Answers a question: route it, pick the evidence, caption that, ask the video-LLM."""

import logging
from collections.abc import Callable, Sequence

from mmmem.backends.models import Models
from mmmem.errors import StoreError
from mmmem.qa.captions import caption_events
from mmmem.qa.choice import choose
from mmmem.qa.evidence import as_moment, pick_by_similarity, pick_by_time
from mmmem.qa.prompt import show
from mmmem.qa.routing import route
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import score
from mmmem.settings import Settings
from mmmem.values import Answer, Moment, Query

log = logging.getLogger(__name__)

NOT_SEEN = "I did not see that."

OnText = Callable[[str], None]


def answer(
    scope: Scope,
    query: Query,
    options: Sequence[str],
    models: Models,
    settings: Settings,
    on_text: OnText | None,
) -> Answer:
    assert query.text is not None
    evidence = _gather(scope, query, models, settings, may_abstain=not options)
    shown = show(evidence, with_captions=True)
    if options:
        rotations = settings.answer.option_rotations
        choice = choose(models.video_llm, shown, query.text, options, rotations)
        result = Answer(options[choice], choice, False, evidence)
    elif evidence:
        text = models.video_llm.generate([*shown, query.text], settings.answer.max_tokens, on_text)
        return Answer(text, None, False, evidence)
    else:
        result = Answer(NOT_SEEN, None, True, [])
    if on_text:
        on_text(result.answer)
    return result


def _gather(
    scope: Scope, query: Query, models: Models, settings: Settings, may_abstain: bool
) -> list[Moment]:
    if not scope.inside.any():
        return []
    way, scores = route(query.text or ""), None
    if way == "moment":
        scores = score(scope, query, models.encoder, settings.recall)
        if may_abstain and scores.fused[scope.inside].max() < settings.answer.min_similarity:
            return []
        picks = pick_by_similarity(scope, scores, settings)
    else:
        picks = pick_by_time(scope, way, settings)
    if settings.captions.enabled:
        try:
            caption_events(scope, [pick.row for pick in picks], models, settings.captions)
        except StoreError as error:  # a memory that cannot be written can still answer
            log.warning("Captions are left out: %s", error)
    return [as_moment(scope, pick, scores) for pick in picks]
