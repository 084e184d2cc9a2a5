"""Selects the visual tokens that the video-LLM reads in place of frames."""

import logging
from collections.abc import Iterable

from mmmem.memory.latent.tiers import as_clip, within_budget
from mmmem.memory.slots import Slot
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.retrieval.latent import StoredQuestion
from mmmem.retrieval.tiers import typical_row
from mmmem.retrieval.view import View
from mmmem.types import Moment

log = logging.getLogger(__name__)

_MAX_CITED = 5


def select_tokens(view: View, inquiry: Inquiry) -> Evidence | None:
    """Returns None if the model is to be shown frames."""
    read, method = inquiry.settings.answer.read, inquiry.settings.latent.method
    has_slots = any(stream.settings.latent.method for stream in view.streams.values())
    reads_tokens = read == "attention" or (read == "auto" and has_slots)
    # `inside` comes last, since it reads every keyframe of a large memory.
    if read == "pictures" or not (reads_tokens or method) or not view.inside.any():
        return None
    evidence = _most_attended(view, inquiry) if reads_tokens else None
    if evidence is None and method:
        log.warning("No latent slots hold that part, so the model is shown images")
    return evidence


def _most_attended(view: View, inquiry: Inquiry) -> Evidence | None:
    """A clip of the most attended slots, with a keyframe to cite for each of the first few."""
    settings = inquiry.settings.answer
    question = StoredQuestion(inquiry.text, inquiry.options, view, inquiry.models)
    stream, latent = question.stream, question.stream.settings.latent
    if settings.read == "auto" and not latent.method:
        return None
    candidates: Iterable[Slot] = question.by_attention(question.readable_slots())
    if not latent.method:
        candidates = question.frames_like(candidates, latent.frame_side)
    budget = settings.attention_tokens if settings.read == "attention" else latent.tokens
    if not (chosen := within_budget(candidates, budget)):
        return None
    cited: dict[int, Moment] = {}
    for slot, attention in zip(chosen, question.attention(chosen).tolist(), strict=True):
        if len(cited) < _MAX_CITED and (row := typical_row(view, slot, question.key)) is not None:
            cited.setdefault(row, view.moment(row, attention, tier="latent"))
    return Evidence(list(cited.values()), clip=as_clip(chosen, stream.end_time))
