"""What a follow-up means, given the last question and its evidence. English only."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mmmem.qa.premise import premise_of
from mmmem.qa.routing import names_nothing
from mmmem.values import Answer, Moment

_LEAD_IN = re.compile(r"^(?:(?:and|but|so|ok(?:ay)?)\b,? *)+", re.IGNORECASE)
_BESIDE = re.compile(
    r"\b(?:(?P<after>after (?:that|this|it)|afterwards?|then|next)|before (?:that|this|it))\W*$"
    r"|^(?P<then>then)\b",
    re.IGNORECASE,
)
_ANOTHER = re.compile(
    r"(?:(?:and )?(?:what|how) about|and) (?P<thing>(?:the|an?|my|our) .+?)\W*", re.IGNORECASE
)
_WHEN = re.compile(
    r"(?:when|(?:at )?what time)(?: (?:was|is|did) (?:that|this|it)(?: happen)?)?\W*", re.IGNORECASE
)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|he|him|his|she|her|they|them|their|the same)\b"
    r"|\b(?:that|those|there)\W*$|\bthat one\b",
    re.IGNORECASE,
)
_NAMES_ITS_OWN = re.compile(r"\b(?:the|an?|my|our) (?!same\b)|\babout \w", re.IGNORECASE)
_ASKS_FOR_ANY = re.compile(r"\b(?:any|some)(?:one|body|thing)?\b(?! else)", re.IGNORECASE)
_EVEN_SO = re.compile(
    r"\b(?:video|clip|footage|recording|now|summar\w+|start|end|beginning)\b", re.IGNORECASE
)


class Turn(NamedTuple):
    question: str
    """As it was understood."""
    answer: Answer


class FollowUp(NamedTuple):
    question: str
    filters: dict[str, Any]
    sought: str | None = None
    """What to look for, where that is not the question."""
    same_evidence: bool = False
    asks_when: bool = False


def understood(question: str, turns: Sequence[Turn]) -> FollowUp:
    if not turns:
        return FollowUp(question, {})
    last, bare = turns[-1], _LEAD_IN.sub("", question) or question
    if another := _ANOTHER.fullmatch(question):
        if (subject := premise_of(last.question)) and (
            at := last.question.lower().find(subject)
        ) >= 0:
            changed = last.question[:at] + another["thing"] + last.question[at + len(subject) :]
            return FollowUp(changed, {})
        return FollowUp(f"Describe {another['thing']}.", {})
    if not (evidence := last.answer.evidence):
        return FollowUp(question, {})
    if beside := _BESIDE.search(bare):
        return _beside(
            bare, _BESIDE.sub("", bare), evidence[0], bool(beside["after"] or beside["then"])
        )
    if _WHEN.fullmatch(bare):
        return FollowUp(bare, {}, same_evidence=True, asks_when=True)
    back, own = _POINTS_BACK.search(bare), _NAMES_ITS_OWN.search(bare)
    points_back = back and not (own and (own.start() < back.start() or "about" in own[0].lower()))
    is_bare = len(bare.split()) <= 3 and not own and not _ASKS_FOR_ANY.search(bare)
    return FollowUp(
        bare, {}, same_evidence=bool(points_back or is_bare) and not _EVEN_SO.search(bare)
    )


def _beside(question: str, asked: str, anchor: Moment, is_after: bool) -> FollowUp:
    """Words that name nothing ask for the edge of what lies on that side."""
    filters = {"after": anchor.end} if is_after else {"before": anchor.start}
    edge = "at the start" if is_after else "at the end"
    sought = (
        f"{asked.rstrip('?. ')} {edge}?"
        if names_nothing(asked)
        else f"{asked} {'first' if is_after else 'last'}"
    )
    return FollowUp(
        question if asked.strip("?. ") else "What happens?",
        filters | {"source": anchor.source},
        sought,
    )
