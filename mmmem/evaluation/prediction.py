"""What one method says to one item, and whether that is right."""

import re
from collections.abc import Callable
from time import perf_counter

from mmmem.api import Memory
from mmmem.evaluation.baselines import baseline_moments
from mmmem.evaluation.items import Format, Item, Record
from mmmem.evaluation.measures import first_rank, overlap
from mmmem.evaluation.methods import Method
from mmmem.qa.answering import answer_from, find_evidence
from mmmem.qa.choice import lettered_question
from mmmem.qa.evidence import Evidence
from mmmem.qa.question import LETTERS
from mmmem.recall.query import make_query
from mmmem.values import Moment


def predict(method: Method, memory: Memory, item: Item, rules: Format, k: int) -> Record:
    started = perf_counter()
    if method.is_baseline:
        evidence = Evidence(baseline_moments(method.name, memory, item, k))
    elif item.task == "search":
        evidence = Evidence(memory.search(item.text, k))
    else:
        query = make_query(item.text)
        evidence = find_evidence(memory.store, query, item.options, memory.models, memory.settings)
    moments, spoke_at = evidence.moments, []
    outcome = (
        _searched(item, moments)
        if item.task == "search"
        else _asked(
            method, memory, item, rules, evidence, lambda _: spoke_at.append(perf_counter())
        )
    )
    seconds = round(perf_counter() - started, 3)
    if item.task == "question":
        outcome["tokens"] = 0 if outcome["abstained"] else _tokens(memory, item, evidence)
        outcome["first_token_seconds"] = round(spoke_at[0] - started, 3) if spoke_at else seconds
    return outcome | {"seconds": seconds, "moments": [moment.to_json() for moment in moments]}


def _searched(item: Item, moments: list[Moment]) -> Record:
    if not item.windows:
        return {"abstained": not moments}
    rank = first_rank(moments, item.windows)
    overlaps = [
        overlap((first.start, first.end), each) for first in moments[:1] for each in item.windows
    ]
    return {"abstained": not moments, "rank": rank, "iou": max(overlaps, default=0)}


def _asked(
    method: Method,
    memory: Memory,
    item: Item,
    rules: Format,
    evidence: Evidence,
    on_text: Callable[[str], None],
) -> Record:
    video_llm, settings = memory.models.video_llm, memory.settings.answer
    abstained = False
    if item.prompt:
        reply = video_llm.generate(
            [*evidence.shown(settings), item.prompt], rules.reply_tokens, on_text
        )
        right = item.answer is not None and rules.is_right(reply, item)
    elif item.options:
        choice = answer_from(evidence, item.text, item.options, memory.models, settings).choice
        reply = LETTERS[choice or 0]
        right = reply == item.answer
    else:
        if evidence.moments or not method.is_baseline:
            answer = answer_from(evidence, item.text, (), memory.models, settings, on_text)
            reply, abstained = answer.answer, answer.abstained
        else:
            reply = video_llm.generate([item.text], settings.max_tokens, on_text)
        expected = rf"(?<!\w){re.escape(item.answer or '')}(?!\w)"
        right = not abstained and re.search(expected, reply, re.IGNORECASE) is not None
    outcome = {"reply": reply, "abstained": abstained}
    return outcome if item.answer is None else outcome | {"right": right}


def _tokens(memory: Memory, item: Item, evidence: Evidence) -> int:
    asking = lettered_question(item.text, item.options) if item.options else item.text
    shown = evidence.shown(memory.settings.answer)
    return memory.models.video_llm.count_tokens([*shown, item.prompt or asking])
