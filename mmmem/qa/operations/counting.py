"""Counts the things that the detector knows by their tracks, with no video-LLM."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from mmmem.errors import MissingError, ModelError, StoreError
from mmmem.ingest.objects import pending_keyframes, write_objects
from mmmem.qa import statements
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.quantities import option_for_count
from mmmem.qa.scope import TIMED, Scope
from mmmem.qa.statements import MAX_LISTED
from mmmem.qa.wording import label_meant
from mmmem.retrieval.intervals import seen_objects
from mmmem.store.streams import Stream
from mmmem.types import Moment, SeenObject

log = logging.getLogger(__name__)


def streams_to_detect(scope: Scope) -> list[Stream]:
    """A count waits for the detector. A time does so only for tracks that have been begun."""
    plan, store, settings = scope.plan, scope.inquiry.store, scope.settings.objects
    is_wanted = plan.intent == "count" or (plan.intent in TIMED and store.tracks.has_any())
    if not (is_wanted and plan.subjects) or plan.channel:
        return []
    streams = scope.whole_view.streams_inside()
    due = sum(pending_keyframes(store, each, settings) for each in streams)
    if not (due and _label(scope.inquiry, plan.subjects[0], plan.intent == "count")):
        return []
    if due > settings.keyframes_for_a_question:
        log.info("%d keyframes have not been searched for objects; `mmmem objects` does that", due)
        return []
    return streams


def detect(inquiry: Inquiry, streams: Sequence[Stream]) -> None:
    try:
        for stream in streams:
            write_objects(inquiry.store, stream, inquiry.models, inquiry.settings.objects)
    except (MissingError, ModelError, StoreError) as error:
        log.warning("Objects are left out: %s", error)


def _label(inquiry: Inquiry, subject: str, may_go_on: bool) -> str | None:
    """In a count the noun may stand among other words: "different cars that pass the gate"."""
    words, models = subject.split(), inquiry.models
    nouns = [subject, *(" ".join(part) for part in (words[:2], words[:1], words[1:2]) if may_go_on)]
    try:
        known = models.object_labels
    except ModelError as error:
        log.warning("Objects are left out: %s", error)
        return None
    labels = (label_meant(each, known, models.planner.sentences) for each in nouns if each)
    return next(filter(None, labels), None)


def _objects(scope: Scope, subject: str, may_go_on: bool) -> list[SeenObject]:
    """None are given while some keyframes have not been searched, since a part would mislead."""
    view, store = scope.whole_view, scope.inquiry.store
    pending = (pending_keyframes(store, s, scope.settings.objects) for s in view.streams_inside())
    if not store.tracks.has_any() or any(pending):
        return []
    label = _label(scope.inquiry, subject, may_go_on)
    objects = seen_objects(view, label) if label else []
    scope.notes.extend([f"the detector has {len(objects)} of {label!r}"] * bool(label))
    return objects


def tracked(scope: Scope, subject: str) -> list[Moment]:
    """Each time that anything with the subject's label was in view, the clearest first."""
    sightings = (each for one in _objects(scope, subject, False) for each in one.sightings)
    joined: list[Moment] = []
    for each in sorted(sightings, key=lambda each: (each.source, each.start)):
        if joined and joined[-1].source == each.source and each.start <= joined[-1].end:
            joined[-1] = replace(joined[-1], end=max(joined[-1].end, each.end))
        else:
            joined.append(each)
    return sorted(joined, key=lambda each: -each.score)


def counted(scope: Scope, moments: list[Moment]) -> Evidence | None:
    """The option that is nearest to the number of moments, if the options are counts."""
    option = option_for_count(scope.options, len(moments), scope.models.planner.sentences)
    return None if option is None else Evidence(moments[:MAX_LISTED], option)


def count(scope: Scope) -> Evidence | None:
    if not scope.plan.subjects or scope.plan.channel or scope.plan.pick in ("start", "end"):
        return None
    objects = _at_their_place(scope, _objects(scope, scope.plan.subjects[0], True))
    if not objects:
        return _count_scenes(scope)
    moments = [each.sightings[0] for each in objects]
    if scope.options:
        return counted(scope, moments)
    lines = [
        ", ".join(statements.span_of(scope.view, one) for one in each.sightings[:MAX_LISTED])
        for each in objects
    ]
    noun = scope.plan.subjects[0] if objects[1:] else objects[0].label
    return Evidence(
        moments[:MAX_LISTED], told=f"{len(objects)} {noun}:\n{statements.numbered(lines)}"
    )


def _at_their_place(scope: Scope, objects: list[SeenObject]) -> list[SeenObject]:
    """Keeps the sightings in the scenes that the rest of the question clearly names."""
    place = scope.inquiry.text.partition(scope.plan.subjects[0].split()[0])[2].strip(" ?.")
    if not (objects and len(place.split()) > 2 and scope.has_frames and scope.is_sure_of(place)):
        return objects
    scenes = scope.seen(place)

    def is_there(one: Moment) -> bool:
        return any(
            s.source == one.source and s.start < one.end and one.start < s.end for s in scenes
        )

    kept = (replace(each, sightings=list(filter(is_there, each.sightings))) for each in objects)
    return [each for each in kept if each.sightings]


def _count_scenes(scope: Scope) -> Evidence | None:
    """Without tracks, options are chosen by the separate times that the thing is in view."""
    if not scope.options or len(found := scope.seen(scope.subject)) < 2:
        return None
    return counted(scope, found)
