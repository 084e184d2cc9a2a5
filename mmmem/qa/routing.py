"""Routes a question to a way of selecting frames, by rules on its wording. English only."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from mmmem.store.tiers.texts import content_words

_BETWEEN_STEPS = r"\s*(?:[;,]?\s*\bthen\b|-+>|→|;)\s*"

Way = Literal[
    "present", "opening", "whole", "moment", "after", "before",
    "any option", "each option", "first option", "last option", "longest option",
]  # fmt: skip
BY_TIME = "present", "opening", "whole"

_FOOTAGE = r"(?:video|clip|film|movie|footage|recording|stream|tape|memory|tour)s?"
_THE_FOOTAGE = rf"(?:the|this|these|my|our) (?:whole |entire )?{_FOOTAGE}"
_PART = r"(?:scene|shot|frame|picture|image|thing|moment|seconds?|few seconds)s?"
_STOP = r"(?=\s*(?:[,.;:?!]|$))"
# "At the end of the pole" and "near the start line" are places.
_GOES_ON = rf"(?:of|in) {_THE_FOOTAGE}|is|was|are|were|what|who|where|show[ns]?|seen"
_OF_NO_OTHER_THING = rf"(?:{_STOP}|(?= (?:{_GOES_ON})\b))"


def _edge(nouns: str, adjectives: str, verbs: str) -> list[str]:
    """The patterns that name one end of the footage."""
    return [
        rf"\b(?:at|in|near|towards?|by) the (?:very )?(?:{nouns}){_OF_NO_OTHER_THING}",
        rf"\b(?:in|during|is|was|'s|does|describe) the (?:very )?(?:{adjectives}) {_PART}"
        + _OF_NO_OTHER_THING,
        rf"\b(?:{_FOOTAGE} (?:{verbs})s?\b|how does it (?:{verbs}){_STOP})",
    ]


_RULES: dict[Way, list[str]] = {
    "present": [
        *_edge("end", "last|final|closing|latest|current|most recent", "end|finish|finishe"),
        rf"\b(?:now|currently|at present|just happened|the ending|at th(?:e|is) moment{_STOP})\b",
        rf"^what(?:(?: is|'s) (?:happening|going on)| (?:do|can) you see){_STOP}",
        rf"^what (?:is shown|is seen|happens|appears|comes) last(?: in {_THE_FOOTAGE})?{_STOP}",
    ],
    "opening": [
        *_edge("start|beginning", "first|opening", "start|begin"),
        rf"^what (?:is shown|happens|appears|comes) first(?: in {_THE_FOOTAGE})?{_STOP}",
    ],
    "whole": [
        rf"\b(?:{_FOOTAGE}|this|it)(?: is)?(?: all| mainly| mostly)? about{_STOP}",
        r"\b(?:summari[sz]e|summary|overview|gist|main (?:topic|theme|subject|idea))\b",
        rf"\b(?:describe|tell me about|topic of|theme of|subject of) {_THE_FOOTAGE}\b(?!')",
        rf"\b(?:what (?:kind|type|sort|genre) of {_FOOTAGE})\b",
        rf"\b(?:throughout|most of) {_THE_FOOTAGE}\b",
        r"\bin (?:what|which) order\b",
    ],
}

# A question made only of these words names nothing to look for, so its options must.
_ABOUT_THE_FOOTAGE = re.compile(
    rf"{_FOOTAGE}|{_PART}|these|those|following|among|listed|options?|one|two|can|you|we|all|"
    r"events?|activity|activities|actions?|segments?|parts?|some|somewhere|anywhere|point|during|"
    r"shown?|shows|seen?|appears?|appeared|happens?|happened|occurs?|occurred|comes?|came|takes?|"
    r"took|place|up|screen|time|lasts?|first|earli(?:er|est)|later?|latest|long(?:er|est)|most|"
    r"going|happening|now|currently|end|ends|ending|final|very|so|far|here|overall|"
    r"not|never|t|doesn|isn|right|just|next|immediately|directly|whole|entire|correct|order|sequence"
)
_BY_OPTIONS: dict[Way, str] = {
    "each option": r"\b(?:not|never|order|sequence)\b|n't\b",
    "longest option": r"\b(?:longest|longer|most)\b",
    "first option": r"\b(?:first|earliest|earlier)\b",
    "last option": r"\b(?:last|latest|later)\b",
    "any option": r"\b(?:which|appears?|seen|shown)\b",
}
RELATIVE = re.compile(r"(?P<asked>.+?)\b(?P<way>after|before)\b(?P<anchor>.+)")
_THE_SCENE = re.compile(r"^ (?:this|the) (?:scene|shot|part)\b\W*(?:where|with|of|in which)?")


class Route(NamedTuple):
    way: Way
    texts: Sequence[str] = ()
    """What to search for, if this way of selecting frames searches."""


def route(question: str, options: Sequence[str] = ()) -> Route:
    text = question.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    relative = RELATIVE.match(text)
    if relative and names_nothing(relative["asked"]) and not names_nothing(relative["anchor"]):
        anchor = _THE_SCENE.sub("", relative["anchor"]).strip(" :?\"'")
        return Route("after" if relative["way"] == "after" else "before", [anchor])
    by_time = next((way for way, rules in _RULES.items() if re.search("|".join(rules), text)), None)
    is_about_a_time = by_time in ("present", "opening") and not text.startswith("which")
    if options and names_nothing(text) and not is_about_a_time:
        for way, rule in _BY_OPTIONS.items():
            if re.search(rule, text):
                steps = steps_of(options[0])
                return Route(way, steps if way == "each option" and steps[1:] else options)
    if names_nothing(text):
        return Route(by_time or "whole")
    way = by_time or "moment"
    return Route(way, [question] if way in ("moment", "present") else ())


def names_nothing(text: str) -> bool:
    return all(map(_ABOUT_THE_FOOTAGE.fullmatch, content_words(text)))


def steps_of(option: str) -> list[str]:
    return [step for step in re.split(_BETWEEN_STEPS, option.lower().rstrip(".")) if step]


def option_in_order(options: Sequence[str], positions: Mapping[str, float]) -> int | None:
    """The one option with the most pairs of steps in order, if every step has a position."""
    orders = list(map(steps_of, options))
    if len(positions) < 2 or any(sorted(order) != sorted(positions) for order in orders):
        return None
    in_order = [sum(positions[a] < positions[b] for a, b in combinations(o, 2)) for o in orders]
    return in_order.index(max(in_order)) if in_order.count(max(in_order)) == 1 else None
