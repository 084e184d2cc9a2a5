"""Answers a question in two steps: find the evidence, then ask the video-LLM."""

from collections.abc import Callable, Sequence

from mmmem.backends.models import Models
from mmmem.config.settings import AnswerSettings, Settings
from mmmem.qa.agents.loop import inquire
from mmmem.qa.choice import option_probabilities
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.gathering import look
from mmmem.qa.time_filter import with_time_filter
from mmmem.store.store import Store
from mmmem.types import Answer, Query

NOT_SEEN = "I did not see that."


def find_evidence(
    store: Store, query: Query, options: Sequence[str], models: Models, settings: Settings
) -> Evidence:
    timed = with_time_filter(store, query)
    inquiry = Inquiry(query.text or "", options, timed, store, models, settings)
    is_agent = settings.agent.method != "looking" or settings.agent.rounds > 1
    return inquire(inquiry) if is_agent else look(inquiry)


def answer_from(
    evidence: Evidence,
    question: str,
    options: Sequence[str],
    models: Models,
    settings: AnswerSettings,
    on_text: Callable[[str], None] | None = None,
) -> Answer:
    moments, choice, trace = evidence.moments, evidence.proven, list(evidence.trace)
    if evidence.told:
        result = Answer(evidence.told, None, False, moments, trace)
    elif options:
        if choice is None:
            model, shown = models.video_llm, evidence.shown(settings)
            rotations = settings.option_rotations
            choice = int(option_probabilities(model, shown, question, options, rotations).argmax())
        result = Answer(options[choice], choice, False, moments, trace)
    elif moments or evidence.clip:
        prompt = [*evidence.shown(settings), question]
        text = models.video_llm.generate(prompt, settings.max_tokens, on_text)
        return Answer(text, None, False, moments)
    else:
        result = Answer(NOT_SEEN, None, True, [], trace)
    if on_text:
        on_text(result.answer)
    return result
