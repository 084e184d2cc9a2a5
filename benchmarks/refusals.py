"""How often a memory finds no evidence for open questions, at several `answer.min_support`.

Labelled questions are asked without their options. The model's judgements are cached, so that the
thresholds share them and an interrupted run resumes.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from mmmem import Memory, Query, load_settings
from mmmem.backends.protocols import Prompt
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.io.images import image_digest
from mmmem.io.journal import digest
from mmmem.io.terminal import Progress
from mmmem.qa.answer import find_evidence
from mmmem.types import Floats

THRESHOLDS = 0.5, 0.25, 0.1, 0


class CachedJudge:
    def __init__(self, model: Any, cache: ResultCache) -> None:
        self._model, self._cache = model, cache

    def label_scores(self, prompt: Prompt, endings: Sequence[str], labels: Sequence[str]) -> Floats:
        def judge(missing: list[str]) -> list[bytes]:
            return [each.tobytes() for each in self._model.label_scores(prompt, missing, labels)]

        shown = [image_digest(part) if isinstance(part, np.ndarray) else part for part in prompt]
        stored = self._cache.each(digest(self._model.name, shown, labels), endings, judge)
        return np.stack([np.frombuffer(each, np.float32) for each in stored])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("memory", type=Path)
    parser.add_argument("questions", type=Path, nargs="+", help="labelled as for mmmem eval")


def run(given: Namespace) -> None:
    items = [item for file in given.questions for item in read_labels(file)]
    refused: dict[str, list[list[bool]]] = defaultdict(list)
    with closing(ResultCache()) as cache:
        models = cache.models(load_settings(), "auto")
        models["video_llm"] = CachedJudge(models["video_llm"], cache)
        with (
            Memory(given.memory, create=False, **models) as memory,
            Progress("Asking", len(items), "questions") as bar,
        ):
            own = memory.settings.model_dump()
            variants = [
                load_settings(None, None, {"answer.min_support": t}, own) for t in THRESHOLDS
            ]
            for item in items:
                query, store = Query(item.text), memory.store
                found = (find_evidence(store, query, (), memory.models, each) for each in variants)
                refused[item.kind if item.absent else "true"].append([not e.moments for e in found])
                bar.advance()
    rows = [[kind, len(each), *np.sum(each, axis=0)] for kind, each in refused.items()]
    print(tabulate(rows, ["refused", "of", *map(str, THRESHOLDS)], "github"))
