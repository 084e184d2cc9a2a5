"""Checks that the frames support what a question presupposes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.errors import NoChoiceError
from mmmem.qa.evidence import show
from mmmem.qa.scope import Scope
from mmmem.qa.wording import indefinite
from mmmem.types import Moment

_SUPPORT_OF_THE_UNSEEN = 0.85


def probability_of_yes(model: VideoLLM, shown: Prompt, question: str) -> float:
    scores = model.label_scores(shown, [f"{question} Answer yes or no."], ["No", "Yes"])[0]
    return float(np.exp(scores[1] - np.logaddexp(*scores)))


class Premise(NamedTuple):
    scope: Scope
    subject: str
    needed: float
    """The probability with which the model must find it."""

    def support(self, frames: Sequence[Moment]) -> float:
        """It shows the frames as the answer will, so that the model reads them only once."""
        shown = show(frames, self.scope.settings.answer)
        question = f"Is there {indefinite(self.subject)} in the image?"
        return probability_of_yes(self.scope.models.video_llm, shown, question)

    def is_supported_by(self, frames: Sequence[Moment]) -> bool:
        if not self.scope.plan.is_english and self.scope.models.is_small:
            return self.needed < _SUPPORT_OF_THE_UNSEEN
        try:
            support = self.support(frames)
        except NoChoiceError:  # the answer itself still shows what the model sees
            return True
        self.scope.notes.append(f"the frames show {self.subject!r} with probability {support:.2f}")
        return support >= self.needed


def premise_of(scope: Scope) -> Premise | None:
    """A small model often says yes, so it must be surer of a subject that retrieval doubts."""
    settings, subject = scope.settings.answer, scope.subject
    if not (settings.min_support and subject) or scope.taught(subject):
        return None
    in_doubt = 0 if scope.is_sure_of(subject) else settings.min_support_in_doubt
    unseen = 0 if scope.is_seen(subject) else _SUPPORT_OF_THE_UNSEEN
    return Premise(scope, subject, max(settings.min_support, in_doubt, unseen))
