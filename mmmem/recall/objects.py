"""The objects that were in view within a scope."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from mmmem.memory.tracks import Sighting
from mmmem.recall.scope import Scope
from mmmem.values import Moment, SeenObject

_OTHER_NAMES = {
    "person": "people persons visitor guest human someone somebody anyone anybody pedestrian",
    "airplane": "plane aeroplane",
    "bicycle": "bike",
    "cell phone": "phone mobile",
    "couch": "sofa",
    "cup": "mug",
    "dining table": "table",
    "knife": "knives",
    "motorcycle": "motorbike",
    "mouse": "mice",
    "potted plant": "plant",
    "refrigerator": "fridge",
    "sports ball": "ball",
    "truck": "lorry lorries",
    "tv": "television",
}


def label_named(noun: str, labels: Collection[str]) -> str | None:
    """The detector's label for an English noun, singular or plural."""
    noun = re.sub(r"^(?:the|an?|my|our|any) ", "", noun.strip().lower())
    forms = {noun, noun.removesuffix("s"), noun.removesuffix("es")}
    names = ((label, {label, *_OTHER_NAMES.get(label, "").split()}) for label in labels)
    return next((label for label, its_names in names if forms & its_names), None)


def seen_objects(scope: Scope, label: str | None) -> list[SeenObject]:
    """In the order in which they were first seen."""
    found: dict[tuple[int, str], list[Moment]] = defaultdict(list)
    inside = (
        each
        for each in scope.store.sightings.of_objects(label)
        if scope.holds(each.stream, each.start, each.end)
    )
    for each in sorted(inside, key=lambda each: scope.order(each.stream, each.start)):
        found[each.object or 0, each.label].append(_moment(scope, each))
    return [SeenObject(*named, sightings) for named, sightings in found.items()]


def _moment(scope: Scope, sighting: Sighting) -> Moment:
    """The box fits one keyframe, which a budget may have taken."""
    stream, row = sighting.stream, scope.row_at(sighting.stream, sighting.time)
    moment = scope.moment_over(stream, sighting.start, sighting.end, sighting.time, sighting.score)
    is_shown = row is not None and scope.table.time[row] == sighting.time
    is_shown = is_shown and abs(moment.time - sighting.time) < 0.001
    return replace(moment, tier="objects", box=sighting.box if is_shown else None)
