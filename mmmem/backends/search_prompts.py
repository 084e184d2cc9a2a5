"""English prompts for the image-text encoder: the query template, hard negatives and landmarks."""

import re

from mmmem.types import Relation

_COLOURS = "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white"
_COLOUR_WORD = re.compile(rf"\b(?:{'|'.join(_COLOURS)})\b")
_LEAD_IN = re.compile(r"^(?:where (?:is|are) |find |go to )?(?:(?:the|an?|my|our|your) )?")
_RELATIONS: dict[str, Relation] = {
    **dict.fromkeys(["on top of", "on", "above", "over"], "on"),
    **dict.fromkeys(["under", "underneath", "below", "beneath"], "under"),
    **dict.fromkeys(["in", "inside"], "in"),
    **dict.fromkeys(
        ["next to", "beside", "by", "near", "close to", "in front of", "behind"], "beside"
    ),
}
_LANDMARK = re.compile(rf"(.+?) ({'|'.join(_RELATIONS)}) ((?:the|my|our|your) .+)")


def query_prompt(text: str) -> str:
    """Rewrites a query as "a NOUN", the form for which the rejection threshold was calibrated."""
    return "a " + (_LEAD_IN.sub("", text.lower()).rstrip("?.!") or text)


def hard_negatives(text: str) -> list[str]:
    """Hard negatives: the query with its one colour word replaced by each other colour."""
    named = _COLOUR_WORD.findall(text := query_prompt(text))
    others = [colour for colour in _COLOURS if colour not in named]
    return [_COLOUR_WORD.sub(colour, text) for colour in others] if len(named) == 1 else []


def without_colour(text: str) -> str:
    return " ".join(_COLOUR_WORD.sub("", query_prompt(text)).split())


def split_at_landmark(text: str) -> tuple[str, Relation, str] | None:
    """Reads "the mug on the desk" as a thing, a relation and a landmark."""
    found = _LANDMARK.fullmatch(text.lower().rstrip("?.! "))
    return found and (found[1], _RELATIONS[found[2]], found[3])
