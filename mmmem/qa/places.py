"""A question about a map: finds the things and rooms that it names, and words where they are."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mmmem.geometry import Array, wrapped
from mmmem.memory.spatial.relations import MISFITS, TOLERANCE, centre
from mmmem.qa.evidence import Evidence
from mmmem.retrieval.rooms import Area
from mmmem.retrieval.scene import Scene
from mmmem.retrieval.things import Sighted
from mmmem.types import Moment, PlacePlan, Relation, Route

Place = Area | Sighted

_LISTED, _CITED = 10, 4
GUESS = -8
"""Log-odds. An option is known to be plausible, so a far weaker match than usual counts for it."""
_AS_SURE, _SURE, _CERTAIN, _METRES_A_DOUBT = 2.5, 2, 10, 0.02
_NO_FIT, _STRAIGHT_ON, _WIGGLE_METRES = 0.7, math.radians(15), 0.25
_ARTICLES = "de[rmn]|die|das|eine?|l[aeo]s?|el|il|un[ae]?|het"
_DETERMINER = re.compile(rf"^(?:(?:the|an?|my|our|your|any|some|both|two|all|{_ARTICLES}) )+", re.I)


class NotOnTheMapError(Exception):
    """Its text names what is missing."""


@dataclass
class PlaceQuestion:
    scene: Scene
    plan: PlacePlan
    options: Sequence[str]
    note: Callable[[str], None]

    @property
    def here(self) -> Array | None:
        return np.array(self.scene.here.position[:2]) if self.scene.here else None

    def find(self, text: str, least_odds: float = 0) -> list[Place]:
        """The rooms or the instances that the text may mean, the surest first."""
        return [*self.scene.places_called(bare(text), least_odds)]

    def likeliest(self, text: str, least_odds: float = 0) -> list[Place]:
        """Leaves out the instances that fit much worse than the best."""
        found = self.find(text, least_odds)
        return [each for each in found if _odds(each) >= _odds(found[0]) - _AS_SURE]

    def needed(self, text: str) -> list[Place]:
        if not (found := self.likeliest(text, GUESS if self.options else 0)):
            raise NotOnTheMapError(the(text))
        self.note(f"{the(text)}: {', '.join(at(each.position) for each in found[:_LISTED])}")
        return found

    def doubt_about(self, text: str) -> float:
        return min(map(_doubt, self.find(text, GUESS)), default=math.inf)

    def said(self, text: str, places: Sequence[Place]) -> Evidence:
        return Evidence(self._moments(places), told=text[0].upper() + text[1:])

    def proven(self, option: int | None, places: Sequence[Place]) -> Evidence | None:
        return None if option is None else Evidence(self._moments(places), proven=option)

    def chosen(self, cost: Callable[[Place], float], cited: Sequence[Place]) -> Evidence | None:
        """The option with the instance of the least cost in metres, to which doubt adds.

        If none comes near, the thing was not detected, and the model may see it in the frames.
        """
        costs = [
            (cost(each) + _doubt(each), number, each)
            for number, option in enumerate(self.options)
            for each in self.find(option, GUESS)
        ]
        best = min(costs, key=lambda each: each[0], default=None)
        return self.proven(best[1], [best[2], *cited]) if best and best[0] < _NO_FIT else None

    def area_of(self, place: Place) -> Area | None:
        return place if isinstance(place, Area) else self.scene.area_of(place.best)

    def misfit(self, one: Place, relation: Relation, others: Sequence[Place]) -> float:
        """The metres by which it is not so related to any of the others. Another room counts 1."""

        def to(other: Place) -> float:
            rooms = self.area_of(one), self.area_of(other)
            if isinstance(one, Area):
                return float(relation != "beside" or not one.touches(rooms[1]))
            if isinstance(other, Area):
                return float(rooms[0] is not other)
            if one.best in other.things or other.best in one.things:
                return math.inf
            sides = (e.position - e.best.seen_from.position for e in (one, other))
            is_behind_a_wall = (
                relation == "beside" and rooms[0] is not rooms[1] and float(np.dot(*sides)) < 0
            )
            return MISFITS[relation](one, other) + _doubt(other) + TOLERANCE * is_behind_a_wall

        return min(map(to, others))

    def whereabouts(self, place: Place) -> str:
        scene, parts = self.scene, []
        if isinstance(place, Area):
            beside = [the(each.name) for each in scene.areas if place.touches(each)]
            parts += [f"next to {listed(beside)}"] * bool(beside)
        elif support := scene.support_of(place):
            parts.append(f"on {the(support.name)}")
        else:
            furniture = (each for each in scene.named if each.best.is_furniture)
            near = (e for e in furniture if self.misfit(place, "beside", [e]) <= TOLERANCE)
            parts += [f"next to {the(each.name)}" for each in near][:1]
        if isinstance(place, Sighted) and (area := scene.area_of(place.best)):
            parts.append(f"in {the(area.name)}")
        return ", ".join(filter(None, [" ".join(parts), at(place.position)]))

    def _moments(self, places: Sequence[Place]) -> list[Moment]:
        shown = (each for each in dict.fromkeys(places) if isinstance(each, Sighted) or each.rows)
        return [
            replace(self.scene.view.moment(each.rows[0], 0), text=each.name)
            if isinstance(each, Area)
            else self.scene.instance(each).evidence
            for each in list(shown)[:_CITED]
        ]


def _odds(place: Place) -> float:
    return place.odds if isinstance(place, Sighted) else _CERTAIN


def _doubt(place: Place) -> float:
    odds = min(_odds(place), _CERTAIN)
    return _METRES_A_DOUBT * (max(_SURE - odds, 0) + (_CERTAIN - odds) / 6)


def middle(place: Place) -> Array:
    return place.position if isinstance(place, Area) else centre(place)[:2]


def bare(text: str) -> str:
    return _DETERMINER.sub("", text) or text


def the(text: str) -> str:
    return f"the {bare(text)}"


def at(point: Array) -> str:
    return f"at ({', '.join(f'{number:z.1f}' for number in point)})"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(places: Sequence[Place]) -> str:
    counts = Counter(bare(each.name) for each in places)
    names = [name + f" ({count})" * (count > 1) for name, count in counts.items()]
    return listed(names[:_LISTED] + [f"{len(names) - _LISTED} more"] * (len(names) > _LISTED))


def directions(route: Route, scene: Scene, heading: float | None) -> Iterator[str]:
    """A step for each straight stretch. Without a `heading`, the first names its end."""
    room = scene.area_near(np.array(route.waypoints[0]))
    for start, end in pairwise(_simplified(np.array(route.waypoints))):
        bearing = math.atan2(end[1] - start[1], end[0] - start[0])
        step = f"go {math.dist(start, end):.1f} m"
        if heading is None:
            step += f" towards {at(end).removeprefix('at ')}"
        elif abs(turn := float(wrapped(bearing - heading))) > _STRAIGHT_ON:
            side = "left" if turn > 0 else "right"
            step = f"turn {round(math.degrees(abs(turn)), -1):.0f}° {side} and {step}"
        if (now := scene.area_at(end)) and now is not room:
            step, room = f"{step} into {the(now.name)}", now
        heading = bearing
        yield step


def _simplified(points: Array) -> Array:
    """Leaves out the bends that are too slight to mention, as Douglas and Peucker do."""
    (x, y), offsets = points[-1] - points[0], points - points[0]
    aside = abs(offsets @ [y, -x]) / (math.hypot(x, y) + 1e-9)
    if aside[bend := int(aside.argmax())] < _WIGGLE_METRES:
        return points[sorted({0, len(points) - 1})]
    return np.vstack([_simplified(points[: bend + 1])[:-1], _simplified(points[bend:])])
