"""Trains the planner on labelled questions, and scores it on held-out ones."""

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
from mmmem.backends.planner import CLASSES, FROZEN_LAYERS, PARTS, Planner
from mmmem.backends.sentences import BertSentences
from mmmem.store.tiers.texts import content_words

QUESTIONS = Path(__file__).with_name("planner_questions")
HELD_OUT = Path(__file__).parents[1] / "tests/qa/held_out_questions"
RANK, BATCH, RATE = 12, 32, 3e-3
_PART = re.compile(r"\[([sabwv]) ([^]]+)\]")
_ADAPTED = re.compile(r"(encoder\.layer\.(\d+)\.[\w.]*(?:query|key|value|dense))\.weight")


class Example(NamedTuple):
    language: str
    labels: dict[str, Any]
    marked: str
    """The question with its brackets."""

    @property
    def text(self) -> str:
        return _PART.sub(r"\2", self.marked)

    def parts(self, kinds: str) -> list[str]:
        return [text for kind, text in _PART.findall(self.marked) if kind in kinds]


def read_examples(folder: Path) -> Iterator[Example]:
    for path in sorted(folder.glob("*.txt")):
        for line in path.read_text("utf-8").splitlines():
            words, marked = (part.strip() for part in line.split(":", 1))
            labels: dict[str, Any] = {
                name: next((word for word in words.split() if word in CLASSES[name]), None)
                for name in ("intent", "pick", "channel")
            }
            labels |= {"is_follow_up": "back" in words.split(), "is_english": path.stem[:2] == "en"}
            yield Example(path.stem[:2], labels, marked)


def varied(examples: Sequence[Example]) -> Iterator[Example]:
    """Swaps parts between questions, so that a label follows from the wording around them."""
    pools = defaultdict(list)
    for each in examples:
        for kind, text in _PART.findall(each.marked):
            pools[each.language, kind].append(text)
            pools[each.language, kind + each.labels["intent"]].append(text)
    for each in examples:

        def swapped(part: re.Match[str], each: Example = each) -> str:
            pool = part[1] + each.labels["intent"] * (random.random() < 0.6)
            return f"[{part[1]} {random.choice(pools[each.language, pool])}]"

        # A pronoun or a word such as "first" inside a part may be the reason for a flag.
        is_free = not (each.labels["is_follow_up"] or each.labels["pick"] or each.labels["channel"])
        marked = each.marked
        if random.random() < (0.5 if is_free else 0.15):
            marked = _PART.sub(swapped, marked)
        if random.random() < 0.15:
            marked = marked.lower().rstrip("?.!")
        yield each._replace(marked=marked)


def encoded(example: Example, sentences: BertSentences) -> tuple[Tensor, Tensor]:
    """The ids of its tokens, and their tags."""
    ids, offsets = sentences.tokens(example.text)
    tags = [0] * len(ids)
    for number, part in enumerate(_PART.finditer(example.marked)):
        start, end = (edge - 4 * number - 3 for edge in part.span(2))
        inside = [n for n, (a, b) in enumerate(offsets) if a < end and b > start]
        for token in inside:
            tags[token] = 2 * PARTS.index(part[1]) + 1 + (token != inside[0])
    return torch.tensor(ids), torch.tensor(tags)


def initial_weights(sentences: BertSentences) -> dict[str, Tensor]:
    weights = {}
    for name, weight in sentences.weights.items():
        if (layer := _ADAPTED.fullmatch(name)) and int(layer[2]) >= FROZEN_LAYERS:
            outputs, inputs = weight.shape
            weights[f"{layer[1]}.down"] = torch.randn(inputs, RANK) / inputs**0.5
            weights[f"{layer[1]}.up"] = torch.zeros(RANK, outputs)
    width = 2 * len(sentences.encode_texts([""])[0])
    sizes = {name: len(values) for name, values in CLASSES.items()} | {"tags": 2 * len(PARTS) + 1}
    for name, size in sizes.items():
        weights[f"{name}.weight"] = torch.zeros(width, size)
        weights[f"{name}.bias"] = torch.zeros(size)
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def loss_of(planner: Planner, batch: Sequence[tuple[Example, Tensor, Tensor]]) -> Tensor:
    examples, ids, tags = zip(*batch, strict=True)
    targets = pad_sequence(list(tags), batch_first=True, padding_value=-100)
    logits = planner.logits(pad_sequence(list(ids), batch_first=True), targets >= 0)
    loss = 3 * functional.cross_entropy(logits["tags"].flatten(0, 1), targets.flatten())
    for name, values in CLASSES.items():
        wanted = torch.tensor([values.index(each.labels[name]) for each in examples])
        loss = loss + functional.cross_entropy(logits[name], wanted, label_smoothing=0.02)
    return loss


def train(examples: Sequence[Example], sentences: BertSentences, epochs: int) -> dict[str, Tensor]:
    planner = Planner(sentences, weights := initial_weights(sentences))
    optimiser = torch.optim.AdamW(weights.values(), RATE, fused=True)
    starts = range(0, len(examples), BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, epochs * len(starts), pct_start=0.1, anneal_strategy="linear"
    )
    for epoch in range(epochs):
        rows = [(each, *encoded(each, sentences)) for each in varied(examples)]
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


def accuracies(planner: Planner, examples: Sequence[Example]) -> dict[str, float]:
    """The share of right labels. For parts it is the mean IoU of their content words."""
    scores = defaultdict(list)
    for each in examples:
        plan = planner.plan(each.text)
        for name, label in each.labels.items():
            scores[name].append(float(getattr(plan, name) == label))
        read = plan.subjects, [plan.after], [plan.before], [plan.during], plan.videos
        for kind, texts in zip(PARTS, read, strict=True):
            ours = set(content_words(" ".join(filter(None, texts))))
            if either := ours | (theirs := set(content_words(" ".join(each.parts(kind))))):
                name = {"s": "subjects", "v": "videos"}.get(kind, "events")
                scores[name].append(len(ours & theirs) / len(either))
    return {name: round(fmean(values), 3) for name, values in scores.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the safetensors file to write")
    parser.add_argument("--questions", type=Path, default=QUESTIONS)
    parser.add_argument("--held-out", type=Path, default=HELD_OUT)
    parser.add_argument("--epochs", type=int, default=9)
    given = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    sentences = shared_bert(PLANNER_BASE)
    weights = train(list(read_examples(given.questions)), sentences, given.epochs)
    save_file(weights, given.out)
    planner = Planner(sentences, {name: weight.float() for name, weight in weights.items()})
    for name, is_english in ("English", True), ("other languages", False):
        own = [e for e in read_examples(given.held_out) if e.labels["is_english"] == is_english]
        print(f"{name}, {len(own)} questions: {accuracies(planner, own)}")


if __name__ == "__main__":
    main()
