"""English prompts for the image-text encoder: the query template, and hard negatives."""

import re

_COLOURS = "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white"
_COLOUR_WORD = re.compile(rf"\b(?:{'|'.join(_COLOURS)})\b")
_LEAD_IN = re.compile(r"^(?:where (?:is|are) |find |go to )?(?:(?:the|an?|my|our|your) )?")


def query_prompt(text: str) -> str:
    """Rewrites a query as "a NOUN", the form for which the rejection threshold was calibrated."""
    return "a " + (_LEAD_IN.sub("", text.lower()).rstrip("?.!") or text)


def hard_negatives(text: str) -> list[str]:
    """Hard negatives: the query with its one colour word replaced by each other colour."""
    named = _COLOUR_WORD.findall(text := query_prompt(text))
    others = [colour for colour in _COLOURS if colour not in named]
    return [_COLOUR_WORD.sub(colour, text) for colour in others] if len(named) == 1 else []
