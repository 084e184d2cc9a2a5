"""Multiple choice: validates the options, and scores them by the probability of their letters.

Small models favour some letters whatever they see, so the options are offered in several rotations
and each option's log-probabilities are averaged.
"""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np

from mmmem.backends.protocols import Prompt, VideoLLM
from mmmem.errors import InputError
from mmmem.retrieval.query import checked_text
from mmmem.types import Floats

LETTERS = ascii_uppercase


def checked_question(question: str, options: Sequence[str] | None) -> tuple[str, list[str]]:
    question = checked_text(question, "question")
    if isinstance(options, str):
        raise InputError("options is one text; give a list of them")
    options = list(options or ())
    if len(options) > len(LETTERS):
        raise InputError(f"there are {len(options)} options; give at most {len(LETTERS)}")
    return question, [checked_text(str(option), "option") for option in options]


def option_probabilities(
    video_llm: VideoLLM, shown: Prompt, question: str, options: Sequence[str], rotations: int
) -> Floats:
    count, turns = len(options), min(rotations, len(options))
    orders = [np.roll(np.arange(count), turn * count // turns).tolist() for turn in range(turns)]
    endings = [lettered_question(question, [options[index] for index in order]) for order in orders]
    totals = np.zeros(count)
    letter_scores = video_llm.label_scores(shown, endings, LETTERS[:count])
    for order, scores in zip(orders, letter_scores, strict=True):
        totals[order] += scores
    return np.asarray(np.exp(totals / turns - np.logaddexp.reduce(totals / turns)), np.float32)


def lettered(options: Sequence[str], layout: str = "{}. {}", between: str = "\n") -> str:
    return between.join(map(layout.format, LETTERS, options))


def lettered_question(question: str, options: Sequence[str]) -> str:
    return f"{question}\n{lettered(options)}\nAnswer with the option's letter only."
