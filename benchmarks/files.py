"""How the cost of a recorder's folder grows with the number of its files.

The clips are tiny and the models are stand-ins, so this times mmmem's own work. Each step opens
the memory anew, and of a step that is repeated the best time counts.
"""

import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import av
import numpy as np
from tabulate import tabulate

from mmmem import EncoderIdentity, Memory
from mmmem.types import Floats, RGBImage, unit_length

WIDTH, SECONDS, CAMERAS = 768, 10, ("door", "yard")
START = datetime(2026, 4, 26)


class StandIn:
    """Serves as encoder, sentence encoder and video-LLM."""

    identity, name = EncoderIdentity("benchmark", "stand-in", "1", ""), "stand-in"
    is_thread_safe = True

    def encode_pictures(self, pictures: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        keys = self.encode_texts([str(each[0, 0] // 32) for each in pictures])
        return keys, keys[:, None, None]

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        keys = [np.random.default_rng(list(text.encode())).normal(size=WIDTH) for text in texts]
        return unit_length(np.array(keys, np.float32))

    def describe(
        self, pictures: Sequence[RGBImage], instruction: str, max_tokens: int
    ) -> list[str]:
        return [f"A view in colour {each[0, 0, 0] // 32}." for each in pictures]


def write_clips(folder: Path, count: int) -> None:
    """Each shows two colours, and every tenth has subtitles."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for number in range(count):
        date = START + timedelta(seconds=number // len(CAMERAS) * SECONDS)
        path = folder / f"{CAMERAS[number % len(CAMERAS)]}_{date:%Y%m%d_%H%M%S}.mp4"
        with av.open(str(path), "w") as container:
            container.metadata["title"] = str(number)
            stream = container.add_stream("mpeg4", 1)
            stream.width, stream.height = 64, 36
            for colour in random.integers(0, 256, (2, 3), np.uint8).repeat(SECONDS // 2, axis=0):
                container.mux(
                    stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (36, 64, 1))))
                )
            container.mux(stream.encode())
        if number % 10 == 0:
            path.with_suffix(".srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nHello there.\n")


def open_memory(folder: Path, budget: str | None) -> Memory:
    models: Any = StandIn()
    options = {"encoder": models, "video_llm": models, "budget": budget}
    memory = Memory.open(folder / "memory", overrides={"words.screen": False}, **options)
    memory.models.sentence_encoder = models
    return memory


# Each with the times that it is run.
STEPS: dict[str, tuple[Callable[[Memory, Path], object], int]] = {
    "ingest": (lambda memory, clips: memory.ingest(clips), 1),
    "ingest again": (lambda memory, clips: memory.ingest(clips), 2),
    "search": (lambda memory, _: memory.search("a view in colour 3", always=True), 5),
    "summarise": (lambda memory, _: memory.summarize(), 2),
    "forget a file": (lambda m, _: m.forget(source=m.store.streams.all()[-1].name), 2),
    "forget a camera": (lambda memory, _: memory.forget(source=CAMERAS[0]), 1),
}


def timed(step: str, folder: Path, budget: str | None) -> float:
    with open_memory(folder, budget) as memory:
        began = perf_counter()
        STEPS[step][0](memory, folder / "clips")
        return perf_counter() - began


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("counts", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--budget")


def run(given: Namespace) -> None:
    logging.getLogger("mmmem").setLevel(logging.ERROR)
    rows = []
    with TemporaryDirectory() as scratch:
        # The first folder only makes each step import what it needs.
        folders = [Path(scratch, str(number)) for number in range(1 + len(given.counts))]
        for folder, count in zip(folders, [20, *given.counts], strict=True):
            write_clips(folder / "clips", count)
        for step, (_, repeats) in STEPS.items():
            # In turns, so that a machine whose speed drifts treats all sizes alike.
            runs = [[timed(step, each, given.budget) for each in folders] for _ in range(repeats)]
            seconds = np.min(runs, axis=0)[1:]
            rows.append([step, *seconds, seconds[-1] / seconds[0]])
            print(rows[-1], file=sys.stderr)
    print(tabulate(rows, ["seconds for", *map(str, given.counts), "ratio"], "github", ".2f"))
