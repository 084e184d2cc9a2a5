"""An answer with its confidence, and what to look for next.

A small model can say neither in words, so by default both come from its probabilities.
"""

import re
from typing import NamedTuple

import numpy as np

from mmmem.backends.protocols import Prompt
from mmmem.qa.choice import option_chances
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.premise import chance_of_yes, premise_of
from mmmem.recall.query import MAX_TEXT_CHARACTERS
from mmmem.recall.words import content_words

_RATING = (
    "Is the evidence above enough to be sure of that answer? "
    "Reply with one number: 1 for no, 2 for partly, 3 for yes."
)
_MISSING = "What would you need to see or hear to be sure? Reply with a few words to search for."


class Verdict(NamedTuple):
    answer: str
    choice: int | None
    confidence: float
    ranking: tuple[int, ...] = ()
    """Of the options, the likeliest first."""


def verdict(inquiry: Inquiry, evidence: Evidence) -> Verdict:
    question, options, rules = inquiry.question, inquiry.options, inquiry.settings.answer
    if evidence.told:
        return Verdict(evidence.told, None, 1)
    if evidence.proven is not None:
        return Verdict(options[evidence.proven], evidence.proven, 1)
    model, shown = inquiry.models.video_llm, evidence.shown(rules)
    if options:
        chances = option_chances(model, shown, question, options, rules.option_rotations)
        ranking = tuple(np.argsort(-chances, kind="stable").tolist())
        found = Verdict(options[ranking[0]], ranking[0], float(chances.max()), ranking)
    else:
        found = Verdict(model.generate([*shown, question], rules.max_tokens), None, 0)
    stated = _stated(inquiry, shown, found)
    if inquiry.settings.agent.in_words:
        rating = re.search("[123]", model.generate([*stated, _RATING], 8))
        return found._replace(confidence=(int(rating[0]) - 1) / 2 if rating else 0)
    if options:
        return found
    return found._replace(confidence=chance_of_yes(model, stated, "Does the evidence show that?"))


def missing(inquiry: Inquiry, evidence: Evidence, found: Verdict, rounds: int) -> str:
    """Only ever a text to search the memory for, whatever the model has read."""
    if inquiry.settings.agent.in_words:
        stated = _stated(inquiry, evidence.shown(inquiry.settings.answer), found)
        wanted = " ".join(inquiry.models.video_llm.generate([*stated, _MISSING], 32).split())
        if content_words(wanted):
            return wanted[:MAX_TEXT_CHARACTERS]
    subject = premise_of(inquiry.text) or inquiry.text
    if not found.ranking or rounds == 1:
        return subject
    return f"{subject} {inquiry.options[found.ranking[(rounds - 1) % len(found.ranking)]]}"


def _stated(inquiry: Inquiry, shown: Prompt, found: Verdict) -> Prompt:
    return [*shown, f"Question: {inquiry.question}\nAnswer: {found.answer}\n"]
