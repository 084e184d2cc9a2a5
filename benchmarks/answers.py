"""Times a first `mmmem ask` as a whole process, and later answers with the models loaded.

Each run starts from the memory as the default ingest left it. Checkouts take turns.
"""

import json
import shutil
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from benchmarks import processes
from benchmarks.processes import Checkout, Run, memory_of
from mmmem.evaluation.formats.mmmem import read as read_labels

WARM = Path(__file__).with_name("warm_answers.py")
THINGS = "floor", "sky", "door", "largest vehicle", "clothes", "roof", "water", "table"
COLOURS = "white", "red", "blue", "green"

Question = tuple[str, Sequence[str]]


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--questions", type=Path, help="with options, labelled as for mmmem eval")
    parser.add_argument("--first", type=int, default=3, help="first answers for each video")
    parser.add_argument("--warm", type=int, default=6, help="warm answers for each video")
    processes.declare_checkouts(parser)


def questions_on(video: Path, labelled: Path | None, count: int) -> list[Question]:
    items = read_labels(labelled) if labelled else []
    own = [item for item in items if not item.video or Path(item.video).name == video.name]
    questions: list[Question] = [(item.text, item.options) for item in own]
    questions = questions or [(f"What colour is the {each}?", COLOURS) for each in THINGS]
    return questions[:: max(1, len(questions) // count)][:count]


def first_answer(checkout: Checkout, memory: Path, question: Question) -> Run:
    text, options = question
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(memory, Path(scratch, "copy"))
        return checkout.python(
            "-m", "mmmem", "ask", copy, text, *(f"--option={o}" for o in options)
        )


def warm_answers(checkout: Checkout, memory: Path, questions: list[Question]) -> Run:
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(memory, Path(scratch, "copy"))
        return checkout.python(WARM, copy, json.dumps(questions))


def run(given: Namespace) -> None:
    checkouts = processes.checkouts(given)
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with TemporaryDirectory() as scratch:
        for video in given.videos:
            questions = questions_on(video, given.questions, given.warm + 1)
            memories = {
                each.name: memory_of(given.out or Path(scratch), each, "default", video)
                for each in checkouts
            }
            for each in checkouts:
                each.ingest(video, memories[each.name], "default")
                warm = warm_answers(each, memories[each.name], questions)
                figures["a warm answer, s"][each.name] += json.loads(warm.output)
            for question in questions[: given.first]:
                for each in checkouts:
                    first = first_answer(each, memories[each.name], question)
                    figures["a first answer, s"][each.name].append(first.seconds)
                    figures["its peak memory, MB"][each.name].append(first.megabytes)
    rows = []
    for label, runs in figures.items():
        ours, *others = map(median, runs.values())
        cells = (f"{median(each):.2f} ({min(each):.2f}, {max(each):.2f})" for each in runs.values())
        rows.append([label, len(runs["this"]), *cells, *(f"{each / ours:.2f}" for each in others)])
    names = [each.name for each in checkouts]
    headers = ["median (least, most)", "runs", *names, *(f"{name} / this" for name in names[1:])]
    print(processes.processor(), tabulate(rows, headers, "github"), sep="\n")
