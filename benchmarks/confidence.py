"""Whether a model's confidence tells right answers from wrong ones, in words and by chances.

The area under the ROC curve is 0.5 for a confidence that tells nothing.
"""

from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from mmmem import Memory, Query, load_settings
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.io.terminal import Progress
from mmmem.qa.agents.loop import missing, verdict
from mmmem.qa.choice import LETTERS
from mmmem.qa.evidence import Inquiry
from mmmem.qa.gathering import look


def area_under_curve(confidences: list[float], right: list[bool]) -> float:
    sure, is_right = np.array(confidences), np.array(right)
    return float(np.sign(sure[is_right, None] - sure[~is_right]).mean() + 1) / 2


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("memory", type=Path)
    parser.add_argument("questions", type=Path, help="with options, labelled as for mmmem eval")
    parser.add_argument("--count", type=int)


def run(given: Namespace) -> None:
    items = read_labels(given.questions)[: given.count]
    right, probabilities, ratings, plans = [], [], [], []
    with (
        closing(ResultCache()) as cache,
        Memory(given.memory, create=False, **cache.models(load_settings(), "auto")) as memory,
        Progress("Asking", len(items), "questions") as bar,
    ):
        wordy = load_settings(None, None, {"agent.in_words": True}, memory.settings.model_dump())
        for item in items:
            asked = item.text, item.options, Query(item.text), memory.store, memory.models
            plan = memory.models.planner.plan(item.text)
            evidence = look(Inquiry(*asked, memory.settings, plan))
            judged = verdict(Inquiry(*asked, memory.settings, plan), evidence)
            right.append(LETTERS[judged.choice or 0] == item.answer)
            probabilities.append(judged.confidence)
            ratings.append(verdict(Inquiry(*asked, wordy, plan), evidence).confidence)
            if not right[-1]:
                plans.append(missing(Inquiry(*asked, wordy, plan), evidence, judged, 1))
            bar.advance()
    print(f"right: {sum(right)}/{len(right)}")
    print(f"by the options' chances: area {area_under_curve(probabilities, right):.2f}")
    print(f"in words: area {area_under_curve(ratings, right):.2f}, {dict(Counter(ratings))}")
    print("after a wrong answer, it would search for:", *plans, sep="\n  ")
