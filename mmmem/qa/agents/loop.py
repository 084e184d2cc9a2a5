"""The agent loop: retrieve, answer, rate the confidence, name what is missing, and retrieve again.

A small model cannot state its confidence or what it lacks, so by default both come from its
probabilities.
"""

import re
from typing import NamedTuple

import numpy as np

from mmmem.backends.protocols import Prompt
from mmmem.config import plugins
from mmmem.qa.choice import option_probabilities
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.premise import probability_of_yes
from mmmem.qa.replies import reply_of
from mmmem.retrieval.query import MAX_TEXT_CHARACTERS
from mmmem.store.tiers.texts import content_words
from mmmem.types import Step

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
    """The indices of the options, the most probable first."""


def verdict(inquiry: Inquiry, evidence: Evidence) -> Verdict:
    question, options, settings = inquiry.question, inquiry.options, inquiry.settings.answer
    if evidence.told:
        return Verdict(evidence.told, None, 1)
    if evidence.proven is not None:
        return Verdict(options[evidence.proven], evidence.proven, 1)
    model, shown = inquiry.models.video_llm, evidence.shown(settings)
    if options:
        rotations = settings.option_rotations
        probabilities = option_probabilities(model, shown, question, options, rotations)
        ranking = tuple(np.argsort(-probabilities, kind="stable").tolist())
        found = Verdict(options[ranking[0]], ranking[0], float(probabilities.max()), ranking)
    else:
        found = Verdict(reply_of(model, [*shown, question], settings.max_tokens), None, 0)
    stated = _stated(inquiry, shown, found)
    if inquiry.settings.agent.in_words:
        rating = re.search("[123]", model.generate([*stated, _RATING], 8))
        return found._replace(confidence=(int(rating[0]) - 1) / 2 if rating else 0)
    if options:
        return found
    confidence = probability_of_yes(model, stated, "Does the evidence show that?")
    return found._replace(confidence=confidence)


def missing(inquiry: Inquiry, evidence: Evidence, found: Verdict, rounds: int) -> str:
    """Returns the next search text. It is only ever searched for, whatever the model has read."""
    if inquiry.settings.agent.in_words:
        stated = _stated(inquiry, evidence.shown(inquiry.settings.answer), found)
        wanted = " ".join(inquiry.models.video_llm.generate([*stated, _MISSING], 32).split())
        if content_words(wanted):
            return wanted[:MAX_TEXT_CHARACTERS]
    subject = ", ".join(inquiry.plan.subjects) or inquiry.text
    if not found.ranking or rounds == 1:
        return subject
    return f"{subject} {inquiry.options[found.ranking[(rounds - 1) % len(found.ranking)]]}"


def _stated(inquiry: Inquiry, shown: Prompt, found: Verdict) -> Prompt:
    return [*shown, f"Question: {inquiry.question}\nAnswer: {found.answer}\n"]


def inquire(inquiry: Inquiry) -> Evidence:
    """Returns the evidence and the answer of the agent's most confident round."""
    settings = inquiry.settings.agent
    look_again = plugins.find("agent.method", settings.method).look_again
    rounds: list[tuple[Evidence, Verdict]] = []
    trace: list[Step] = []
    known, wanted = None, inquiry.text
    while (found := look_again(inquiry, known, wanted)) and found.moments:
        rounds.append((found, judged := verdict(inquiry, found)))
        added = [each for each in found.moments if not known or each not in known.moments]
        trace.append(Step(wanted, added, judged.answer, round(judged.confidence, 3)))
        if judged.confidence >= settings.confidence or len(rounds) == settings.rounds:
            break
        known, wanted = found, missing(inquiry, found, judged, len(rounds))
    if not rounds:
        return Evidence([])
    evidence, best = max(reversed(rounds), key=lambda each: each[1].confidence)
    told = None if inquiry.options else best.answer
    return evidence._replace(proven=best.choice, told=told, trace=trace)
