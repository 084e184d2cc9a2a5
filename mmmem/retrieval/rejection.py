"""Whether a text was seen at all. Among many frames, some resemble any text a little."""

from mmmem.backends.prompts import NEGATIVE_PROMPTS, is_negative_prompt
from mmmem.backends.protocols import Encoder
from mmmem.config.settings import RecallSettings
from mmmem.retrieval.frames import Scores
from mmmem.retrieval.view import View

_A_TIE = 0.015


def is_accepted(
    view: View, text: str, scores: Scores, encoder: Encoder, settings: RecallSettings
) -> bool:
    """A doubtful match must lead the common sights, which a vague picture resembles as much.

    A text that is one of them, such as "a person", need only tie with the best.
    """
    if not scores.matches.any() or scores.embedding is None:
        return False
    if (scores.matches & scores.is_sure).any():
        return True
    table, leads = view.table, scores.embedding - encoder.encode_texts(NEGATIVE_PROMPTS)
    if table.best(table.pooled @ leads.mean(axis=0))[scores.matches].max() >= settings.min_lead:
        return True
    if not is_negative_prompt(text):
        return False
    return bool(table.best((table.pooled @ leads.T).min(axis=1))[scores.matches].max() >= -_A_TIE)
