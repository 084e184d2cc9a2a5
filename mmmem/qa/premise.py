"""What a question takes for granted, and whether the frames bear it out. English only."""

import re
from collections.abc import Sequence

import numpy as np

from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.pictures import crop, from_jpeg, is_small
from mmmem.qa.evidence import Inquiry
from mmmem.recall.naming import subject
from mmmem.recall.no_match import believed
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import score
from mmmem.values import Moment, Query

_YES_OR_NO = re.compile(r"(?:is|are|was|were|do|does|did|can|could|has|have|had|will)\b")
_DETERMINER = re.compile(r"\b(?:the|my|our|his|her|their|that|this|those|these) ")
_ATTRIBUTE = re.compile(
    r"^(?:the )?(?:main |largest )?(?:colou?r|name|kind|type|size|shape|number|brand|make)s? of "
)
_DANGLING = re.compile(
    r"(?: (?:wearing|holding|doing|carrying|made|shaped|standing|sitting|do|does|look|have|going|"
    r"on|in|of|at|to|with|from|for|like|first|last|now|seen))+$"
)


def premise_of(question: str) -> str | None:
    """All from its first definite noun on: the dog on the sofa, if that one's colour is asked."""
    text = question.lower().rstrip("?.! ")
    if _YES_OR_NO.match(text) or not (named := _DETERMINER.search(text)):
        return None
    return _DANGLING.sub("", _ATTRIBUTE.sub("", text[named.start() :]))


def support(inquiry: Inquiry, premise: str, frame: Moment) -> float:
    picture = from_jpeg(frame.jpeg)
    pictures = [picture, crop(picture, frame.box)] if is_small(frame.box) else [picture]
    question = f"Is there {subject(premise)} in the image?"
    return chance_of_yes(inquiry.models.video_llm, pictures, question)


def chance_of_yes(model: VideoLLM, shown: Prompt, question: str) -> float:
    scores = model.label_scores(shown, [f"{question} Answer yes or no."], ["No", "Yes"])[0]
    return float(np.exp(scores[1] - np.logaddexp(*scores)))


def support_needed(scope: Scope, inquiry: Inquiry) -> float:
    """A small model often says yes, so it must be surer of what a search would not find."""
    rules, recall, encoder = (
        inquiry.settings.answer,
        inquiry.settings.recall,
        inquiry.models.encoder,
    )
    if not (rules.min_support and (premise := premise_of(inquiry.text))):
        return 0
    scores = score(scope, Query(subject(premise)), encoder, recall)
    is_found = believed(scope, subject(premise), scores, encoder, recall)
    return rules.min_support if is_found else max(rules.min_support, rules.min_support_in_doubt)


def is_supported(inquiry: Inquiry, frames: Sequence[Moment], needed: float) -> bool:
    premise = premise_of(inquiry.text) or inquiry.text
    return not needed or any(support(inquiry, premise, frame) >= needed for frame in frames)
