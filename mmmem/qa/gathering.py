"""Runs a plan: narrows the memory to its videos and events, and calls its operation."""

from collections.abc import Callable
from dataclasses import replace

from mmmem.qa.evidence import Evidence, Inquiry, quoted
from mmmem.qa.latent import select_tokens
from mmmem.qa.operations import counting, events, looking, ordering, overview, places, timing
from mmmem.qa.premise import premise_of
from mmmem.qa.scope import TIMED, Scope
from mmmem.qa.videos import in_its_videos
from mmmem.retrieval.intervals import is_fixed_camera
from mmmem.retrieval.view import view_of
from mmmem.types import Intent

Operation = Callable[[Scope], Evidence | None]
"""Returns None if it cannot tell, and the model then looks at the best evidence."""

OPERATIONS: dict[Intent, Operation] = {
    "check": lambda scope: events.check_name(scope) or ordering.check(scope),
    "absent": ordering.which_is_absent,
    "order": ordering.order,
    "when": timing.when,
    "duration": timing.how_long,
    "frequency": timing.how_often,
    "video": timing.which_video,
    "count": counting.count,
    "change": looking.change,
    "describe": overview.describe,
    "list": overview.list_all,
    "steps": overview.steps,
    "compare": overview.compare,
    "summary": overview.summarise,
    "unusual": events.unusual,
    "follow": events.follow_object,
}
_MIN_CONFIDENCE = 0.6


def look(inquiry: Inquiry) -> Evidence:
    notes: list[str] = []
    with view_of(inquiry.store, inquiry.query) as view:
        scope = in_its_videos(Scope(view, inquiry, notes))
        evidence = places.answer_from_the_map(scope) or select_tokens(
            scope.whole_view, scope.inquiry
        )
        if not (evidence or (streams := counting.streams_to_detect(scope))):
            evidence = _run(scope)
    if evidence is None:  # the detector writes its tracks, which it cannot do inside a snapshot
        counting.detect(scope.inquiry, streams)
        with view_of(inquiry.store, scope.inquiry.query) as view:
            evidence = _run(Scope(view, scope.inquiry, notes))
    evidence = evidence.finish() if evidence.finish else evidence
    return evidence._replace(plan=replace(inquiry.plan, found=tuple(dict.fromkeys(notes))))


def _run(whole: Scope) -> Evidence:
    scope, plan = whole.at_its_events(), whole.plan
    may_be_heard = plan.intent == "unusual" or whole.taught(whole.subject)
    if scope is None or not (scope.has_frames or scope.has_words or may_be_heard):
        return Evidence([])
    if scope.missing_events and not (plan.subjects or scope.anchor):
        return Evidence([])
    operation = OPERATIONS.get(plan.intent)
    if not (computed := operation(scope) if operation else None):
        return looking.detail(scope, whole)
    if computed.told and scope.missing_events:
        events = " or ".join(map(quoted, scope.missing_events))
        computed = computed._replace(told=f"I did not find {events}. In all of it: {computed.told}")
    if plan.confidence >= _MIN_CONFIDENCE or (computed.told and scope.taught(scope.subject)):
        is_a_guess = plan.intent == "video" and plan.subjects and not scope.is_seen(scope.subject)
        return _checked(scope, computed) if plan.intent in TIMED or is_a_guess else computed
    if computed.told or computed.proven is not None:
        return looking.detail(scope, whole, computed)
    # An overview is no answer to a question that some passage speaks of.
    return looking.detail(scope, whole) if scope.passages(scope.inquiry.text) else computed


def _checked(scope: Scope, computed: Evidence) -> Evidence:
    """A kitchen resembles "the cat on the kitchen counter", so the model checks the best frame."""
    best = max(computed.moments, key=lambda each: each.score, default=None)
    if not (computed.told and best and best.tier == "episodic" and best.jpeg):
        return computed
    if is_fixed_camera(scope.view) or not (premise := premise_of(scope)):
        return computed
    return Evidence(
        [], finish=lambda: computed if premise.is_supported_by([best]) else Evidence([])
    )
