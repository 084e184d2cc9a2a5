"""Validates the user's arguments, and makes a `Query` of them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from mmmem.errors import InputError
from mmmem.io.images import ImageLike, as_image
from mmmem.io.times import When, parse_when, possible_date
from mmmem.types import Query

MAX_TEXT_CHARACTERS = 2000
MAX_MOMENTS = 1000
DEFAULT_RADIUS = 2.0


class Filters(TypedDict, total=False):
    after: When | None
    before: When | None
    source: str | Sequence[str] | None


def make_query(
    text: str | None,
    image: ImageLike = None,
    after: When | None = None,
    before: When | None = None,
    source: str | Sequence[str] | None = None,
    near: Sequence[float] | None = None,
    radius: float = DEFAULT_RADIUS,
) -> Query:
    if text is None and image is None:
        raise InputError("there is nothing to search for; give a text or an example image")
    if near is not None and not (
        len(near) in (2, 3) and all(map(math.isfinite, near)) and radius > 0
    ):
        raise InputError("a place takes x, y and perhaps z, and a radius above 0, all in metres")
    return replace(
        filter_query(after, before, source),
        text=None if text is None else checked_text(text, "search text"),
        picture=None if image is None else as_image(image),
        near=None if near is None else tuple(map(float, near)),
        radius=radius,
    )


def filter_query(
    after: When | None = None, before: When | None = None, source: str | Sequence[str] | None = None
) -> Query:
    first, last = (None if when is None else parse_when(when) for when in (after, before))
    if first is not None and type(first) is type(last) and first > last:  # type: ignore[operator]
        raise InputError(f"nothing is after {after} and before {before}; swap the two")
    sources = (source,) if isinstance(source, str) else tuple(source or ())
    # The number 43200 is twelve hours, though as a text it may be a spreadsheet's day in 2018.
    doubtful = tuple(
        float(when)
        for when in (after, before)
        if isinstance(when, str) or (isinstance(when, int | float) and when > 1e7)
        if possible_date(when, with_years=False)
    )
    return Query(after=first, before=last, sources=sources, possible_dates=doubtful)


def parse_point(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{text!r} is no point; write it in metres, as 1.5,-2") from None


def check_count(k: int) -> None:
    if not 1 <= k <= MAX_MOMENTS:
        raise InputError(f"k cannot be {k}; ask for 1 to {MAX_MOMENTS:,} moments")


def checked_text(text: str, what: str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"the {what} is over {MAX_TEXT_CHARACTERS:,} characters; shorten it")
    # A shell can pass bytes that are not valid Unicode, and tokenizers refuse them.
    text = " ".join(text.encode(errors="replace").decode().replace("\0", " ").split())
    if not text:
        raise InputError(f"the {what} is empty; write a few words")
    return text


def parse_place(text: str) -> str | list[float]:
    """A point if it is written as X,Y, and otherwise the words for a thing or a room."""
    return (re.fullmatch(r"[-+\d.,\s]+", text) and parse_point(text)) or text
