"""Operations that find several things and compare them: order, presence and absence."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mmmem.qa import statements
from mmmem.qa.evidence import Evidence
from mmmem.qa.operations.looking import nearness, side_of
from mmmem.qa.quantities import meaning_of
from mmmem.qa.scope import Scope, nearly_as_clear
from mmmem.qa.wording import STEP_BREAK
from mmmem.types import Moment

_COMMA = re.compile(r"\s*[,\u3001\uff0c]\s*(?:and )?")
_SHARE_OF_THE_BEST = 0.97
"""Within one scene, a lesser peak is more often a look-alike than a repetition."""
_ANSWERS = {"yes": True, "no": False}
_SIDES = {"before": True, "earlier": True, "after": False, "later": False}


def candidates_of(scope: Scope) -> Sequence[str]:
    """What is compared: the options, or for an open question its subjects."""
    if not scope.settings.answer.order:
        return ()
    if scope.options and any(is_yes(scope, each) is not None for each in scope.options):
        return ()
    candidates = scope.options or scope.plan.subjects
    return candidates if len(candidates) > 1 else ()


def is_yes(scope: Scope, option: str) -> bool | None:
    return meaning_of(option.split(",")[0], _ANSWERS, scope.models.planner.sentences)


def chosen(scope: Scope, index: int, moments: Sequence[Moment], told: str) -> Evidence:
    """The result of an operation whose candidates were the options, or else the subjects."""
    return Evidence(list(moments), index) if scope.options else Evidence(list(moments), told=told)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def check(scope: Scope) -> Evidence | None:
    """Whether something is said, or which option appears. What a frame shows is for the model."""
    if not scope.options and scope.plan.channel and scope.plan.subjects:
        if not any(each.has_all_words for each in scope.passages(scope.subject)[:1]):
            return None
        said = scope.said(scope.subject)[:1]
        return Evidence(said, told=f"Yes: {statements.timeline(scope.view, said)}")
    if not scope.options or scope.plan.pick in ("start", "end") or not candidates_of(scope):
        return None
    best = max(scope.options, key=scope.significance)
    return Evidence(scope.occurrences(best, always=True)[:1], scope.options.index(best))


def which_is_absent(scope: Scope) -> Evidence | None:
    if not (candidates := candidates_of(scope)):
        return None
    found = {each: scope.occurrences(each) for each in candidates}
    # With options, exactly one is absent, whether or not the others are found.
    least = min(candidates, key=scope.significance)
    absent = [least] if scope.options else [each for each in candidates if not found[each]]
    cited = [moments[0] for each, moments in found.items() if moments and each not in absent]
    told = f"I did not see {' or '.join(absent)}." if absent else "I saw all of them."
    return chosen(scope, candidates.index(least), cited, told)


def what_is_next(scope: Scope) -> Evidence | None:
    """The option that fits best just beside the plan's event."""
    if not (scope.anchor and side_of(scope) and scope.options and scope.has_frames):
        return None
    if scope.plan.channel or not candidates_of(scope):
        return None
    view, loss = scope.view, nearness(scope)
    fits = np.array([scope.scores(each).significance - loss for each in scope.options])
    option, row = np.unravel_index(np.where(view.inside, fits, -np.inf).argmax(), fits.shape)
    return Evidence([view.moment(int(row), 0), scope.anchor], int(option))


def order(scope: Scope) -> Evidence | None:
    if not scope.settings.answer.order:
        return None
    if sequences := _sequences(scope.options):
        return _best_sequence(scope, sequences)
    subjects, encoder = scope.plan.subjects, scope.models.planner.sentences
    sides = [meaning_of(each, _SIDES | _ANSWERS, encoder) for each in scope.options]
    if len(subjects) == 2 and True in sides and False in sides:
        one, other = (scope.occurrences(each, always=True)[:1] for each in subjects)
        is_before = bool(one and other) and scope.position(one[0]) < scope.position(other[0])
        return Evidence([*one, *other], sides.index(is_before))
    if not (candidates := candidates_of(scope)) or (scope.options and not side_of(scope)):
        return None
    found = {each: scope.occurrences(each) for each in candidates}
    if scope.options and not any(found.values()):
        found = {each: scope.occurrences(each, always=True) for each in candidates}
    moments = {
        each: scope.picked(nearly_as_clear(own, _SHARE_OF_THE_BEST))
        for each, own in found.items()
        if own
    }
    if not (ordered := sorted(moments, key=lambda each: scope.position(moments[each]))):
        return None
    winner = ordered[-1 if side_of(scope) == "last" else 0]
    lines = [
        f"{each} at {statements.time_of(moments[each], moments[each].start)}" for each in ordered
    ]
    told = f"{sentence(winner)}. " * bool(side_of(scope)) + f"{sentence(', then '.join(lines))}."
    told += "".join(f" I did not see {each}." for each in candidates if each not in moments)
    cited = [moments[each] for each in dict.fromkeys([winner, *ordered])]
    return chosen(scope, candidates.index(winner), cited, told)


def _sequences(options: Sequence[str]) -> list[list[str]]:
    """The steps of each option, if the options are orders of the same things."""
    for pattern in STEP_BREAK, _COMMA:
        orders = [[s for s in pattern.split(each.lower().strip(" .")) if s] for each in options]
        steps = {step for each in orders for step in each}
        if orders and min(map(len, orders)) > 1 and 2 * len(steps) <= sum(map(len, orders)):
            return orders
    return []


def _best_sequence(scope: Scope, orders: list[list[str]]) -> Evidence | None:
    """The option with the most pairs of steps in order."""
    steps = dict.fromkeys(step for each in orders for step in each)
    found = {step: scope.occurrences(_in_full(scope, step), always=True) for step in steps}
    if not all(found.values()):
        return None
    at = {step: scope.position(moments[0]) for step, moments in found.items()}
    in_order = [sum(at[a] < at[b] for a, b in combinations(each, 2)) for each in orders]
    return Evidence([moments[0] for moments in found.values()], int(np.argmax(in_order)))


def _in_full(scope: Scope, step: str) -> str:
    """An option often has one word for what the question describes."""
    described = [each for each in scope.plan.subjects if step in each.lower()]
    return described[0] if len(described) == 1 else step
