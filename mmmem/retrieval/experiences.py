"""Recalls experiences as JARVIS-1 does: the task chooses them, and the present view ranks them."""

from collections.abc import Sequence

import numpy as np

from mmmem.backends.models import Models
from mmmem.config.settings import RecallSettings
from mmmem.errors import InputError
from mmmem.retrieval.query import checked_text
from mmmem.retrieval.view import View
from mmmem.store.tiers.experiences import Attempt, StoredAttempt
from mmmem.types import Experience, Query, unit_length

_MOST_STEPS = 1000
_AS_CLOSE = 0.1
"""Tasks whose meanings are within this of the closest are the same task, for the view to rank."""


def recall(
    view: View,
    query: Query,
    models: Models,
    settings: RecallSettings,
    succeeded: bool | None,
    k: int,
) -> list[Experience]:
    store = view.store
    if not (
        tried := [e for e in store.experiences.all() if succeeded in (None, e.attempt.succeeded)]
    ):
        return []
    meanings, likeness = np.ones(len(tried)), np.zeros(len(tried))
    if query.text:
        embedding = models.sentences(store.meta.sentence_model()).encode_texts([query.text])[0]
        meanings = unit_length(np.stack([each.embedding for each in tried])) @ embedding
    rows = np.flatnonzero(meanings >= settings.min_meaning)
    if query.picture is not None:
        present = models.encoder.encode_pictures([query.picture])[0][0]
        for row in rows:
            start, keyframes = (tried[row].stream, tried[row].start + 1e-3), store.keyframes
            for first in keyframes.before(*start) or keyframes.after(*start):
                likeness[row] = store.keyframes.with_id(first.id).embeddings(0) @ present
    ranks = np.floor((meanings.max() - meanings) / _AS_CLOSE)
    best = rows[np.lexsort((-meanings[rows].round(2), -likeness[rows], ranks[rows]))]
    scores = meanings if query.picture is None else likeness
    return [_experience(view, tried[row], float(scores[row])) for row in best[:k]]


def checked_attempt(task: str, plan: Sequence[str], succeeded: bool, outcome: str) -> Attempt:
    if isinstance(plan, str) or len(plan) > _MOST_STEPS:
        raise InputError(f"give the plan as a list of at most {_MOST_STEPS:,} steps")
    steps = [checked_text(str(step), "plan's step") for step in plan]
    told = outcome and checked_text(outcome, "outcome")
    return Attempt(checked_text(task, "task"), steps, bool(succeeded), told)


def experience_numbered(view: View, number: int) -> Experience:
    for stored in view.store.experiences.all():
        if stored.id == number:
            return _experience(view, stored, 1)
    raise InputError("this experience does not fit into the memory's budget; give a larger one")


def _experience(view: View, stored: StoredAttempt, score: float) -> Experience:
    moment = view.moment_over(stored.stream, stored.start, stored.end, stored.start, score)
    return Experience(stored.id, *stored.attempt, moment, stored.has_demonstration)
