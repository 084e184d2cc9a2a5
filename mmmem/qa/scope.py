"""The part of a memory that a plan is about, and what that part holds about a text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from mmmem.backends.calibration import SURE
from mmmem.io.times import format_seconds
from mmmem.memory.recognition import MATCH
from mmmem.qa.evidence import Inquiry
from mmmem.qa.transcript import as_moment, matching_passages
from mmmem.retrieval.frames import Scores, score, text_scores
from mmmem.retrieval.names import Taught, occurrences_of, taught_in
from mmmem.retrieval.peaks import occurrences
from mmmem.retrieval.shortlist import Instant, shortlist
from mmmem.retrieval.text import ScoredPassage, passages_in_view
from mmmem.retrieval.tiers import abstract_slots, newest_of
from mmmem.retrieval.view import View
from mmmem.types import Moment, Query, QuestionPlan

TIMED = "when", "frequency", "duration"
"""The intents that are answered from the occurrences of one subject."""
_OF_A_SIGHT = re.compile(r"\b(?:see|seen|saw|visible|appears?|looks?|colou?r|where)\b", re.I)
_CANDIDATES, _CANDIDATES_FOR_AN_END = 8, 64
_AROUND_SECONDS, _BONUS_OF_A_CHANNEL = 1, 2


def nearly_as_clear(moments: Sequence[Moment], share: float) -> list[Moment]:
    """Those that reach this share of the score of the first, which is the clearest."""
    return [each for each in moments if each.score >= share * moments[0].score]


class Scope:
    def __init__(self, view: View, inquiry: Inquiry, notes: list[str]) -> None:
        """`view` has the filters alone. `notes` gets a line for each step that finds something."""
        self.whole_view, self.inquiry, self.notes = view, inquiry, notes
        self.plan, self.options = inquiry.plan, inquiry.options
        self.models, self.settings = inquiry.models, inquiry.settings
        self.scores: Callable[[str], Scores] = cache(self._scores)
        self.passages: Callable[[str], list[ScoredPassage]] = cache(self._passages)
        self.taught: Callable[[str], Taught | None] = cache(self._taught)
        self._of_name: Callable[[str], list[Moment] | None] = cache(self._occurrences_of_name)
        self.anchor: Moment | None = None
        """The event on one side of which this scope lies."""
        self.is_in_doubt = False
        """Whether other moments resemble that event nearly as much."""
        self.missing_events: list[str] = []

    @cached_property
    def view(self) -> View:
        """Of a large memory, only the surroundings of what the plan and the options name."""
        if not (view := self.whole_view).is_large:
            return view
        plan = self.plan
        named = self.inquiry.text, *plan.subjects, *self.options, *plan.videos
        texts = dict.fromkeys(filter(None, [*named, plan.after, plan.before, plan.during]))
        count = _CANDIDATES_FOR_AN_END if plan.pick in ("first", "last") else _CANDIDATES
        return shortlist(view, list(texts), None, self.models, count, self._landmarks())

    def _landmarks(self) -> Iterator[Instant]:
        view = self.whole_view
        seen = (each for each in view.streams.values() if each.frames_seen)
        if present := newest_of(
            [each for each in seen if view.overlaps(each.id, 0, each.end_time)]
        ):
            after, before = view.windows[present.id]
            yield present.id, max(after, present.first_time)
            yield present.id, min(before, present.end_time)
        is_about_all = not self.plan.subjects and self.plan.pick not in ("start", "end")
        for slot in abstract_slots(view, self.settings.abstract) if is_about_all else ():
            for stream, start, end in slot.spans:
                yield stream, slot.time if start <= slot.time <= end else (start + end) / 2

    @cached_property
    def has_frames(self) -> bool:
        return bool(self.view.inside.any())

    @cached_property
    def has_words(self) -> bool:
        return bool(self.settings.answer.passages and passages_in_view(self.view))

    @cached_property
    def subject(self) -> str:
        """All the subjects as one text, with the words between them if those are few."""
        subjects, text = self.plan.subjects, self.plan.text
        between = r"\W*(?:\w+\W+){0,3}?".join(map(re.escape, subjects))
        return found[0] if (found := re.search(between, text)) else ", ".join(subjects)

    def _scores(self, text: str) -> Scores:
        if self.plan.channel:  # a name that is said or written need not be in view
            return text_scores(self.view, text, self.models, self.settings.recall)
        return score(self.view, Query(text), self.models, self.settings.recall)

    def _passages(self, text: str) -> list[ScoredPassage]:
        return matching_passages(self.view, self.inquiry, text) if self.has_words else []

    def _taught(self, text: str) -> Taught | None:
        """A question about words is not about the thing, nor one about a sight about the sound."""
        taught = None if self.plan.channel else taught_in(self.inquiry.store, text)
        return (
            None if taught and taught.is_a_sound and _OF_A_SIGHT.search(self.plan.text) else taught
        )

    def _occurrences_of_name(self, text: str) -> list[Moment] | None:
        """None unless the text is a taught name and no more."""
        taught = self.taught(text)
        return occurrences_of(self.view, taught) if taught and not taught.rest else None

    def is_seen(self, text: str) -> bool:
        if (found := self._of_name(text)) is not None:
            return bool(found)
        return self.has_frames and bool(self.scores(text).matches.any())

    def is_about_words(self, text: str) -> bool:
        """Whether passages tell more about a text than frames do."""
        if not (found := self.passages(text)) or self.taught(text):
            return False
        bonus = _BONUS_OF_A_CHANNEL if self.plan.channel else 0
        return found[0].significance + bonus > self._best_frame(text) or not self.is_seen(text)

    def significance(self, text: str) -> float:
        """That of the best frame or passage."""
        said = max((each.significance for each in self.passages(text)), default=-np.inf)
        return said if self.plan.channel and self.has_words else max(said, self._best_frame(text))

    def _best_frame(self, text: str) -> float:
        if (found := self._of_name(text)) is not None:
            return SURE * found[0].score / MATCH if found else 0
        if not self.has_frames:
            return -np.inf
        return float(self.scores(text).significance[self.view.inside].max())

    def seen(self, text: str, always: bool = False) -> list[Moment]:
        """Each time that it is in view, the clearest first."""
        if (named := self._of_name(text)) or (named is not None and not always):
            return list(named)
        found = occurrences(self.view, self.scores(text), always) if self.has_frames else []
        return [hit.moment(self.view) for hit in found]

    def said(self, text: str) -> list[Moment]:
        return [as_moment(self.view, each) for each in self.passages(text)]

    def occurrences(self, text: str, always: bool = False) -> list[Moment]:
        """The clearest first. With `always`, the nearest frames stand in if there is none."""
        is_said = self.is_about_words(text)
        if is_said and not self.plan.channel and self.is_seen(text):
            # A label that the camera passes is not the thing itself.
            is_said = self.passages(text)[0].passage.origin != "screen" or len(text.split()) > 2
        if is_said and not self.plan.channel and self._best_frame(text) >= SURE:
            # A sentence on the same topic does not say that it happens then.
            is_said = self.passages(text)[0].has_all_words
        found = self.said(text) if is_said else self.seen(text, always)
        found = found or ([] if self.taught(text) else self.said(text))
        times = ", ".join(format_seconds(each.time) for each in found[:5])
        self.notes.append(f"{text!r} is at {times}" if found else f"{text!r} is not found")
        return found

    def position(self, moment: Moment) -> float:
        return self.view.order(self.view.stream_named(moment.source).id, moment.time)

    def picked(self, moments: Sequence[Moment]) -> Moment:
        """The occurrence that the plan picks, or else the clearest."""
        if self.plan.pick in ("first", "start"):
            return min(moments, key=self.position)
        return max(moments, key=self.position) if self.plan.pick in ("last", "end") else moments[0]

    def within(self, query: Query) -> "Scope":
        view = View.of(self.inquiry.store, query)
        return Scope(view, self.inquiry._replace(query=query), self.notes)

    def with_plan(self, plan: QuestionPlan) -> "Scope":
        return Scope(self.whole_view, self.inquiry._replace(plan=plan), self.notes)

    def at_its_events(self) -> "Scope | None":
        """Narrows to the side of each event that is found. None if nothing lies on that side."""
        scope, missing = self, []
        for relation in "during", "after", "before":
            if not (event := getattr(self.plan, relation)):
                continue
            if not (found := scope._events(event, relation)):
                missing.append(event)
            elif beside := scope._beside(found[0], relation):
                # A large memory's scopes read different keyframes, and cannot be mixed.
                beside.is_in_doubt = found[-1].score < found[0].score and not self.view.is_large
                scope = beside
            elif not self.options:
                return None
        scope.missing_events = missing
        return scope

    def _events(self, text: str, relation: str) -> list[Moment]:
        # "What is said after the crash?" asks for words, but its event may only be seen.
        anywhere = self.with_plan(replace(self.plan, channel=None))
        found = anywhere.occurrences(text, always=bool(self.options))
        # Of equal occurrences, the first is one that leaves something on the side in question.
        direction = -1 if relation == "before" else 1
        return sorted(found, key=lambda each: (-each.score, direction * self.position(each)))

    def _beside(self, event: Moment, relation: str) -> "Scope | None":
        stream = self.view.stream_named(event.source)
        after, before = self.view.windows[stream.id]
        # What is asked about may well be in the event's own scene, but what comes next is not.
        is_outside = event.tier == "text" or not self.plan.subjects
        if relation == "during":
            after = max(after, event.start - _AROUND_SECONDS)
            before = min(before, event.end + _AROUND_SECONDS)
        elif relation == "after":
            after = event.end if is_outside and event.origin != "screen" else event.time
        else:
            before = event.start if is_outside else event.time
        if after >= min(before, stream.end_time) or before <= stream.first_time:
            self.notes.append(f"nothing is {relation} it")
            return None
        query = replace(self.inquiry.query, after=after, before=before, sources=(event.source,))
        scope = self.within(query)
        scope.anchor = event
        return scope

    def is_sure_of(self, text: str) -> bool:
        return self.significance(text) >= SURE
