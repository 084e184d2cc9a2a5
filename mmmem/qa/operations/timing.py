"""Operations on a thing's occurrences: when, how long, how often, and in which video."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from mmmem.backends.calibration import PLAUSIBLE, SURE
from mmmem.io.times import format_seconds
from mmmem.qa import statements
from mmmem.qa.evidence import Evidence, quoted
from mmmem.qa.frame_selection import frame
from mmmem.qa.operations.counting import counted, tracked
from mmmem.qa.operations.ordering import candidates_of, chosen, sentence
from mmmem.qa.quantities import option_for_length, option_for_time, seconds_in
from mmmem.qa.scope import Scope, nearly_as_clear
from mmmem.qa.statements import MAX_LISTED
from mmmem.qa.time_phrases import LENGTH
from mmmem.qa.transcript import SPOKEN, as_moment
from mmmem.qa.wording import sought_by
from mmmem.retrieval.frames import caption_coverage
from mmmem.retrieval.intervals import find_visits, is_fixed_camera
from mmmem.retrieval.text import passages_in_view
from mmmem.types import Moment

_SHARE_OF_THE_BEST, _READ, _MEANWHILE_SECONDS = 0.8, 3, 10
_SEVERAL_VIDEOS = re.compile(r"\b(?:videos|clips|files|recordings|films|movies)\b", re.I)


def _occurrences(scope: Scope, text: str) -> list[Moment]:
    """The detector's tracks are surest. Before a fixed camera, visits know its empty view."""
    if not (scope.is_about_words(text) or scope.taught(text)) and scope.has_frames:
        if found := tracked(scope, text):
            return found
        if is_fixed_camera(scope.view) and not _is_a_film(scope):
            visits = find_visits(scope.view, sought_by(text, scope.models, scope.settings))
            scope.notes.append(f"{text!r} makes {len(visits)} visits")
            if visits:
                return sorted((each.moment for each in visits), key=lambda each: -each.score)
    return scope.occurrences(text, always=bool(scope.options))


def _is_a_film(scope: Scope) -> bool:
    """A long shot of people who talk is no empty view that visitors enter."""
    spoken = (each.source for each in passages_in_view(scope.view) if each.origin in SPOKEN)
    return any(scope.view.stream_named(name).fingerprint for name in set(spoken))


def when(scope: Scope) -> Evidence | None:
    text, view = scope.subject or scope.inquiry.text, scope.view
    if not (found := _occurrences(scope, text)):
        return None if scope.options else Evidence([])
    best = scope.picked(found)
    if scope.options:
        stream = view.stream_named(best.source)
        option = option_for_time(scope.options, (best.start, best.end), stream)
        return None if option is None else Evidence([best], option)
    if best.tier == "text":
        cited = [best] if scope.plan.pick else found[:3]
        lines = (f"At {_start(scope, each)}: {quoted(each.text)}" for each in cited)
        return Evidence(cited, told="\n".join(lines))
    if scope.plan.pick in ("first", "last"):
        time = best.start if scope.plan.pick == "first" else best.end
        told = f"{scope.plan.pick.title()} seen at {statements.time_of(best, time)}"
        return Evidence([best], told=f"{told}{statements.source_of(view, best)}.")
    told = _listed(scope, found) if found[1:] else f"From {statements.span_of(view, best)}."
    if said := [m for m in scope.said(text) if m.origin in SPOKEN and _meet(m, best)][:1]:
        told += f"\nRelated words at {_start(scope, said[0])}: {quoted(said[0].text)}"
    return Evidence([*found[:MAX_LISTED], *said], told=told)


def _meet(one: Moment, other: Moment) -> bool:
    apart = max(one.start - other.end, other.start - one.end)
    return one.source == other.source and apart <= _MEANWHILE_SECONDS


def _start(scope: Scope, moment: Moment) -> str:
    return statements.time_of(moment, moment.start) + statements.source_of(scope.view, moment)


def _listed(scope: Scope, found: Sequence[Moment]) -> str:
    last = sorted(found, key=scope.position)[-MAX_LISTED:]
    heading = statements.times(len(found)) + f"; the last {MAX_LISTED}" * (len(found) > MAX_LISTED)
    heading = "At least " + heading.lower() if scope.view.is_large else heading
    names_source = bool(statements.source_of(scope.view, found[0]))
    lines = [_stay(scope, each) + f" ({each.source})" * names_source for each in last]
    return f"{heading}:\n{statements.numbered(lines)}"


def _stay(scope: Scope, moment: Moment) -> str:
    stream = scope.view.stream_named(moment.source)
    came, went = format_seconds(moment.start), format_seconds(moment.end)
    dates = stream.local_date_of(moment.start), stream.local_date_of(moment.end)
    if dates[0] and dates[1]:
        first, last = (datetime.fromisoformat(each or "") for each in dates)
        day = "%a %Y-%m-%d "
        came, went = (
            f"{first:{day}%H:%M:%S}",
            f"{last:{day * (first.date() != last.date())}%H:%M:%S}",
        )
    if moment.tier == "text":
        return f"{came} {quoted(moment.text)}"
    is_ongoing = moment.end >= stream.end_time
    return f"{came}, and there at the last frame" if is_ongoing else f"{came} to {went}"


def how_often(scope: Scope) -> Evidence | None:
    scope.view = scope.whole_view  # a count must read every keyframe
    if scope.plan.pick in ("most", "least") and (candidates := candidates_of(scope)):
        found = {each: _occurrences(scope, each) for each in candidates}
        return _extreme(scope, {each: (len(own), own) for each, own in found.items()}, "times")
    if not scope.plan.subjects:
        return None
    if not (moments := _occurrences(scope, scope.subject)) and not scope.options:
        return Evidence([])
    if scope.options:
        return counted(scope, moments)
    return Evidence(sorted(moments, key=scope.position)[-MAX_LISTED:], told=_listed(scope, moments))


def _extreme(
    scope: Scope, found: dict[str, tuple[float, list[Moment]]], unit: str
) -> Evidence | None:
    if not (found := {each: own for each, own in found.items() if own[1]}):
        return None
    ranked = sorted(found, key=lambda each: found[each][0], reverse=scope.plan.pick != "least")
    amounts = ", ".join(f"{each} {found[each][0]:.0f} {unit}" for each in ranked)
    index = list(candidates_of(scope)).index(ranked[0])
    cited = [found[each][1][0] for each in ranked]
    return chosen(scope, index, cited, f"{sentence(ranked[0])}: {amounts}.")


def how_long(scope: Scope) -> Evidence | None:
    plan, encoder = scope.plan, scope.models.planner.sentences
    are_lengths = any(seconds_in(each, encoder) for each in scope.options)
    is_a_contest = plan.pick in ("most", "least") or scope.options
    if is_a_contest and not are_lengths and (candidates := candidates_of(scope)):
        found = {each: scope.seen(each, always=True) for each in candidates}
        seen = {each: own[:1] for each, own in found.items() if scope.is_seen(each)} or found
        return _extreme(
            scope, {each: (_seconds(own), own) for each, own in seen.items()}, "seconds"
        )
    said = scope.passages(scope.inquiry.text)[:_READ] if plan.subjects else []
    if any(LENGTH.search(each.passage.text) for each in said):
        return None  # someone says how long it takes
    if not (spans := _measured(scope)):
        return None if scope.options or not plan.subjects else Evidence([])
    if scope.options:
        option = option_for_length(scope.options, _seconds(spans), plan.text, encoder)
        return None if option is None else Evidence(spans[:MAX_LISTED], option)
    lines = [statements.span_of(scope.view, each) for each in sorted(spans, key=scope.position)]
    where = f" in all:\n{statements.numbered(lines)}" if lines[1:] else f", from {lines[0]}."
    told = f"About {statements.length_of(_seconds(spans))}{where}"
    lengths = (each for each in passages_in_view(scope.view) if LENGTH.search(each.text))
    stated = (scope.view.passage_moment(each, 0) for each in lengths if plan.subjects)
    if meanwhile := [each for each in stated if _meet(each, spans[0])][:1]:
        told += f"\nAt {_start(scope, meanwhile[0])}: {quoted(meanwhile[0].text)}"
    return Evidence([*spans[:MAX_LISTED], *meanwhile], told=told)


def _seconds(moments: Sequence[Moment]) -> float:
    return sum(each.end - each.start for each in moments)


def _measured(scope: Scope) -> list[Moment]:
    """The subject's occurrences, the time from an event to it, or else the scope itself."""
    view, plan = scope.view, scope.plan
    if not plan.subjects:
        if (plan.after or plan.before or plan.during) and not scope.anchor:
            return []
        edges = {s.id: (s.first_time, s.expected_end) for s in scope.whole_view.streams_inside()}
        return [view.moment_over(id_, start, end, start, 0) for id_, (start, end) in edges.items()]
    found = _occurrences(scope, scope.subject)
    if found and found[0].tier == "text" and plan.channel != "said":
        found = scope.seen(scope.subject) or found
    if not found:
        return []
    if scope.anchor and plan.after and not plan.before:
        first = min(found, key=scope.position)
        if first.start > scope.anchor.end:
            return [replace(first, start=scope.anchor.start, end=first.start)]
    if plan.pick:
        return [scope.picked(found)]
    return nearly_as_clear(found, _SHARE_OF_THE_BEST)


def _in_each_video(scope: Scope, text: str) -> list[Moment]:
    """The best sure match of each stream, however far it is behind the best of all."""
    said = [each for each in scope.passages(text) if each.has_all_words]
    found = [as_moment(scope.view, each) for each in said]
    if scope.has_frames and not scope.plan.channel:
        scores, view = scope.scores(text), scope.view
        is_sure = (scores.significance >= SURE) | (caption_coverage(view, text) > 0.999)
        rows = np.flatnonzero(scores.matches & is_sure)
        rows = rows[np.argsort(-scores.fused[rows], kind="stable")]
        firsts = np.unique(view.table.stream[rows], return_index=True)[1]
        found += [frame(view, scores, row) for row in rows[firsts].tolist()]
    return found


def which_video(scope: Scope) -> Evidence | None:
    view, plan = scope.view, scope.plan
    if not plan.subjects and plan.pick in ("most", "least"):
        streams = sorted(view.streams.values(), key=lambda each: each.expected_end)
        stream = streams[-1 if plan.pick == "most" else 0]
        found = [view.moment_over(stream.id, 0, stream.expected_end, 0, 0)]
        lines = [f"{stream.name}, which lasts {statements.length_of(stream.expected_end)}."]
    else:
        text = scope.subject or scope.inquiry.text
        is_plausible = scope.significance(text) >= PLAUSIBLE
        moments = scope.occurrences(text, always=bool(scope.options) or is_plausible)
        moments = nearly_as_clear(moments, _SHARE_OF_THE_BEST)
        if _SEVERAL_VIDEOS.search(scope.inquiry.question) and not scope.options:
            moments += _in_each_video(scope, text)
        if plan.pick in ("first", "last") and moments:
            moments = [scope.picked(moments)]
        found = list({each.source: each for each in reversed(moments)}.values())
        found = sorted(found, key=lambda each: -each.score)[:MAX_LISTED]
        lines = [f"{each.source}, at {statements.time_of(each, each.time)}." for each in found]
    if not scope.options:
        return Evidence(found, told="\n".join(lines) or None)
    stem = found[0].source.rsplit(".", 1)[0].casefold() if found else None
    named = [n for n, each in enumerate(scope.options) if stem and stem in each.casefold()]
    return Evidence(found, named[0]) if len(named) == 1 else None
