"""Finds what a question presupposes, and checks that the frames support it. English only."""

import re
from collections.abc import Sequence

import numpy as np

from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.io.images import crop, from_jpeg, is_small
from mmmem.qa.evidence import Inquiry
from mmmem.qa.wording import subject
from mmmem.retrieval.frames import is_accepted, score
from mmmem.retrieval.view import View
from mmmem.types import Moment, Query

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
    """The question from its first definite noun on, such as "the dog on the sofa"."""
    text = question.lower().rstrip("?.! ")
    if _YES_OR_NO.match(text) or not (named := _DETERMINER.search(text)):
        return None
    return _DANGLING.sub("", _ATTRIBUTE.sub("", text[named.start() :]))


def support(inquiry: Inquiry, premise: str, frame: Moment) -> float:
    image = from_jpeg(frame.jpeg)
    images = [image, crop(image, frame.box)] if is_small(frame.box) else [image]
    question = f"Is there {subject(premise)} in the image?"
    return probability_of_yes(inquiry.models.video_llm, images, question)


def probability_of_yes(model: VideoLLM, shown: Prompt, question: str) -> float:
    scores = model.label_scores(shown, [f"{question} Answer yes or no."], ["No", "Yes"])[0]
    return float(np.exp(scores[1] - np.logaddexp(*scores)))


def support_needed(view: View, inquiry: Inquiry) -> float:
    """A small model often says yes, so it must be surer of a premise that retrieval rejects."""
    settings = inquiry.settings.answer
    if not (settings.min_support and (premise := premise_of(inquiry.text))):
        return 0
    text, encoder, recall = subject(premise), inquiry.models.encoder, inquiry.settings.recall
    if is_accepted(view, text, score(view, Query(text), encoder, recall), encoder, recall):
        return settings.min_support
    return max(settings.min_support, settings.min_support_in_doubt)


def is_supported(inquiry: Inquiry, frames: Sequence[Moment], needed: float) -> bool:
    premise = premise_of(inquiry.text) or inquiry.text
    return not needed or any(support(inquiry, premise, frame) >= needed for frame in frames)
