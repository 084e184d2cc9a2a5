"""The learned planners: adapters and heads on the multilingual sentence encoder.

The heads classify the question, and tag each of its tokens as the beginning or the inside of a
part. The README beside each planner's questions in `scripts/` defines its labels.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, get_args

import torch
from torch import Tensor

from mmmem.backends.sentences import BertSentences
from mmmem.types import Intent, Pick, PlacePlan, QuestionPlan, Relation

FROZEN_LAYERS = 4
"""These have no adapters, and still tell languages apart, which the later layers unlearn."""
_MIN_CHANCE_OF_A_COUNT, _MIN_CHANCE_OF_AN_EVENT = 0.15, 0.8
_OF_EVENTS = "unusual", "follow"
_NEVER_OF_EVENTS = "absent", "order", "duration", "compare", "again"
# Chinese and Japanese have no spaces, so a part may end between any two of their letters.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+(?:[-'\u2019.:][^\W\u3040-\u9fff]+)*")


class Reading(NamedTuple):
    labels: dict[str, Any]
    chances: dict[str, dict[Any, float]]
    """The probability of each value of each label."""
    parts: dict[str, tuple[str, ...]]


class Tagger:
    CLASSES: ClassVar[dict[str, tuple[Any, ...]]]
    PARTS: ClassVar[str]
    """Tag 0 is outside of any part, tag 2n + 1 begins part n, and tag 2n + 2 continues it."""

    def __init__(self, sentences: BertSentences, weights: Mapping[str, Tensor]) -> None:
        self.sentences, self._weights = sentences, weights
        self.read = lru_cache(maxsize=256)(self._read)

    def logits(self, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """[questions, classes] for each of `CLASSES`, and [questions, tokens, tags] for "tags"."""
        states = self.sentences.states(ids, mask, self._weights)
        tokens = torch.cat([states[FROZEN_LAYERS - 1], states[-1]], dim=2)
        pooled = (tokens * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        inputs = dict.fromkeys(self.CLASSES, pooled) | {"tags": tokens}
        return {
            name: each @ self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"]
            for name, each in inputs.items()
        }

    @torch.inference_mode()
    def _read(self, question: str) -> Reading:
        ids, offsets = self.sentences.tokens(question)
        logits = self.logits(torch.tensor([ids]), torch.ones(1, len(ids), dtype=torch.bool))
        spans = list(dict.fromkeys(_parts(question, offsets, logits["tags"][0].softmax(dim=1))))
        chances = {
            name: dict(zip(values, logits[name][0].softmax(0).tolist(), strict=True))
            for name, values in self.CLASSES.items()
        }
        return Reading(
            {name: max(each, key=each.__getitem__) for name, each in chances.items()},
            chances,
            {p: tuple(text for n, text in spans if self.PARTS[n] == p) for p in self.PARTS},
        )


class Planner(Tagger):
    CLASSES: ClassVar = {
        "intent": tuple(each for each in get_args(Intent) if each not in _OF_EVENTS),
        "pick": (None, *get_args(Pick)),
        "channel": (None, "said", "written"),
        "is_follow_up": (False, True),
        "is_english": (False, True),
    }
    PARTS = "sabwv"

    def plan(self, question: str) -> QuestionPlan:
        labels, chances, parts = self.read(question)
        after, before, during = (max(parts[kind], key=len, default=None) for kind in "abw")
        # "How many?" may mean in one picture or in all, and an unsure count gives both.
        if labels["intent"] == "detail" and chances["intent"]["count"] >= _MIN_CHANCE_OF_A_COUNT:
            labels = labels | {"intent": "count"}
        return QuestionPlan(
            **labels,
            subjects=parts["s"],
            after=after,
            before=before,
            during=during,
            videos=parts["v"],
            text=question,
            confidence=round(chances["intent"][labels["intent"]], 3),
        )


class SpatialPlanner(Tagger):
    CLASSES: ClassVar = {"relation": (None, *get_args(Relation)), "is_check": (False, True)}
    PARTS = "sl"

    def plan(self, question: str) -> PlacePlan | None:
        labels, _, parts = self.read(question)
        return labels["relation"] and PlacePlan(**labels, subjects=parts["s"], landmarks=parts["l"])


class EventPlanner(Tagger):
    """Tells the questions for what is unusual, and for where an object went, from all others."""

    CLASSES: ClassVar = {"intent": (None, *_OF_EVENTS)}
    PARTS = ""

    def revised(self, plan: QuestionPlan) -> QuestionPlan:
        if plan.intent in _NEVER_OF_EVENTS:
            return plan
        labels, chances, _ = self.read(plan.text)
        intent, chance = labels["intent"], chances["intent"][labels["intent"]]
        subjects = plan.subjects if intent == "follow" else ()
        if not intent or chance < _MIN_CHANCE_OF_AN_EVENT or (intent == "follow" and not subjects):
            return plan
        return replace(
            plan, intent=intent, subjects=subjects, pick=None, confidence=round(chance, 3)
        )


def _parts(
    question: str, offsets: Sequence[tuple[int, int]], tags: Tensor
) -> Iterator[tuple[int, str]]:
    """Joins the tokens of each word, and then the words of each part."""
    word_starts = {n: w.start() for w in _WORD.finditer(question) for n in range(*w.span())}
    words: dict[int, list[int]] = defaultdict(list)
    for token, (start, end) in enumerate(offsets):
        if question[start:end].strip():
            words[word_starts.get(end - 1, start)].append(token)
    spans: list[list[int]] = []
    for start, tokens in words.items():
        shares = tags[tokens].mean(dim=0)
        kind = int(torch.cat([shares[:1], shares[1::2] + shares[2::2]]).argmax())
        begins = kind and tags[tokens[0], 2 * kind - 1] > tags[tokens[0], 2 * kind]
        if begins or not spans or spans[-1][0] != kind:
            spans.append([kind, start, start])
        spans[-1][2] = offsets[tokens[-1]][1]
    for kind, start, end in spans:
        if kind and re.search(r"\w", text := question[start:end].strip(" ,.;:?!")):
            yield kind - 1, text
