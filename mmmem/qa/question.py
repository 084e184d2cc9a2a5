"""A question and its options, checked."""

from collections.abc import Sequence
from string import ascii_uppercase

from mmmem.errors import InputError
from mmmem.recall.query import checked_text

LETTERS = ascii_uppercase


def checked_question(question: str, options: Sequence[str] | None) -> tuple[str, list[str]]:
    question = checked_text(question, "question")
    if isinstance(options, str):
        raise InputError("options is one text; give a list of them")
    options = list(options or ())
    if len(options) > len(LETTERS):
        raise InputError(f"there are {len(options)} options; give at most {len(LETTERS)}")
    return question, [checked_text(str(option), "option") for option in options]
