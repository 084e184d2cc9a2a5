"""Whether a text was seen at all. Among many frames, some resemble any text a little."""

from mmmem.backends.protocols import Encoder
from mmmem.recall.naming import COMMON_SIGHTS, is_a_common_sight
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores
from mmmem.settings import RecallSettings

_A_TIE = 0.015


def believed(
    scope: Scope, text: str, scores: Scores, encoder: Encoder, rules: RecallSettings
) -> bool:
    """A doubtful match must lead the common sights, which a vague picture resembles as much.

    A text that is one of them, such as "a person", need only tie with the best.
    """
    if not scores.matches.any() or scope.sought is None:
        return False
    if (scores.matches & scores.is_sure).any():
        return True
    table, leads = scope.table, scope.sought - encoder.encode_texts(COMMON_SIGHTS)
    if table.best(table.pooled @ leads.mean(axis=0))[scores.matches].max() >= rules.min_lead:
        return True
    if not is_a_common_sight(text):
        return False
    return bool(table.best((table.pooled @ leads.T).min(axis=1))[scores.matches].max() >= -_A_TIE)
