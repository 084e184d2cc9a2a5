"""Makes a question's plan: the planner reads its wording, and rules read clocks and calendars."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mmmem.backends.models import Models
from mmmem.errors import InputError
from mmmem.io.times import parse_when
from mmmem.qa.time_filter import narrowed, with_time_filter
from mmmem.qa.time_phrases import FIRST_OR_LAST, LENGTH, POSITION, point_in
from mmmem.qa.videos import by_name
from mmmem.retrieval.name_matching import stems
from mmmem.retrieval.names import taught_in
from mmmem.retrieval.query import checked_text
from mmmem.sources.library import MEDIA_SUFFIXES
from mmmem.store.store import Store
from mmmem.store.tiers.texts import content_words
from mmmem.types import Intent, Query, QuestionPlan

_PREPOSITIONS = {"after": "after", "before": "before", "during": "at"}
_SIDES = "after|since|from|past|before|until|till|up to|by|prior to"
_JOINERS = "the|an?|and|of|his|their"
_DANGLING = re.compile(rf" (?:{_JOINERS})$")
_STEM = re.compile(r"(?<![\w./-])\w+(?:[-_]\w+)+(?![\w-]|\.\w)")
_SUFFIXES = [s for each in sorted(MEDIA_SUFFIXES) for s in (each, each.upper())]
_FILE_NAME = re.compile(r"[^\s\"'(),;:?!]+\.[A-Za-z]\w{1,3}\b")
_ARTICLES, _MAX_PARTS = ("the", "a", "an"), 26


def make_plan(store: Store, query: Query, options: Sequence[str], models: Models) -> QuestionPlan:
    plan = models.planner.plan(_STEM.sub(lambda stem: _as_file(store, stem[0]), query.text or ""))
    if plan.is_english:
        events: dict[str, Any] = {n: _completed(getattr(plan, n), plan.text) for n in _PREPOSITIONS}
        subjects = [_completed(each, plan.text) or "" for each in plan.subjects]
        plan = replace(plan, subjects=tuple(subjects), **events)
    # The planner may take the number of "the first 15 seconds" for a video's name.
    lengths = [each[0] for each in LENGTH.finditer(plan.text)]
    plan = replace(plan, videos=tuple(v for v in plan.videos if not any(v in e for e in lengths)))
    files = [name for name in _FILE_NAME.findall(plan.text) if store.streams.with_name(name)]
    # "The last minute" is that of the video which is named.
    streams = store.streams.chosen(query.sources) if files or plan.videos else []
    named = tuple(each.name for text in files or plan.videos for each in by_name(streams, text))
    if named:  # "the last minute of the match" is no filter, unless the match is a video
        text = re.sub(
            rf"(?<=of )(?:{'|'.join(map(re.escape, plan.videos))})", "the video", plan.text
        )
        plan = replace(plan, text=text) if plan.videos and FIRST_OR_LAST.search(text) else plan
    plan = _with_times(plan, store, named or query.sources)
    videos = [each for each in plan.videos if not any(name in each for name in files)]
    subjects = [each for each in plan.subjects if each not in files]
    empty: dict[str, Any] = {n: None for n in _PREPOSITIONS if getattr(plan, n) in _ARTICLES}
    plan = replace(
        plan,
        **empty,
        intent=_intent_for(options, plan),
        videos=tuple(dict.fromkeys(filter(content_words, [*files, *videos]))),
        subjects=tuple(filter(content_words, subjects)),
        place=models.spatial_planner.plan(plan.text) if store.worlds.has_things() else None,
    )
    return _with_name(store, plan if plan.channel else models.event_planner.revised(plan))


def _with_name(store: Store, plan: QuestionPlan) -> QuestionPlan:
    """The planner does not know a taught name, and may cut it up or take a sound for speech."""
    parts = *plan.subjects, plan.after, plan.before, plan.during
    named = (taught_in(store, each) for each in (*parts, plan.text) if each)
    if not (taught := next(filter(None, named), None)):
        return plan
    name = taught.stored.name
    if not any(each and taught_in(store, each) for each in parts):
        others = (each for each in plan.subjects if not stems(each) <= stems(name))
        plan = replace(plan, subjects=(name, *others))
    whole = taught_in(store, plan.text)
    return replace(plan, channel=None) if whole and whole.is_a_sound else plan


def _as_file(store: Store, stem: str) -> str:
    """People leave the suffix off a file's name, and the planner knows a file by its suffix."""
    names = (f"{stem}{suffix}" for suffix in _SUFFIXES)
    return next(filter(store.streams.with_name, names), stem)


def _completed(part: str | None, text: str) -> str | None:
    """Extends a part that was cut off after a word such as "the" or "and" by its next noun."""
    if not (part and content_words(part) and _DANGLING.search(part)):
        return part
    found = re.search(rf"{re.escape(part)}(?: (?:{_JOINERS}))* [\w-]+", text)
    return found[0] if found else part


def _intent_for(options: Sequence[str], plan: QuestionPlan) -> Intent:
    """Options that are all times or all lengths tell what is asked, whatever the wording."""
    is_stated = plan.intent == "detail" and plan.channel
    if options and plan.subjects and plan.intent not in ("when", "duration") and not is_stated:
        if all(map(POSITION.search, options)):
            return "when"
        if all(map(LENGTH.search, options)):
            return "duration"
    return plan.intent


def _with_times(plan: QuestionPlan, store: Store, sources: tuple[str, ...]) -> QuestionPlan:
    positions = sorted(set(POSITION.findall(plan.text)), key=lambda p: point_in(p).position or 0)
    events = {name: text for name in _PREPOSITIONS if (text := getattr(plan, name))}
    clocks = {name: found[0] for name, text in events.items() if (found := POSITION.search(text))}
    if len(positions) == 2 and clocks:
        phrases = {f"between {positions[0]} and {positions[1]}": list(clocks)}
        # "It is white at 0:30. What colour is it at 1:18?" needs a look at both times.
        is_change = "during" in clocks and plan.intent in ("detail", "compare")
        plan = replace(plan, intent="change") if is_change else plan
    else:
        # The rules know English, so they also get each event with an English preposition.
        onwards = {name: plan.text[plan.text.find(text) :] for name, text in events.items()}
        phrases = {plan.text: []} | {
            f"{_PREPOSITIONS[name]} {clocks.get(name, onwards[name])}": [name] for name in events
        }
        if len(positions) == 1:  # it is mentioned in passing, and other events are then misread
            is_led_in = re.search(rf"(?:{_SIDES}) (?:\w+ )?{positions[0]}", plan.text, re.I)
            at = {f"at {positions[0]}": list(events)}
            phrases = phrases | at if is_led_in or not plan.is_english else {plan.text: []} | at
    for phrase in phrases:
        timed = with_time_filter(store, Query(phrase, sources=sources))
        if timed.is_timed:
            break
    else:
        return plan
    if phrase == plan.text:
        text = timed.text or ""
        times = [name for name, event in events.items() if event not in text]
    else:
        text, times = plan.text, phrases[phrase]
    cleared: dict[str, Any] = dict.fromkeys(times)
    subjects = (" ".join(w for w in each.split() if w in text) for each in plan.subjects)
    return replace(
        plan,
        **cleared,
        subjects=tuple(subjects),
        videos=timed.sources if timed.sources != sources and not plan.videos else plan.videos,
        # "The last minute" has become a filter, and picks nothing inside it.
        pick=None if plan.intent in ("describe", "change", "summary") else plan.pick,
        since=_plain(timed.after),
        until=_plain(timed.before),
        text=text,
    )


def _plain(when: float | datetime | None) -> float | str | None:
    return when.isoformat() if isinstance(when, datetime) else when


def query_of(plan: QuestionPlan, query: Query) -> Query:
    """The user's filters, narrowed by the plan's times."""
    after, before = (parse_when(t) if isinstance(t, str) else t for t in (plan.since, plan.until))
    return narrowed(replace(query, text=plan.text or query.text), after, before)


def checked_plan(plan: QuestionPlan | str) -> QuestionPlan:
    """Validates a user's plan, which may be JSON as `Answer.to_json` gives it."""
    adapter = TypeAdapter(QuestionPlan)
    try:
        if isinstance(plan, QuestionPlan):
            plan = adapter.validate_python(plan.to_json())
        else:
            plan = adapter.validate_json(plan, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ["plan", *problem["loc"]]))
        raise InputError(f"{place} is not valid: {problem['msg']}") from None
    if len(plan.subjects) + len(plan.videos) > _MAX_PARTS:
        raise InputError(f"a plan has at most {_MAX_PARTS} subjects and videos; leave some out")
    events = filter(None, [plan.after, plan.before, plan.during, plan.text])
    places = (*plan.place.subjects, *plan.place.landmarks) if plan.place else ()
    if len(places) > _MAX_PARTS:
        raise InputError(f"a plan has at most {_MAX_PARTS} places; leave some out")
    for text in *plan.subjects, *plan.videos, *events, *places:
        checked_text(text, "plan's text")
    return replace(plan, found=())
