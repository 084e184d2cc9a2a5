"""Answers from geometry: where things are, what is where, how far it is and how to get there."""

import math
from collections.abc import Callable
from functools import partial
from itertools import permutations, product

import numpy as np

from mmmem.backends.search_prompts import split_at_landmark
from mmmem.geometry import heading
from mmmem.memory.spatial.relations import TOLERANCE, off_the_way
from mmmem.qa.evidence import Evidence
from mmmem.qa.places import (
    GUESS,
    NotOnTheMapError,
    Place,
    PlaceQuestion,
    at,
    bare,
    counted,
    directions,
    listed,
    middle,
    the,
)
from mmmem.qa.quantities import option_for_count, option_for_metres
from mmmem.qa.scope import Scope
from mmmem.retrieval.rooms import Area
from mmmem.retrieval.routes import route_between
from mmmem.retrieval.scene import Scene
from mmmem.types import Relation

_WORDS = {"beside": "next to"}
_MEASURED = "distance", "route", "nearest", "farthest"
_ANY_THING = "thing", "object", "item", "one", "furniture", "piece of furniture"


def answer_from_the_map(scope: Scope) -> Evidence | None:
    """Returns None if geometry cannot tell, and the frames are then read as those of any video."""
    inquiry, plan = scope.inquiry, scope.plan.place
    if plan is None or inquiry.query.is_timed:
        return None
    scene = Scene(scope.whole_view, inquiry.models, inquiry.settings.recall)
    if not (scene.things.all and scene.map):
        return None
    try:
        evidence = _OPERATIONS[plan.relation](
            PlaceQuestion(scene, plan, inquiry.options, scope.notes.append)
        )
    except NotOnTheMapError as error:
        scope.notes.append(f"{error} is not on the map")
        # A model that is shown the frames would invent a place, a distance, or a yes or no.
        is_final = plan.is_check or plan.relation in (*_MEASURED, "where", "room")
        is_final &= not inquiry.options
        is_final &= all(each.world == scene.world for each in scene.view.streams.values())
        told = f"I have not located {error}: it was not recognised, or it is gone."
        return Evidence([], told=told, abstains=True) if is_final else None
    return None if evidence and inquiry.options and evidence.proven is None else evidence


def _where(question: PlaceQuestion) -> Evidence | None:
    scene, plan = question.scene, question.plan
    if not (named := plan.subjects or plan.landmarks):
        if (here := question.here) is None or not (area := scene.area_near(here)):
            raise NotOnTheMapError("the room")
        told = f"I am in {the(area.name)}, {at(here)}."
        return _among_places(question, area) if question.options else question.said(told, [area])
    if question.options:
        return _among_places(question, question.needed(named[0])[0])
    if not question.find(named[0]) and (seen := scene.seen_in_a_frame(bare(named[0]))):
        eye = np.array(seen.seen_from.position[:2])
        room = f" in {the(area.name)}" if (area := scene.area_near(eye)) else ""
        return Evidence([seen.evidence], told=f"I saw {the(named[0])} when I was{room} {at(eye)}.")
    sentences, cited = [], []
    for text in named:
        best, *others = question.needed(text)
        sentences.append(f"T{the(text)[1:]} is {question.whereabouts(best)}.")
        sentences += [f"Another is {question.whereabouts(each)}." for each in others[:1]]
        cited += [best, *others[:1]]
    return question.said(" ".join(sentences), cited)


def _among_places(question: PlaceQuestion, place: Place) -> Evidence | None:
    """An option is a room, or a place such as "on the desk"."""
    area, costs = question.area_of(place), []
    for option in question.options:
        _, relation, text = split_at_landmark(f"it {option}") or ("", "beside", option)
        if (meant := question.scene.kinds_meant_by(text)).any():
            costs.append(1 - area.kinds[meant].sum() if area else 1)
        else:
            found = question.find(text, GUESS)
            costs.append(question.misfit(place, relation, found) if found else math.inf)
    return question.proven(int(np.argmin(costs)) if min(costs) < max(costs) else None, [place])


def _related(question: PlaceQuestion) -> Evidence | None:
    scene, plan = question.scene, question.plan
    landmarks, subjects = (plan.landmarks, plan.subjects) if plan.landmarks else (plan.subjects, ())
    if not landmarks:
        return None
    anchors, relation = question.needed(landmarks[0]), plan.relation
    cost: Callable[[Place], float] = partial(question.misfit, relation=relation, others=anchors)
    if relation == "between":
        anchors = anchors if landmarks[1:] else question.find(landmarks[0], GUESS)[:2]
        pairs = [
            *(
                product(anchors, question.needed(landmarks[1]))
                if landmarks[1:]
                else permutations(anchors, 2)
            )
        ]
        cost = partial(_between, pairs)
    if question.options and not plan.is_check:
        return question.chosen(cost, anchors[:1])
    place = f"{_WORDS.get(relation, relation)} {listed([the(each) for each in landmarks])}"
    sought = [each for text in subjects for each in question.find(text)]
    if plan.is_check and subjects:
        found = [each for each in sought if cost(each) <= TOLERANCE]
        return _verdict(question, found, sought, the(subjects[0]), place)
    is_of_rooms = relation == "beside" and isinstance(anchors[0], Area)
    everything: list[Place] = [*(scene.areas if is_of_rooms else scene.named)]
    found = [each for each in everything if cost(each) <= TOLERANCE]
    if relation == "under":
        found = found[:1]
    # Without any, the model may see in the frames what has no everyday name.
    return question.said(f"{place}: {counted(found)}.", found) if found else None


def _between(pairs: list[tuple[Place, ...]], place: Place) -> float:
    points = ([each.position for each in (place, *pair)] for pair in pairs)
    return min((off_the_way(*each) for each in points), default=math.inf)


def _verdict(
    question: PlaceQuestion, found: list[Place], sought: list[Place], subject: str, place: str
) -> Evidence | None:
    if question.options:
        encode = question.scene.models.sentence_encoder.encode_texts
        yes, no = encode(["Yes", "No"]) @ encode(question.options).T
        return question.proven(int(np.argmax(yes - no if found else no - yes)), found or sought)
    if found:
        return question.said(f"Yes, {subject} is {place}.", found)
    if sought:
        return question.said(f"No, {subject} is {question.whereabouts(sought[0])}.", sought[:1])
    return Evidence([], told=f"No, I have not seen {subject}.")


def _extreme(question: PlaceQuestion) -> Evidence | None:
    scene, plan = question.scene, question.plan
    anchors = question.needed(plan.landmarks[0])[:1] if plan.landmarks else []
    if (origin := middle(anchors[0]) if anchors else question.here) is None:
        return None
    extreme = min if plan.relation == "nearest" else max

    def metres(place: Place) -> float:
        return math.dist(middle(place), origin)

    if question.options:
        options = enumerate(question.likeliest(each, GUESS) for each in question.options)
        found = [(number, each) for number, own in options for each in own]
        number, best = extreme(found, key=lambda each: metres(each[1]), default=(None, None))
        return question.proven(number, [best, *anchors] if best else [])
    named = [text for text in plan.subjects if bare(text).removesuffix("s") not in _ANY_THING]
    if [bare(text).removesuffix("s") for text in named] == ["room"]:
        places: list[Place] = [*scene.areas]
    else:
        places = [each for text in named for each in question.needed(text)] or [*scene.named]
    others = [e for e in places if not any(_is_part_of(question, e, a) for a in anchors)]
    if not (best := extreme(others or places, key=metres, default=None)):
        return None
    side = f" {'to' if extreme is min else 'from'} {the(plan.landmarks[0])}" if anchors else ""
    told = f"the {plan.relation}{side} is {the(best.name)}, {metres(best):.1f} m away."
    return question.said(f"{told} It is {question.whereabouts(best)}.", [best, *anchors])


def _is_part_of(question: PlaceQuestion, place: Place, anchor: Place) -> bool:
    """What is nearest to a thing or a room is neither that itself, nor inside it."""
    return place is anchor or not TOLERANCE < question.misfit(place, "in", [anchor]) < math.inf


def _journey(question: PlaceQuestion) -> Evidence | None:
    """Gives the distance, or the way."""
    scene, plan = question.scene, question.plan
    names = [*plan.subjects, *plan.landmarks]
    if len(names) > 2:  # the planner may take an idiom for a thing
        names = [each for each in names if each in sorted(names, key=question.doubt_about)[:2]]
    if not names:
        return Evidence([], told="Say which thing or room you mean.", abstains=True)
    goals, *starts = (question.needed(each) for each in names)
    start = starts[0][0] if starts else question.here
    if start is None:
        return None
    origin, cited = (the(names[1]), [goals[0], starts[0][0]]) if starts else ("here", goals[:1])
    route = route_between(scene, start, goals[:1] if plan.relation == "distance" else goals)
    if plan.relation == "distance":
        metres = math.dist(
            middle(goals[0]), start if isinstance(start, np.ndarray) else middle(start)
        )
        if question.options:
            return question.proven(option_for_metres(question.options, metres), cited)
        told = f"{the(names[0])} is {metres:.1f} m from {origin} in a straight line"
        is_longer = route and route.metres > metres
        return question.said(
            told + (f", and {route.metres:.1f} m on foot." if route and is_longer else "."), cited
        )
    if route is None:
        told = f"I know no way from {origin} to {the(names[0])}."
        return question.said(f"{told} It is {question.whereabouts(goals[0])}.", cited)
    facing = heading(scene.here) if scene.here and not starts else None
    steps = ", then ".join(directions(route, scene, facing))
    question.note(f"waypoints: {route.waypoints}")
    told = f"the way from {origin} to {the(names[0])} is {route.metres:.1f} m: {steps}."
    return question.said(told if steps else f"{the(names[0])} is right there.", cited)


def _count(question: PlaceQuestion) -> Evidence | None:
    plan = question.plan
    if not plan.subjects:
        return None
    found, place = question.find(plan.subjects[0]), ""
    if plan.landmarks:
        anchors = question.needed(plan.landmarks[0])
        relations: tuple[Relation, ...] = "in", "on", "beside"
        found = [
            e for e in found if min(question.misfit(e, r, anchors) for r in relations) <= TOLERANCE
        ]
        place = f" {'in' if isinstance(anchors[0], Area) else 'at'} {the(plan.landmarks[0])}"
    return _tally(question, found, f"I know of {len(found)}{place}.") if found else None


def _rooms(question: PlaceQuestion) -> Evidence | None:
    areas: list[Place] = [*question.scene.areas]
    rooms = "is 1 room" if len(areas) == 1 else f"are {len(areas)} rooms"
    return (
        _tally(question, areas, f"There {rooms} on the map: {counted(areas)}.") if areas else None
    )


def _tally(question: PlaceQuestion, found: list[Place], told: str) -> Evidence | None:
    if not question.options:
        return question.said(told, found)
    encoder = question.scene.models.sentence_encoder
    return question.proven(option_for_count(question.options, len(found), encoder), found)


_OPERATIONS: dict[Relation, Callable[[PlaceQuestion], Evidence | None]] = {
    "where": _where,
    "room": _where,
    "in": _related,
    "on": _related,
    "under": _related,
    "beside": _related,
    "between": _related,
    "nearest": _extreme,
    "farthest": _extreme,
    "distance": _journey,
    "route": _journey,
    "count": _count,
    "rooms": _rooms,
}
