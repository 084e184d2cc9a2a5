"""Answers a question in three steps: make a plan, find the evidence, and word the answer."""

from collections.abc import Callable, Sequence

import numpy as np

from mmmem.backends.models import Models
from mmmem.config.settings import AnswerSettings, Settings
from mmmem.qa.agents.loop import inquire
from mmmem.qa.choice import option_probabilities
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.qa.gathering import look
from mmmem.qa.planning import make_plan, query_of
from mmmem.qa.replies import has_a_measure, has_a_quantity, is_grounded, reply_of
from mmmem.qa.statements import line_of
from mmmem.qa.tools.planner import by_tools
from mmmem.store.store import Store
from mmmem.types import Answer, Moment, Query, QuestionPlan

NOT_SEEN = "I did not see that."
_QUOTED, _SENTENCES_AT_LENGTH = 3, 3
_AT_LENGTH = "describe", "summary", "compare", "change", "steps", "list"


def find_evidence(
    store: Store,
    query: Query,
    options: Sequence[str],
    models: Models,
    settings: Settings,
    plan: QuestionPlan | None = None,
) -> Evidence:
    if plan is None and (found := by_tools(store, query, options, models, settings)):
        return found
    plan = plan or make_plan(store, query, options, models)
    timed = query_of(plan, query)
    inquiry = Inquiry(query.text or "", options, timed, store, models, settings, plan)
    is_agent = settings.agent.method != "looking" or settings.agent.rounds > 1
    evidence = inquire(inquiry) if is_agent else look(inquiry)
    return evidence._replace(plan=evidence.plan or plan)


def answer_from(
    evidence: Evidence,
    question: str,
    options: Sequence[str],
    models: Models,
    settings: AnswerSettings,
    on_text: Callable[[str], None] | None = None,
) -> Answer:
    moments, choice, trace = evidence.moments, evidence.proven, list(evidence.trace)
    send = on_text or (lambda _: None)
    if evidence.told:
        send(text := evidence.told)
        choice = None
    elif options:
        choice = (
            _choice(evidence, question, options, models, settings) if choice is None else choice
        )
        send(text := options[choice])
    elif (moments or evidence.clip) and (
        text := _open_answer(evidence, question, models, settings, send)
    ):
        if (instead := evidence.instead) and instead.told and not instead.abstains:
            send(f"\n{instead.told}")
            text, moments = f"{text}\n{instead.told}", [*dict.fromkeys(moments + instead.moments)]
    elif evidence.instead:
        instead = evidence.instead._replace(plan=evidence.plan)
        return answer_from(instead, question, options, models, settings, on_text)
    else:
        send(NOT_SEEN)
        return Answer(NOT_SEEN, None, True, [], trace, evidence.plan)
    return Answer(text, choice, evidence.abstains, moments, trace, evidence.plan)


def _can_read(evidence: Evidence, models: Models) -> bool:
    return not (evidence.plan and not evidence.plan.is_english and models.is_small)


def _choice(
    evidence: Evidence,
    question: str,
    options: Sequence[str],
    models: Models,
    settings: AnswerSettings,
) -> int:
    if evidence.prior is not None and not _can_read(evidence, models):
        return int(evidence.prior.argmax())
    shown, rotations = evidence.shown(settings), settings.option_rotations
    probabilities = option_probabilities(models.video_llm, shown, question, options, rotations)
    prior = 0 if evidence.prior is None else evidence.prior
    return int((np.log(probabilities + 1e-30) + prior).argmax())


def _open_answer(
    evidence: Evidence,
    question: str,
    models: Models,
    settings: AnswerSettings,
    send: Callable[[str], None],
) -> str:
    """Returns nothing, and sends nothing, if the reply cannot be trusted."""
    moments = evidence.moments
    if not _can_read(evidence, models) and any(each.text for each in moments):
        send(text := _quotations(moments))
        return text
    model, prompt = models.video_llm, [*evidence.shown(settings), question]
    words = [each for each in moments if each.tier == "text"]
    plan = evidence.plan
    if not (models.is_small and plan) or evidence.document or evidence.clip:
        return reply_of(model, prompt, settings.max_tokens, send)
    # After its answer a small model goes on to invent.
    is_brief = plan.intent not in _AT_LENGTH
    sentences = 1 if is_brief else _SENTENCES_AT_LENGTH
    if not words and not (is_brief and plan.subjects):
        return reply_of(model, prompt, settings.max_tokens, send, sentences)
    text = reply_of(model, prompt, settings.max_tokens, None, sentences)
    if not words:
        # It cannot read a teaspoon or a degree off a frame, and it repeats what it cannot answer.
        if has_a_measure(text) or text.endswith("?"):
            return ""
        send(text)
        return text
    if is_grounded(text, question, [each.text for each in words]):
        text = f"{text}\n{_quotations(words[:1])}"
    else:
        is_seen = len(words) < len(moments) and not has_a_quantity(text)
        text = f"{text}\n{_quotations(words[:1])}" if is_seen else _quotations(words)
    send(text)
    return text


def _quotations(moments: Sequence[Moment]) -> str:
    """The best few in order of time. Words go before captions."""
    worded = [each for each in moments if each.tier == "text"] or [m for m in moments if m.text]
    best = list({each.text: each for each in reversed(worded[:_QUOTED])}.values())
    names_source = len({each.source for each in best}) > 1
    return "\n".join(
        line_of(m, names_source) for m in sorted(best, key=lambda m: (m.source, m.time))
    )
