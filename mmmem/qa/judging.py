"""Lets the video-LLM choose among the peaks of a search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmmem.backends.protocols import VideoLLM
from mmmem.io.images import from_jpeg
from mmmem.qa.choice import LETTERS
from mmmem.qa.evidence import quoted
from mmmem.types import Moment, RGBImage

JUDGED_PEAKS = 10


def judged(moments: Sequence[Moment], text: str, model: VideoLLM, always: bool) -> list[Moment]:
    """Orders the best frames by the model's choice, and drops all frames if it chooses none.

    Passages keep their places, and the scores stay in falling order.
    """
    places = [n for n, each in enumerate(moments) if each.tier != "text" and each.jpeg]
    if not (places := places[:JUDGED_PEAKS]):
        return list(moments)
    labels, shown = LETTERS[: len(places) + 1], list[str | RGBImage]()
    for label, place in zip(labels, places, strict=False):
        shown += [f"\nFrame {label}:", from_jpeg(moments[place].jpeg)]
    question = (
        f"\nWhich frame best shows {quoted(text)}? Answer with its letter only, "
        f"or with {labels[-1]} if none of them can be from such a moment."
    )
    *scores, of_none = model.label_scores(shown, [question], labels)[0]
    if of_none > max(scores) and not always:
        return [each for each in moments if each.tier == "text"]
    ordered = list(moments)
    for place, choice in zip(places, np.argsort(-np.array(scores), kind="stable"), strict=True):
        ordered[place] = replace(moments[places[choice]], score=moments[place].score)
    return ordered
