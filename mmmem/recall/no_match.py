"""Whether a text was seen at all. Among many frames, some resemble any text a little."""

from mmmem.backends.protocols import Encoder
from mmmem.recall.naming import COMMON_SIGHTS
from mmmem.recall.scope import Scope
from mmmem.recall.scoring import Scores
from mmmem.settings import RecallSettings


def believed(scope: Scope, scores: Scores, encoder: Encoder, rules: RecallSettings) -> bool:
    """A doubtful match must lead the common sights, which a vague picture resembles as much."""
    if not scores.matches.any() or scope.sought is None:
        return False
    if (scores.matches & scores.is_sure).any():
        return True
    lead = scope.sought - encoder.encode_texts(COMMON_SIGHTS).mean(axis=0)
    leads = scope.table.best(scope.table.pooled @ lead)
    return bool(leads[scores.matches].max() >= rules.min_lead)
