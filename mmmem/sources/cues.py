"""The cues of subtitles become passages. Only what a player would hide counts as markup."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mmmem.sources.sentences import as_sentences
from mmmem.values import Passage

_TAG = re.compile(
    r"</?(?:[bius]|c|em|strong|ruby|rt)(?:\.[\w.-]+)?>|</(?:font|span|v|lang)>"
    r"|<(?:font|span)(?:\s[^<>]*)?>|<(?:v|lang)(?:\.[\w.-]+)?\s[^<>]*>"
    r"|<\d[\d:]*\.\d{3}>|\{\\[a-z\d][^{}]*\}|\{y:[bius]\}",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,12};")
_ASS_OVERRIDE, _ASS_DRAWING = re.compile(r"\{[^{}]*\}"), re.compile(r"\{[^{}]*\\p[1-9]")
# A Windows path comes first, so that its folders are not taken for escapes.
_ASS_ESCAPE = re.compile(r"\b[A-Za-z]:(?:\\(?!N[^a-z])[^\s\\]*)+|\\[nNh]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_JOINED_SECONDS = 0.05


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def tagged_text(text: str) -> str:
    """Of SRT, WebVTT and their like, in which `x<y` and `{a, b}` are words."""
    bare = _TAG.sub("", _LINE_BREAK.sub("\n", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), bare)


def ass_text(text: str) -> str:
    if _ASS_DRAWING.search(text):
        return ""
    escapes = {r"\n": "\n", r"\N": "\n", r"\h": " "}
    bare = _TAG.sub("", _ASS_OVERRIDE.sub("", text))
    return _ASS_ESCAPE.sub(lambda found: escapes.get(found[0], found[0]), bare)


def is_telemetry(cues: Sequence[Cue]) -> bool:
    """Drones, dashcams and recorders write one line over and over, with other numbers in it."""
    texts = [cue.text for cue in cues if cue.text.strip()]
    if not texts:
        return False
    numbers = sum(len(_NUMBER.findall(text)) for text in texts) / len(texts)
    forms = Counter("".join(re.findall(r"[^\W\d_]{3,}", text)) for text in texts)
    is_a_form = sum(count for _, count in forms.most_common(3) if count > 1) >= 0.8 * len(texts)
    is_too_quick = len(texts) > 4 * max(1, cues[-1].end - cues[0].start)  # for anyone to read
    return (is_a_form and numbers >= (1 if is_too_quick else 3)) or numbers >= 10


def passages_of(cues: Sequence[Cue], language: str | None) -> list[Passage]:
    """Sentences, without the lines that roll on from the cue before."""
    ordered = sorted(dict.fromkeys(each for each in cues if each.end >= 0), key=lambda c: c[:2])
    lines = [
        [" ".join(line.split()) for line in cue.text.splitlines() if line.strip()]
        for cue in ordered
    ]
    rolled = [0] + [
        _rolled_on(*pair) if later.start <= earlier.end + _JOINED_SECONDS else 0
        for (earlier, later), pair in zip(pairwise(ordered), pairwise(lines), strict=True)
    ]
    # People repeat themselves, so lines count as rolled on only in a file that keeps rolling.
    scrolls = sum(
        bool(n) and new != old for n, (old, new) in zip(rolled[1:], pairwise(lines), strict=True)
    )
    is_rolling = scrolls >= 0.4 * (len(ordered) - 1)
    passages = []
    for cue, own, count in zip(ordered, lines, rolled, strict=False):
        if text := " ".join(own[count if is_rolling else 0 :]):
            passages.append(Passage(max(0, cue.start), max(cue[:2]), text, "subtitle", language))
    return as_sentences(passages)


def _rolled_on(earlier: list[str], later: list[str]) -> int:
    """How many of the first lines of `later` are the last lines of `earlier`."""
    most = min(len(earlier), len(later), 4)
    return next((count for count in range(most, 0, -1) if earlier[-count:] == later[:count]), 0)
