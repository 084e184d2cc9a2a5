"""Chooses the tokens that the video-LLM reads in place of pictures."""

from collections.abc import Iterable, Sequence

import torch

from mmmem.backends.models import Models
from mmmem.backends.protocols import Clip
from mmmem.latent.grids import as_clip
from mmmem.latent.methods import named_method
from mmmem.latent.question import Question
from mmmem.latent.tiers import Tiers
from mmmem.memory.slots import Slot
from mmmem.recall.abstract import typical_row, within
from mmmem.recall.scope import Scope
from mmmem.settings import AnswerSettings
from mmmem.values import Moment

MOST_CITED = 5


def reads_tokens(scope: Scope, rules: AnswerSettings) -> bool:
    is_latent = any(stream.settings.latent.method for stream in scope.streams.values())
    is_wanted = rules.read == "attention" or (rules.read == "auto" and is_latent)
    return is_wanted and bool(scope.inside.any())


def attend(
    scope: Scope, text: str, options: Sequence[str], models: Models, rules: AnswerSettings
) -> tuple[Clip | None, list[Moment]]:
    """The clip, and a keyframe for each of its most attended slots."""
    question = Question(text, options, scope, models)
    stream, latent = question.stream, question.stream.settings.latent
    if rules.read == "auto" and not latent.method:
        return None, []
    candidates: Iterable[Slot] = question.by_attention(readable_slots(scope, question, models))
    if not latent.method:
        candidates = question.frames_like(candidates, latent.frame_side)
    chosen = _fitting(
        candidates, rules.attention_tokens if rules.read == "attention" else latent.tokens
    )
    if not chosen:
        return None, []
    cited: dict[int, Moment] = {}
    for slot, attention in zip(chosen, question.attention(chosen).tolist(), strict=True):
        if len(cited) < MOST_CITED and (row := typical_row(scope, slot, question.key)) is not None:
            cited.setdefault(row, scope.moment(row, attention, tier="latent"))
    return as_clip(chosen, stream.end_time), list(cited.values())


@torch.no_grad()
def readable_slots(scope: Scope, question: Question, models: Models) -> list[Slot]:
    """What the stream's latent method reads for the question, or else its abstract tier."""
    store, stream = scope.store, question.stream
    if (name := stream.settings.latent.method) is None:
        return within(scope, store.streams.hierarchy(stream).abstract.slots)
    method = named_method(name)
    tiers = Tiers(store.latent, stream, models.latent_llm(store.meta.latent_model()))
    is_empty = not tiers and not store.latent.archive(stream, 1)
    return [] if is_empty else question.in_scope(method.read(tiers, question))


def _fitting(slots: Iterable[Slot], budget: int) -> list[Slot]:
    """From the first on, which is taken whatever its size."""
    chosen: list[Slot] = []
    for slot in slots:
        budget -= slot.token_count
        if budget >= 0 or not chosen:
            chosen.append(slot)
        if budget <= 0:
            break
    return chosen
