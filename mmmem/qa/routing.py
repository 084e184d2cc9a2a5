"""Which tiers a question needs, told from its wording. The rules know English only."""

import re
from typing import Literal

Route = Literal["present", "opening", "whole", "moment"]

_FOOTAGE = r"(?:video|clip|film|movie|footage|recording|stream|tape|memory|tour)s?"
_THE_FOOTAGE = rf"(?:the|this|these|my|our) (?:whole |entire )?{_FOOTAGE}"
# "At the end of the pole" is a place.
_OF_NOTHING_ELSE = rf"\b(?! of\b(?! {_THE_FOOTAGE}))"
_PART = r"(?:scene|shot|frame|picture|image|thing|moment|seconds?|few seconds)s?"

_RULES: dict[Route, list[str]] = {
    "present": [
        r"\b(?:now|currently|at the moment|at this moment|at present|just happened)\b",
        r"^what(?: is|'s) (?:happening|going on)\W*$",
        r"^what (?:do|can) you see\W*$",
        rf"\b(?:at|in|near|towards?|by) the (?:very )?end{_OF_NOTHING_ELSE}",
        rf"\b(?:last|final|closing|latest|current|most recent) {_PART}{_OF_NOTHING_ELSE}",
        rf"\b(?:{_FOOTAGE}|it) (?:ends?|finish(?:es)?)\b",
        rf"\b(?:shown|seen|happens?|appears?|comes?) last(?: in {_THE_FOOTAGE})?\W*$",
        r"\bthe ending\b",
    ],
    "opening": [
        rf"\b(?:at|in|near) the (?:very )?(?:start|beginning){_OF_NOTHING_ELSE}",
        rf"\b(?:first|opening) {_PART}{_OF_NOTHING_ELSE}",
        rf"\b(?:{_FOOTAGE}|it) (?:starts?|begins?)\b",
    ],
    "whole": [
        rf"\b(?:{_FOOTAGE}|this|it)(?: is)?(?: all| mainly| mostly)? about\W*$",
        r"\b(?:summari[sz]e|summary|overview|gist|overall|main (?:topic|theme|subject|idea))\b",
        rf"\b(?:describe|tell me about|what (?:happens|happened|is happening|is shown|is) in) "
        rf"{_THE_FOOTAGE}(?: in [\w ]+)?\W*$",
        rf"\bwhat does {_THE_FOOTAGE} show\W*$",
        rf"\b(?:what (?:kind|type|sort|genre) of {_FOOTAGE}|throughout|most of {_THE_FOOTAGE})\b",
        r"\b(?:in (?:what|which) order|what happen(?:s|ed)(?: so far)?\W*$)",
    ],
}


def route(question: str) -> Route:
    question = question.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for name, patterns in _RULES.items():
        if any(re.search(pattern, question) for pattern in patterns):
            return name
    return "moment"
