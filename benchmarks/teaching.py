"""Teaches each recurring action from its first occurrence, and clips beside their reversals.

`--steps` has the lines of a file of searches. Those of the kind "action" with several `windows`
count. Each later second is scored online, and the average precision is set beside the text's.
With `--clips`, the first seconds of each clip are taught. Another copy of them, which is cropped
and begins half a second later, is then searched for beside its reversal.
"""

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmmem import Memory, Query
from mmmem.memory.recognition import FrameRecogniser
from mmmem.retrieval.frames import text_scores
from mmmem.retrieval.names import Taught, scores_of
from mmmem.retrieval.view import view_of
from mmmem.sources.video_file import VideoFile
from mmmem.types import Floats

NAME, SLACK_SECONDS, CLIP_SECONDS = "zorp", 0.5, 6


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("memory", type=Path, nargs="?", help="holds the recordings of --steps")
    parser.add_argument("--steps", type=Path, nargs="*", default=[])
    parser.add_argument("--tuned-on", nargs="*", default=[], metavar="PART_OF_A_NAME")
    parser.add_argument("--clips", type=Path, nargs="*", default=[])


def run(given: Namespace) -> None:
    results = defaultdict(list)
    steps = [json.loads(line) for path in given.steps for line in path.read_text().splitlines()]
    for step in steps:
        if step["kind"] == "action" and step["windows"][1:]:
            with Memory.open(given.memory, create=False) as memory:
                pair = _precisions(memory, step["video"], step["text"], step["windows"])
            is_tuned = any(part in step["video"] for part in given.tuned_on)
            results["for tuning" if is_tuned else "held out"].append(pair)
            print("text {:.2f}, taught {:.2f}: {}".format(*pair, step["text"]))
    for half, pairs in results.items():
        print(
            "{}, {} steps: text {:.3f}, taught {:.3f}".format(half, len(pairs), *np.mean(pairs, 0))
        )
    for half, clips in ("for tuning", given.clips[::2]), ("held out", given.clips[1::2]):
        if not (outcomes := list(_reversals(clips))):
            continue
        found, first, listed = np.sum(outcomes, axis=0)
        print(f"{half}, {len(outcomes)} clips: {found} found, {first} above the reversal")
        print(f"{listed} reversals are listed at all")


def _precisions(
    memory: Memory, video: str, text: str, windows: list[list[float]]
) -> tuple[float, float]:
    (start, end), *later = windows
    memory.teach(NAME, after=start, before=end, source=video, kind="action")
    stored = memory.store.names.named(NAME)
    memory.remove_name(NAME)
    assert stored
    with view_of(memory.store, Query(sources=(video,))) as view:
        table, rows = view.table, np.flatnonzero(view.inside)
        # Online, the example's context is only what came before it.
        before = rows[table.start[rows] < start - SLACK_SECONDS]
        seconds = table.end[before] - table.start[before]
        context = seconds @ table.embeddings(before) / seconds.sum() if before.size else None
        context = (
            table.embeddings(rows[table.start[rows] >= end][0]) if context is None else context
        )
        shown = Taught(memory.store, stored).shown[0]._replace(context=context.astype(np.float32))
        taught = scores_of(FrameRecogniser([shown]), table, rows)
        of_text = text_scores(view, text, memory.models, memory.settings.recall).fused[rows]
    times = np.arange(int(end + SLACK_SECONDS) + 1, table.end[rows[-1]])
    places = np.searchsorted(table.start[rows], times + 0.01) - 1
    edges = np.array(later) + np.array([-SLACK_SECONDS, SLACK_SECONDS])
    is_it = ((edges[:, :1] <= times) & (times <= edges[:, 1:])).any(axis=0)
    return average_precision(of_text[places], is_it), average_precision(taught[places], is_it)


def average_precision(scores: Floats, is_it: NDArray[np.bool_]) -> float:
    ranked = is_it[np.argsort(-scores, kind="stable")]
    return float((ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].mean())


def _reversals(clips: list[Path]) -> Iterator[tuple[bool, bool, bool]]:
    for clip in clips:
        frames = [e.picture for e in islice(VideoFile(clip).frames(2, 640), 2 * CLIP_SECONDS)]
        if len(frames) < CLIP_SECONDS:
            continue
        again = [each[len(each) // 20 :, len(each[0]) // 20 :] for each in frames[1::2]]
        with Memory(preset="fast") as memory:
            for name, images in ("example", frames[::2]), ("on", again), ("back", again[::-1]):
                for time, image in enumerate(images):
                    memory.observe(image, time, name)
            memory.teach(NAME, source="example", kind="action")
            found = [each.source for each in memory.search(NAME, source=["on", "back"])]
        print(f"{clip.name}: {', '.join(found)}", flush=True)
        yield "on" in found, found[:1] == ["on"], "back" in found
