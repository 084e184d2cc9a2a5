"""The cost of each stage on all cores, beside its limit.

Sampling is held against decoding every frame. A model is held against the time that its matrix
products would take at the rate of one large product on the same processor. Each is its best of
several runs.
"""

from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from benchmarks import processes
from benchmarks.files import StandIn
from mmmem import Memory
from mmmem.backends.devices import choose_device, choose_dtype
from mmmem.backends.hub import fetch
from mmmem.backends.int8.graph import Graph
from mmmem.backends.int8.smolvlm import CAPTION, GLANCE, LOOK, Int8SmolVLM
from mmmem.backends.int8.smolvlm_tower import MERGING_BLOCKS, Detail
from mmmem.backends.onnx_runtime import open_session
from mmmem.config.presets import parse_assignments
from mmmem.sources.container import open_video
from mmmem.sources.video_file import VideoFile
from mmmem.types import RGBImage

Row = tuple[str, float, float]
SIDE, BATCH, WORDS = 2048, 8, 256


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("videos", type=Path, nargs="+")
    processes.declare_settings(parser)


def best(work: Callable[[], object], runs: int = 3) -> float:
    def once() -> float:
        began = perf_counter()
        work()
        return perf_counter() - began

    return min(once() for _ in range(runs))


def peak_rates() -> tuple[float, float]:
    """Operations a second in the linear layers, and in attention, which stays in floating point."""
    if (device := choose_device("auto")).type != "cpu":
        square = torch.ones(4 * SIDE, 4 * SIDE, device=device, dtype=choose_dtype("auto", device))
        return (2 * (4 * SIDE) ** 3 / best(lambda: float((square @ square)[0, 0]), 10),) * 2
    ones, rates = np.ones((SIDE, SIDE), np.float32), []
    with TemporaryDirectory() as scratch, Path(scratch, "weights").open("wb", 0) as weights:
        graph = Graph(weights, 63)
        tokens = graph.input("tokens", np.float32, [1, SIDE, SIDE])
        for product in graph.int8_product(tokens, ones), graph.op("MatMul", tokens, ones):
            (path := Path(scratch, "model")).write_bytes(graph.model([product]).SerializeToString())
            run = partial(
                open_session(path, torch.get_num_threads()).run, None, {tokens: ones[None]}
            )
            rates.append(2 * SIDE**3 / best(run, 10))
    return rates[0], rates[1]


def tower_limit(config: dict[str, Any], counts: Iterable[int], rates: tuple[float, float]) -> float:
    """For a vision transformer that has `counts` tokens in its blocks."""
    width = config.get("hidden_size", 768)
    weights = 4 * width**2 + 2 * width * config.get("intermediate_size", 3072)
    blocks = islice(counts, config.get("num_hidden_layers", 12))
    return float(sum(2 * n * weights / rates[0] + 4 * n**2 * width / rates[1] for n in blocks))


def decoding(video: Path, settings: dict[str, Any]) -> Iterator[Row]:
    def every_frame() -> None:
        with open_video(video) as (container, stream):
            stream.thread_type = "AUTO"
            deque(container.decode(stream), 0)

    def written() -> None:
        stand_in: Any = StandIn()
        with (
            TemporaryDirectory() as folder,
            Memory(folder, preset="fast", overrides=settings, encoder=stand_in) as memory,
        ):
            memory.ingest(video)

    seconds = VideoFile(video).describe(1).seconds or 1
    sampling = best(lambda: deque(VideoFile(video).frames(1, 640), 0), 1) / seconds
    yield f"sampling a second of {video.name}", sampling, best(every_frame, 1) / seconds
    yield "ingesting it with no model, beside sampling", best(written, 1) / seconds, sampling


def models(memory: Memory, images: list[RGBImage], rates: tuple[float, float]) -> Iterator[Row]:
    models, settings, shifts = memory.models, memory.settings, count(1)

    def unseen(number: int = BATCH) -> list[RGBImage]:
        return [np.roll(images[n % len(images)], next(shifts)) for n in range(number)]

    vision = fetch(settings.encoder.model).config("config.json")["vision_config"]
    patches = (vision.get("image_size", 224) // vision.get("patch_size", 16)) ** 2
    seconds = best(lambda: models.encoder.encode_pictures(unseen())) / BATCH
    yield "encoding a frame", seconds, tower_limit(vision, repeat(patches), rates)

    model, config = models.video_llm, fetch(settings.video_llm.model).config("config.json")
    text, width = config["text_config"], config["text_config"]["hidden_size"]
    attention = 2 * width * (width + text["num_key_value_heads"] * text["head_dim"])
    weights = text["num_hidden_layers"] * (attention + 3 * width * text["intermediate_size"])

    def limit(prompt: list[Any], detail: Detail = LOOK) -> float:
        detail = detail if isinstance(model, Int8SmolVLM) else Detail(LOOK.side)
        merged = dict(zip(MERGING_BLOCKS, detail.merges, strict=True))
        left = detail.side**2 - np.cumsum([merged.get(n, 0) for n in range(99)])
        shown = sum(not isinstance(part, str) for part in prompt)
        tokens = model.count_tokens(prompt)
        return (
            shown * tower_limit(config["vision_config"], left, rates)
            + 2 * tokens * float(weights) / rates[0]
        )

    def scored(*prompt: Any) -> None:
        model.label_scores(prompt, [""], "AB")

    question = "Is there a dog?"
    asked = [images[0], f"{question} Answer yes or no."]
    yield "a yes or no about a frame", best(lambda: scored(*unseen(1), asked[1])), limit(asked)
    yield (
        "a glance at a frame",
        best(lambda: models.glance(unseen(), question)) / BATCH,
        limit(asked, GLANCE),
    )
    words = " and" * WORDS
    yield f"reading {WORDS} words", best(lambda: scored(f"{next(shifts)}{words}")), limit([words])
    captioning = best(lambda: models.captions(unseen(), settings.captions), 2) / BATCH
    yield (
        "a caption, beside reading its prompt",
        captioning,
        limit([images[0], settings.captions.prompt], CAPTION),
    )


def run(given: Namespace) -> None:
    settings, rates = parse_assignments(given.set), peak_rates()
    print(processes.processor(), "and", choose_device("auto"))
    print(f"peak: {rates[0] / 1e9:.0f} G operations a second, and {rates[1] / 1e9:.0f} G in floats")
    rows = [row for video in given.videos for row in decoding(video, settings)]
    images = [each.picture for each in islice(VideoFile(given.videos[0]).frames(0.2, 640), BATCH)]
    with Memory(overrides=settings) as memory:
        rows += models(memory, images, rates)
    table = [[name, 1000 * seconds, 1000 * limit, seconds / limit] for name, seconds, limit in rows]
    print(tabulate(table, ["", "ms", "limit, ms", "ratio"], "github", ("", ".1f", ".1f", ".2f")))
