"""Chooses the tokens that the video-LLM reads in place of pictures."""

from collections.abc import Iterable, Sequence

from mmmem.backends.models import Models
from mmmem.config.settings import AnswerSettings
from mmmem.memory.latent.tokens import as_clip, within_budget
from mmmem.memory.slots import Slot
from mmmem.retrieval.latent import StoredQuestion
from mmmem.retrieval.tiers import typical_row
from mmmem.retrieval.view import View
from mmmem.types import Clip, Moment

MOST_CITED = 5


def reads_tokens(view: View, settings: AnswerSettings) -> bool:
    is_latent = any(stream.settings.latent.method for stream in view.streams.values())
    is_wanted = settings.read == "attention" or (settings.read == "auto" and is_latent)
    return is_wanted and bool(view.inside.any())


def attend(
    view: View, text: str, options: Sequence[str], models: Models, settings: AnswerSettings
) -> tuple[Clip | None, list[Moment]]:
    """The clip, and a keyframe for each of its most attended slots."""
    question = StoredQuestion(text, options, view, models)
    stream, latent = question.stream, question.stream.settings.latent
    if settings.read == "auto" and not latent.method:
        return None, []
    candidates: Iterable[Slot] = question.by_attention(question.readable_slots())
    if not latent.method:
        candidates = question.frames_like(candidates, latent.frame_side)
    chosen = within_budget(
        candidates, settings.attention_tokens if settings.read == "attention" else latent.tokens
    )
    if not chosen:
        return None, []
    cited: dict[int, Moment] = {}
    for slot, attention in zip(chosen, question.attention(chosen).tolist(), strict=True):
        if len(cited) < MOST_CITED and (row := typical_row(view, slot, question.key)) is not None:
            cited.setdefault(row, view.moment(row, attention, tier="latent"))
    return as_clip(chosen, stream.end_time), list(cited.values())
