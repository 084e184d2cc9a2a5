"""Operations on what no text search finds: the unusual, an object's way, and taught names."""

import logging
import re
from itertools import islice

from mmmem.errors import ModelError
from mmmem.io.images import to_jpeg
from mmmem.io.times import format_seconds
from mmmem.qa import statements
from mmmem.qa.captioning import with_captions
from mmmem.qa.evidence import Evidence
from mmmem.qa.operations import looking, overview
from mmmem.qa.operations.ordering import is_yes, sentence
from mmmem.qa.scope import Scope
from mmmem.qa.statements import MAX_LISTED
from mmmem.retrieval.intervals import is_fixed_camera
from mmmem.retrieval.tracking import follow, frames_of, sighting_of, tracker_of
from mmmem.retrieval.unusual import find_unusual
from mmmem.store.streams import Stretch
from mmmem.types import Box, Moment

log = logging.getLogger(__name__)

_MOST_UNUSUAL, _EDGE = 8, 0.03
_FPS_FOR_A_QUESTION, _LEAD_SECONDS, _GONE_SECONDS = 8, 2, 5


def unusual(scope: Scope) -> Evidence | None:
    """Footage that has no usual view to stand out from is described instead."""
    view = scope.view = scope.whole_view
    found = find_unusual(view)
    scope.notes.append(f"{len(found)} moments stand out")
    if scope.options:
        return _yes_or_no(scope, found) or (
            looking.for_the_model(scope, found[:3]) if found else None
        )
    if not found:
        if not scope.has_frames or not is_fixed_camera(view):
            return overview.describe(scope)
        return Evidence([], told="Nothing stands out from the rest of the recording.")
    seen = [each for each in found[:_MOST_UNUSUAL] if each.tier != "sound"]
    captioned = with_captions(view, scope.inquiry, seen)
    spans = {(m.source, m.start): statements.span_of(view, m) for m in found[:_MOST_UNUSUAL]}
    order = {(m.source, m.start): scope.position(m) for m in found[:_MOST_UNUSUAL]}

    def finish() -> Evidence:
        cited = [*captioned(), *found[len(seen) : _MOST_UNUSUAL]]
        cited.sort(key=lambda each: order[each.source, each.start])
        lines = [spans[m.source, m.start] + f": {m.text}" * bool(m.text) for m in cited]
        heading = f"{len(found)} moments stand out" if found[1:] else "One moment stands out"
        heading += f"; the clearest {len(cited)}" * (len(found) > len(cited))
        return Evidence(cited, told=f"{heading}:\n{statements.numbered(lines)}")

    return Evidence([], finish=finish)


def _yes_or_no(scope: Scope, found: list[Moment]) -> Evidence | None:
    meanings = [is_yes(scope, each) for each in scope.options]
    is_one = meanings.count(bool(found)) == 1
    return Evidence(found[:MAX_LISTED], meanings.index(bool(found))) if is_one else None


def check_name(scope: Scope) -> Evidence | None:
    """Only the memory knows a taught name, so the model is not asked whether it was there."""
    plan, text = scope.plan, scope.plan.text
    for event in filter(None, [plan.after, plan.before, plan.during, *plan.videos]):
        text = re.sub(rf"(?:\w+ )?{re.escape(event)}", "", text)
    if not (scope.taught(scope.subject) and (taught := scope.taught(text)) and not taught.rest):
        return None  # "Did Rex eat?" is for the model, which is shown the frames with Rex
    scope.view = scope.whole_view
    found = scope.occurrences(scope.subject)
    if scope.plan.pick == "end":
        ends = {each.name: each.end_time for each in scope.view.streams.values()}
        found = [each for each in found if each.end >= ends[each.source] - 1]
    if scope.options:
        return _yes_or_no(scope, found)
    if not found:
        verb = "hear" if taught.is_a_sound else "see"
        return Evidence([], told=f"No, I did not {verb} {taught.stored.name}.")
    last = sorted(found, key=scope.position)[-MAX_LISTED:]
    lines = [statements.span_of(scope.view, each) for each in last]
    told = f"Yes, {statements.times(len(found)).lower()}:\n{statements.numbered(lines)}"
    return Evidence(last, told=told)


def follow_object(scope: Scope) -> Evidence | None:
    """Follows the subject from its last clear sighting, and cites the frame in which that ends."""
    text, view = scope.subject, scope.view
    may_follow = scope.has_frames and scope.settings.track.frames_for_a_question
    if not may_follow or scope.is_about_words(text):
        return None
    if not (found := sorted(scope.seen(text), key=scope.position, reverse=True)):
        return None
    stream, start, end = view.stream_named(found[0].source), found[0].start, found[0].end
    # The end of the last occurrence is nearest to the answer, and its peak is the surest.
    last = view.moment_over(stream.id, start, end, max(start, end - _LEAD_SECONDS), 0)
    sightings = [last, *(each for each in found[:2] if each.source == stream.name)]
    span = Stretch(stream, 0, min(view.windows[stream.id][1], stream.end_time))
    otherwise, place = looking.detail(scope), statements.source_of(view, last)

    def finish() -> Evidence:
        try:
            ending = _ending(scope, sightings, span)
        except ModelError as error:
            log.warning("%s is not followed: %s", text, error)
            ending = None
        if not (ending and ending.box):
            return otherwise.finish() if otherwise.finish else otherwise
        scope.notes.append(f"{text!r} is followed from {format_seconds(ending.start)} on")
        is_gone, when = ending.end - ending.time >= 0.5, statements.time_of(ending, ending.time)
        told = sentence(f"{text} {_whereabouts(ending.box, is_gone)} at {when}{place}.")
        told += " It was not followed further." * (not is_gone and ending.end < span.end - 1)
        stated = Evidence([ending], told=told)
        # The model can name the place at which it rests, but would not know that it is gone.
        return stated if is_gone and not scope.options else Evidence([ending], instead=stated)

    return Evidence([], finish=finish)


def _ending(scope: Scope, sightings: list[Moment], span: Stretch) -> Moment | None:
    """The track as a moment, which shows the last frame with the object in it."""
    store, models, settings = scope.inquiry.store, scope.models, scope.settings
    seeds = (sighting_of(store, scope.subject, [each], models, settings) for each in sightings)
    if not (first := next(filter(None, seeds), None)):
        return None
    (moment, seed), seen, now = first, None, 0.0
    frames = frames_of(store, span._replace(start=moment.time), _FPS_FOR_A_QUESTION)
    points = follow(frames, moment.source, seed, tracker_of(models, settings.track))
    for point in islice(points, settings.track.frames_for_a_question):
        seen, now = point if point.box else seen, point.time
        if seen and now - seen.time > _GONE_SECONDS:
            break
    if seen is None:
        return None
    times = min(seed.time, seen.time), now, seen.time, span.stream.date_of(seen.time)
    jpeg = to_jpeg(seen.picture, settings.pictures.quality)
    return Moment(moment.source, *times, moment.score, "", "objects", jpeg, box=seen.box)


def _whereabouts(box: Box, is_gone: bool) -> str:
    left, top, right, bottom = box
    gaps = {"left": left, "right": 1 - right, "top": top, "bottom": 1 - bottom}
    if is_gone and gaps[side := min(gaps, key=gaps.__getitem__)] <= _EDGE:
        return f"left the picture by its {side} edge"
    across = ("left", "", "right")[min(2, int(1.5 * (left + right)))]
    down = ("upper", "", "lower")[min(2, int(1.5 * (top + bottom)))]
    part = f"{down} {across or 'middle'}".strip()
    return f"{'went out of sight' if is_gone else 'is'} in the {part} of the picture"
