"""Whether a glance tells a search's frame from other frames as well as a full look does.

For each search, the video-LLM is asked about the middle of its first window, about the frame
outside its windows that the encoder likes best, and about a random frame outside them.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from time import process_time

import numpy as np
from tabulate import tabulate

from benchmarks.confidence import area_under_curve
from mmmem import Memory, Query
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.evaluation.items import Item
from mmmem.io.images import from_jpeg
from mmmem.qa.premise import probability_of_yes
from mmmem.retrieval.view import view_of
from mmmem.types import RGBImage

MARGIN_SECONDS = 3


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("queries", type=Path, help="labelled as for mmmem eval")
    parser.add_argument("memories", type=Path, nargs="+", help="each of one video")
    parser.add_argument("--step", type=int, default=1, help="takes one search in so many")


def candidates(memory: Memory, item: Item, dice: np.random.Generator) -> list[RGBImage]:
    with view_of(memory.store, Query()) as view:
        table, (starts, ends) = view.table, np.array(item.windows).T[:, :, None]
        is_near = (starts - MARGIN_SECONDS <= table.time) & (table.time <= ends + MARGIN_SECONDS)
        outside = np.flatnonzero(~is_near.any(axis=0))
        scores = table.embeddings(outside) @ memory.models.encoder.encode_texts([item.text])[0]
        right = np.abs(table.time - np.mean(item.windows[0])).argmin()
        rows = right, outside[scores.argmax()], dice.choice(outside)
        return [from_jpeg(view.moment(int(row), 0).jpeg) for row in rows]


def run(given: Namespace) -> None:
    items, dice = read_labels(given.queries)[:: given.step], np.random.default_rng(0)
    said, seconds = defaultdict(list), defaultdict[str, float](float)
    for folder in given.memories:
        with Memory(folder, create=False, overrides={"video_llm.cache_megabytes": 0}) as memory:
            models, (stream,) = memory.models, memory.store.streams.all()
            for item in (i for i in items if not i.video or Path(i.video).name == stream.name):
                images, question = (
                    candidates(memory, item, dice),
                    f"Does this picture show {item.text}?",
                )
                began = process_time()
                said["look"].append(
                    [probability_of_yes(models.video_llm, [each], question) for each in images]
                )
                between = process_time()
                said["glance"].append(models.glance(images, question).tolist())
                seconds["look"] += between - began
                seconds["glance"] += process_time() - between
    rows = []
    for way, table in said.items():
        right, *wrong = np.array(table).T
        is_right = [True] * len(right) + [False] * len(right)
        areas = (area_under_curve([*right, *each], is_right) for each in wrong)
        rows.append(
            [way, *(np.array(table) > 0.5).sum(axis=0), *areas, seconds[way] / np.size(table)]
        )
    headers = [
        f"of {len(said['look'])}",
        "yes: right",
        "alike",
        "random",
        "area: alike",
        "random",
        "core seconds",
    ]
    print(tabulate(rows, headers, "github", ".2f"))
