"""Trains a planner on labelled questions, and scores it on held-out ones."""

import random
import re
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mmmem.backends.models import PLANNER_BASE, shared_bert
from mmmem.backends.planner import FROZEN_LAYERS, EventPlanner, Planner, SpatialPlanner, Tagger
from mmmem.backends.sentences import BertSentences
from mmmem.store.tiers.texts import content_words

QUESTIONS = Path(__file__).with_name("planner_questions")
SPATIAL_QUESTIONS = Path(__file__).with_name("spatial_questions")
EVENT_QUESTIONS = Path(__file__).with_name("event_questions")
TESTS = Path(__file__).parents[1] / "tests/qa"
RANK, BATCH = 12, 32
_PART = re.compile(r"\[([sabwvl]) ([^]]+)\]")
_MAY_BE_SPATIAL = "detail", "check", "count", "list", "again"
_PART_NAMES = {"s": "subjects", "v": "videos", "l": "landmarks"}
_ADAPTED = re.compile(r"(encoder\.layer\.(\d+)\.[\w.]*(?:query|key|value|dense))\.weight")


class Example(NamedTuple):
    language: str
    labels: dict[str, Any]
    marked: str
    """The question with its brackets."""

    @property
    def text(self) -> str:
        return _PART.sub(r"\2", self.marked)

    @property
    def purpose(self) -> str:
        return str(self.labels.get("intent") or self.labels.get("relation"))

    def parts(self, kinds: str) -> list[str]:
        return [text for kind, text in _PART.findall(self.marked) if kind in kinds]


def read_examples(folder: Path, kind: type[Tagger]) -> Iterator[Example]:
    for path in sorted(folder.glob("*.txt")):
        for line in path.read_text("utf-8").splitlines():
            head, marked = (part.strip() for part in line.split(":", 1))
            words, language = head.split(), path.stem[:2]
            flags = {
                "is_follow_up": "back" in words,
                "is_check": "check" in words,
                "is_english": language == "en",
            }
            labels = {
                name: flags.get(name, next((word for word in words if word in values), None))
                for name, values in kind.CLASSES.items()
            }
            yield Example(language, labels, marked)


def not_spatial() -> list[Example]:
    """A sample of the questions about recordings that are surely about no place."""
    sure = [
        Example(each.language, {"relation": None, "is_check": False}, each.text)
        for each in read_examples(QUESTIONS, Planner)
        if each.labels["intent"] not in _MAY_BE_SPATIAL and each.labels["pick"] != "last"
    ]
    return sure[::12]


def not_of_events() -> list[Example]:
    """A sample of the other planners' questions, without those that are labelled anew."""
    known = {each.text for each in read_examples(EVENT_QUESTIONS, EventPlanner)}
    others = *read_examples(QUESTIONS, Planner), *read_examples(SPATIAL_QUESTIONS, SpatialPlanner)
    sample = (e for n, e in enumerate(others) if n % (2 if e.purpose == "describe" else 7) == 0)
    return [Example(e.language, {"intent": None}, e.text) for e in sample if e.text not in known]


def varied(examples: Sequence[Example]) -> Iterator[Example]:
    """Swaps parts between questions, so that a label follows from the wording around them."""
    pools = defaultdict(list)
    for each in examples:
        for kind, text in _PART.findall(each.marked):
            pools[each.language, kind].append(text)
            pools[each.language, kind + each.purpose].append(text)
    for each in examples:

        def swapped(part: re.Match[str], each: Example = each) -> str:
            pool = part[1] + each.purpose * (random.random() < 0.6)
            return f"[{part[1]} {random.choice(pools[each.language, pool])}]"

        # A pronoun or a word such as "first" inside a part may be the reason for a flag.
        is_free = not any(map(each.labels.get, ("is_follow_up", "pick", "channel")))
        marked = each.marked
        if random.random() < (0.5 if is_free else 0.15):
            marked = _PART.sub(swapped, marked)
        if random.random() < 0.15:
            marked = marked.lower().rstrip("?.!")
        yield each._replace(marked=marked)


def encoded(example: Example, planner: Tagger) -> tuple[Tensor, Tensor]:
    """The ids of its tokens, and their tags."""
    ids, offsets = planner.sentences.tokens(example.text)
    tags = [0] * len(ids)
    for number, part in enumerate(_PART.finditer(example.marked)):
        start, end = (edge - 4 * number - 3 for edge in part.span(2))
        inside = [n for n, (a, b) in enumerate(offsets) if a < end and b > start]
        for token in inside if part[1] in planner.PARTS else ():
            tags[token] = 2 * planner.PARTS.index(part[1]) + 1 + (token != inside[0])
    return torch.tensor(ids), torch.tensor(tags)


def initial_weights(sentences: BertSentences, kind: type[Tagger]) -> dict[str, Tensor]:
    weights = {}
    for name, weight in sentences.weights.items():
        if (layer := _ADAPTED.fullmatch(name)) and int(layer[2]) >= FROZEN_LAYERS:
            outputs, inputs = weight.shape
            weights[f"{layer[1]}.down"] = torch.randn(inputs, RANK) / inputs**0.5
            weights[f"{layer[1]}.up"] = torch.zeros(RANK, outputs)
    width = 2 * len(sentences.encode_texts([""])[0])
    sizes = {name: len(values) for name, values in kind.CLASSES.items()}
    for name, size in (sizes | {"tags": 2 * len(kind.PARTS) + 1}).items():
        weights[f"{name}.weight"] = torch.zeros(width, size)
        weights[f"{name}.bias"] = torch.zeros(size)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def loss_of(planner: Tagger, batch: Sequence[tuple[Example, Tensor, Tensor]]) -> Tensor:
    examples, ids, tags = zip(*batch, strict=True)
    targets = pad_sequence(list(tags), batch_first=True, padding_value=-100)
    logits = planner.logits(pad_sequence(list(ids), batch_first=True), targets >= 0)
    loss = 3 * functional.cross_entropy(logits["tags"].flatten(0, 1), targets.flatten())
    for name, values in planner.CLASSES.items():
        wanted = torch.tensor([values.index(each.labels[name]) for each in examples])
        loss = loss + functional.cross_entropy(logits[name], wanted, label_smoothing=0.02)
    return loss


def train(
    examples: Sequence[Example], kind: type[Tagger], epochs: int, rate: float
) -> dict[str, Tensor]:
    sentences = shared_bert(PLANNER_BASE)
    planner = kind(sentences, weights := initial_weights(sentences, kind))
    optimiser = torch.optim.AdamW(weights.values(), rate, fused=True)
    starts = range(0, len(examples), BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, epochs * len(starts), pct_start=0.1, anneal_strategy="linear"
    )
    for epoch in range(epochs):
        rows = [(each, *encoded(each, planner)) for each in varied(examples)]
        rows.sort(key=lambda row: len(row[1]) + 3 * random.random())  # little padding
        losses = []
        for start in random.sample(starts, len(starts)):
            optimiser.zero_grad()
            torch.autograd.backward(loss := loss_of(planner, rows[start : start + BATCH]))
            torch.nn.utils.clip_grad_norm_(weights.values(), 1)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch + 1}: loss {fmean(losses):.3f}", flush=True)
    return {name: weight.detach().half() for name, weight in weights.items()}


def accuracies(planner: Tagger, examples: Sequence[Example]) -> dict[str, float]:
    """The share of right labels. For parts it is the mean IoU of their content words."""
    scores = defaultdict(list)
    for each in examples:
        labels, _, parts = planner.read(each.text)
        for name, label in each.labels.items():
            scores[name].append(float(labels[name] == label))
        for kind, texts in parts.items():
            ours = set(content_words(" ".join(texts)))
            if either := ours | (theirs := set(content_words(" ".join(each.parts(kind))))):
                scores[_PART_NAMES.get(kind, "events")].append(len(ours & theirs) / len(either))
    return {name: round(fmean(values), 3) for name, values in scores.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--spatial", action="store_true", help="train the spatial planner")
    parser.add_argument("--events", action="store_true", help="train the event planner")
    parser.add_argument("--questions", type=Path)
    parser.add_argument("--held-out", type=Path)
    parser.add_argument("--epochs", type=int, default=9)
    parser.add_argument("--rate", type=float, default=3e-3)
    given = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    kind, questions, held_out, more = (
        (SpatialPlanner, SPATIAL_QUESTIONS, TESTS / "held_out_spatial_questions", not_spatial())
        if given.spatial
        else (EventPlanner, EVENT_QUESTIONS, TESTS / "held_out_event_questions", not_of_events())
        if given.events
        else (Planner, QUESTIONS, TESTS / "held_out_questions", [])
    )
    sentences = shared_bert(PLANNER_BASE)
    examples = [*read_examples(given.questions or questions, kind), *more]
    save_file(weights := train(examples, kind, given.epochs, given.rate), given.out)
    planner = kind(sentences, {name: weight.float() for name, weight in weights.items()})
    tests = list(read_examples(given.held_out or held_out, kind))
    for name, is_english in ("English", True), ("other languages", False):
        own = [each for each in tests if (each.language == "en") == is_english]
        print(f"{name}, {len(own)} questions: {accuracies(planner, own)}")


if __name__ == "__main__":
    main()
