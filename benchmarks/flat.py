"""Follows each token preset's write time and token count as a stream grows, at a frame a second.

The stream repeats the keys and visual tokens of a video's first frames, so that no model runs.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
from tabulate import tabulate

from mmmem import Memory, Query, load_settings
from mmmem.evaluation.cache import ResultCache
from mmmem.io.images import from_jpeg, to_jpeg
from mmmem.io.times import format_seconds
from mmmem.qa.answer import find_evidence
from mmmem.sources.video_file import VideoFile
from mmmem.types import Floats, Piece, RGBImage

PRESETS = ["flash-vstream", "moviechat", "ma-lmm", "mc-vit", "videostreaming", "videollamb"]


class Repeating:
    """Stands in for both models."""

    name = revision = "repeating"
    frames_per_grid = 1

    def __init__(self, video: Path, frames: int, cache: ResultCache) -> None:
        rules = load_settings().pictures
        encoder, video_llm = cache.models(load_settings(), "auto").values()
        first = islice(VideoFile(video).frames(1, rules.longest_side), frames)
        pictures = [frame.picture for frame in first]
        stored = (from_jpeg(to_jpeg(picture, rules.quality)) for picture in pictures)
        self._grids = [video_llm.visual_tokens([picture], [0]).tokens for picture in stored]
        self._keys, self.seconds = encoder.encode_pictures(pictures)[0], count()
        self.identity, self.encode_texts = encoder.identity, encoder.encode_texts

    def encode_pictures(self, pictures: Sequence[RGBImage]) -> tuple[Floats, Floats]:
        keys = self._keys.take([next(self.seconds) for _ in pictures], axis=0, mode="wrap")
        return keys, np.empty((len(keys), 0), np.float32)

    def visual_tokens(self, pictures: Sequence[RGBImage], times: Sequence[float]) -> Piece:
        return Piece(self._grids[int(times[0]) % len(self._grids)], times[0])


def growth(memory: Memory, marks: list[int]) -> Iterator[str]:
    """At each mark, the processor time for a frame of its last tenth, and a question's tokens."""
    picture, second = np.zeros((16, 16, 3), np.uint8), 0
    for mark in marks:
        timed = min(mark - second, max(60, mark // 10))
        for second in range(second, mark):  # noqa: B020
            if second == mark - timed:
                began = process_time()
            memory.observe(picture, second)
        memory.flush()
        spent, second = process_time() - began, mark
        clip = find_evidence(memory.store, Query("a dog"), (), memory.models, memory.settings).clip
        tokens = sum(piece.tokens.shape[:2].numel() for piece in clip.pieces) if clip else 0
        yield f"{spent / timed * 1000:.0f} ms, {tokens}"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("--frames", type=int, default=240, help="that are repeated")
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--minutes", type=int, nargs="+", default=[1, 10, 60, 600])


def run(given: Namespace) -> None:
    marks, rows = sorted(60 * minutes for minutes in set(given.minutes)), []
    with closing(ResultCache()) as cache:
        models: Any = Repeating(given.video, given.frames, cache)
        for preset in given.presets:
            models.seconds, options = count(), {"encoder": models, "video_llm": models}
            with (
                TemporaryDirectory() as folder,
                Memory(folder, preset=preset, overrides={"sampling.fps": 1}, **options) as memory,
            ):
                rows.append([preset, *growth(memory, marks)])
            print(*rows[-1], sep="; ", file=sys.stderr)  # a preset takes minutes
    print(tabulate(rows, ["preset", *map(format_seconds, marks)], "github"))
