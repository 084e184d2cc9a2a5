"""Answers how many, how often and when from tracks and visits, with no video-LLM. English only."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from mmmem.errors import MissingError, ModelError, StoreError
from mmmem.ingest.objects import pending_keyframes, write_objects
from mmmem.io.times import format_seconds
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.routing import names_nothing
from mmmem.qa.time_phrases import NUMBER, number_in
from mmmem.qa.wording import COMINGS, label_named, subject
from mmmem.retrieval.frames import hits, score
from mmmem.retrieval.intervals import find_visits, seen_objects
from mmmem.retrieval.view import View, view_of
from mmmem.types import Moment, Query, SeenObject, Visit

log = logging.getLogger(__name__)

_MAX_LISTED = 20
_ASKS_FOR_VISITS = re.compile(
    r"(?:when|(?:at )?what times?|how (?:often|many times)) (?:did|does|do|was|were|is|has|have) "
    rf"(?P<thing>.+?) (?:last |first |been )?(?:{COMINGS}|leaves?|left|seen)"
    r"(?: and (?:leave|go))?(?: (?:in|on) the (?:video|camera|stream|picture))?\W*"
)

_IN_ALL = r"\b(?:in (?:total|all)|total|altogether|different|distinct|unique|separate|count)\b"
_HOW_MANY = re.compile(r"how many (?P<rest>.+)|count (?:all )?the (?P<counted>.+)")
_PASSING = re.compile(
    r"(?:have |has |did |do )?(?:c[oa]mes?|go(?:es)?|went|walk|pass|visit|enter|arriv|"
    r"dr[io]ve|cross|approach|le(?:ave|ft)\b|show(?:ed)? up|turn(?:ed)? up)\w*"
)
_AT_ONCE = re.compile(
    r"\b(?:now|currently|at once|at the (?:end|start|beginning|moment|same time))\b"
)
_SEEN = [
    re.compile(rf"(?:when|(?:at )?what time) {form}(?: (?:in|on) the \w+)?")
    for form in (
        r"(?:was|were|is|are) (?P<noun>.+?) (?P<end>first|last) (?:seen|visible|in view|shown)",
        r"(?:was|were|is|are) (?P<noun>.+?) seen (?:for the )?(?P<end>first|last)(?: time)?",
        r"(?:did|does|do) (?P<noun>.+?) (?P<end>first|last) (?:appear|show up|come)",
        r"(?:did|do) (?:i|we|you) (?P<end>first|last) see (?P<noun>.+?)",
    )
]


def visitor_in(question: str) -> str | None:
    asked = _ASKS_FOR_VISITS.fullmatch(question.lower())
    return asked["thing"] if asked else None


def count_visits(view: View, inquiry: Inquiry) -> Evidence | None:
    if inquiry.options or not (visitor := visitor_in(inquiry.text)):
        return None
    visits = find_visits(view, subject(visitor), inquiry.models.encoder, inquiry.settings.visits)
    if not visits and view.store.texts.counts():  # the transcript may say when
        return None
    shown = [visit.moment for visit in visits[-_MAX_LISTED:]]
    return Evidence(shown, told=_list_visits(visits) if visits else None)


def _list_visits(visits: Sequence[Visit]) -> str:
    count = {1: "Once", 2: "Twice"}.get(len(visits), f"{len(visits)} times")
    names_source = len({visit.moment.source for visit in visits}) > 1
    lines = [f"{count}; the last {_MAX_LISTED}:" if len(visits) > _MAX_LISTED else f"{count}:"]
    for number, visit in enumerate(visits[-_MAX_LISTED:], 1):
        came, went = _times(visit)
        stay = f"{came}, and there at the last frame" if visit.ongoing else f"{came} to {went}"
        lines.append(f"{number}. {stay}" + f" ({visit.moment.source})" * names_source)
    return "\n".join(lines)


def _times(visit: Visit) -> tuple[str, str]:
    if not (visit.arrived and visit.left):
        return format_seconds(visit.moment.start), format_seconds(visit.moment.end)
    came, went = map(datetime.fromisoformat, (visit.arrived, visit.left))
    day = "%a %Y-%m-%d "
    return f"{came:{day}%H:%M:%S}", f"{went:{day * (came.date() != went.date())}%H:%M:%S}"


def count_objects(inquiry: Inquiry) -> Evidence | None:
    """Returns None for other questions, or if there are no tracks; frames must then answer."""
    text = inquiry.text.lower().rstrip("?.! ")
    seen = next(filter(None, (form.fullmatch(text) for form in _SEEN)), None)
    counted = None if _AT_ONCE.search(text) else _HOW_MANY.fullmatch(text)
    if inquiry.settings.latent.method or not (counted or (seen and not inquiry.options)):
        return None
    try:
        if counted:
            return _count(inquiry, counted["rest"] or counted["counted"])
        return _first_or_last(inquiry, seen["noun"], seen["end"]) if seen else None
    except (MissingError, ModelError, StoreError) as error:
        log.warning("Objects are left out: %s", error)
        return None


def _count(inquiry: Inquiry, asked: str) -> Evidence | None:
    """Counts over the whole footage. "How many cars stand by the house?" is about one frame."""
    words = re.sub(_IN_ALL, " ", asked).split()
    for length in 2, 1:
        noun, rest = " ".join(words[:length]), " ".join(words[length:])
        is_about_all = names_nothing(rest) or _PASSING.match(rest) or re.search(_IN_ALL, asked)
        is_countable = is_about_all and noun != "times"
        if is_countable and (label := label_named(noun, inquiry.models.object_labels)):
            break
    else:
        return None
    place = "" if names_nothing(_PASSING.sub("", rest)) else f"{noun} {rest}"
    objects = _objects(inquiry, label, place)
    if not objects:
        return None
    moments = [each.sightings[0] for each in objects[:_MAX_LISTED]]
    if inquiry.options:
        numbers = [re.search(rf"\b(?:{NUMBER})\b", each.lower()) for each in inquiry.options]
        right = [n for n, each in enumerate(numbers) if each and number_in(each[0]) == len(objects)]
        return Evidence(moments, right[0]) if len(right) == 1 else None
    names_source = len({moment.source for each in objects for moment in each.sightings}) > 1
    lines = [f"{len(objects)} {noun if objects[1:] else label}:"]
    for number, each in enumerate(objects[:_MAX_LISTED], 1):
        ranges = (
            f"{_when(one, one.start)} to {_when(one, one.end)}" + f" ({one.source})" * names_source
            for one in each.sightings[:_MAX_LISTED]
        )
        lines.append(f"{number}. {', '.join(ranges)}")
    return Evidence(moments, told="\n".join(lines + ["..."] * (len(objects) > _MAX_LISTED)))


def _first_or_last(inquiry: Inquiry, noun: str, end: str) -> Evidence | None:
    label = label_named(noun, inquiry.models.object_labels)
    if not (label and (objects := _objects(inquiry, label, ""))):
        return None
    sightings = [each for one in objects for each in one.sightings]
    with view_of(inquiry.store, Query(sources=inquiry.query.sources)) as view:
        times = {
            view.order(view.stream_named(each.source).id, time): replace(each, start=time)
            for each in sightings
            for time in (each.start, each.end)
        }
        moment = times[min(times) if end == "first" else max(times)]
        of_source = f" in {moment.source}" * (len(view.streams) > 1)
    shown = next(each for each in sightings if replace(each, start=moment.start) == moment)
    told = f"{end.title()} seen at {_when(moment, moment.start)}{of_source}."
    return Evidence([shown], told=told)


def _objects(inquiry: Inquiry, label: str, place: str) -> list[SeenObject]:
    """The objects with this label; if `place` is named, only in the events that match it."""
    store, settings = inquiry.store, inquiry.settings.objects
    with view_of(store, inquiry.query) as view:
        streams = view.streams_inside()
    due = sum(pending_keyframes(store, each, settings) for each in streams)
    if due > settings.keyframes_for_a_question:
        log.info("%d keyframes have not been searched for objects; `mmmem objects` does that", due)
        return []
    for stream in streams:
        write_objects(store, stream, inquiry.models, settings)
    with view_of(store, inquiry.query) as view:
        objects = seen_objects(view, label)
        return _during(view, inquiry, place, objects) if place and objects else objects


def _during(
    view: View, inquiry: Inquiry, place: str, objects: list[SeenObject]
) -> list[SeenObject]:
    scores = score(view, Query(place), inquiry.models.encoder, inquiry.settings.recall)
    found = list(hits(view, scores, always=False))
    near = [hit for hit in found if hit.score >= found[0].score - 2 * scores.join_margin]
    scenes = [hit.moment(view) for hit in near]

    def is_there(one: Moment) -> bool:
        return any(
            s.source == one.source and s.start < one.end and one.start < s.end for s in scenes
        )

    kept = (replace(each, sightings=list(filter(is_there, each.sightings))) for each in objects)
    return [each for each in kept if each.sightings]


def _when(moment: Moment, time: float) -> str:
    if moment.at is None:
        return format_seconds(time)
    date = datetime.fromisoformat(moment.at) + timedelta(seconds=time - moment.time)
    return f"{format_seconds(time)} ({date.astimezone():%a %Y-%m-%d %H:%M:%S})"
