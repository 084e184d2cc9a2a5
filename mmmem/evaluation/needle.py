"""Needle in a haystack: hides a short clip among distractors in a long video, and searches."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mmmem.api import Memory
from mmmem.config.settings import Settings
from mmmem.errors import InputError
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.measures import first_rank
from mmmem.evaluation.replay import scratch_memory
from mmmem.io.terminal import Progress
from mmmem.sources.discover import discover
from mmmem.types import RGBImage

RANKS = 5


@dataclass
class Trial:
    length: float
    depth: float
    memory: Memory
    hidden: dict[int, RGBImage]
    """The images that replace the video's frames, by frame number."""
    needle: range
    peak_bytes: int = 0


def needle_test(
    video: Path,
    clips: Sequence[Path],
    query: str,
    lengths: Sequence[float],
    depths: int,
    clip_seconds: float,
    settings: Settings,
    device: str = "auto",
) -> list[dict[str, Any]]:
    """The first of `clips` is the needle. Each length and depth has a memory of its own."""
    fps = settings.sampling.fps
    frames = max(1, round(clip_seconds * fps))
    inserts = [list(islice(_images(clip, settings), frames)) for clip in clips]
    if min(lengths) < (shortest := 4 * frames * len(clips) / fps):
        raise InputError(f"the clips would crowd the video; give lengths from {shortest:g} s")
    with ExitStack() as opened:
        cache = opened.enter_context(closing(ResultCache()))
        trials = []
        for length in lengths:
            for depth in np.linspace(0, 1, depths).tolist():
                memory = opened.enter_context(scratch_memory(settings, device, cache))
                hidden, needle = _hide(inserts, round(length * fps), depth)
                trials.append(Trial(length, depth, memory, hidden, needle))
        _play(_looped(video, settings), trials, fps)
        return [_outcome(trial, query, fps) for trial in trials]


def _hide(
    inserts: list[list[RGBImage]], total: int, depth: float
) -> tuple[dict[int, RGBImage], range]:
    """Puts the needle at `depth`, and spaces the distractors evenly after it, wrapping around."""
    room = total - max(map(len, inserts))
    first = round(depth * room)
    hidden: dict[int, RGBImage] = {}
    for number, images in enumerate(inserts):
        start = (first + number * room // len(inserts)) % (room + 1)
        hidden |= dict(enumerate(images, start))
    return hidden, range(first, first + len(inserts[0]))


def _play(images: Iterator[RGBImage], trials: list[Trial], fps: float) -> None:
    longest = max(trial.length for trial in trials)
    with Progress("Watching", longest, "s") as bar:
        for number, image in enumerate(islice(images, round(longest * fps))):
            for trial in trials:
                if number < round(trial.length * fps):
                    trial.memory.observe(trial.hidden.get(number, image), number / fps)
                    size = trial.memory.store.database.size_bytes()
                    trial.peak_bytes = max(trial.peak_bytes, size)
            bar.advance(1 / fps)


def _outcome(trial: Trial, query: str, fps: float) -> dict[str, Any]:
    if trial.memory.settings.captions.enabled:
        trial.memory.caption()
    window = trial.needle[0] / fps, trial.needle[-1] / fps
    moments = trial.memory.search(query, RANKS)
    info = trial.memory.info()
    return {
        "length": trial.length,
        "depth": trial.depth,
        "hidden_at": window[0],
        "rank": first_rank(moments, [window]),
        "keyframes": info.keyframes,
        "peak_bytes": max(trial.peak_bytes, info.bytes),
    }


def _images(path: Path, settings: Settings) -> Iterator[RGBImage]:
    for source in discover(path):
        source.describe(settings.sampling.fps)
        frames = source.frames(settings.sampling.fps, settings.pictures.longest_side)
        yield from (frame.picture for frame in frames)


def _looped(video: Path, settings: Settings) -> Iterator[RGBImage]:
    """Loops the video. Each repeat has its own crop, tint and flip, so that it is no duplicate."""
    yield from _images(video, settings)
    for repeat in count(1):
        random = np.random.default_rng(repeat)
        left, top, right, bottom = random.uniform(0, 0.15, 4)
        tint = np.diag(random.uniform(0.85, 1.15, 3))
        matrix = tuple(np.pad(tint, [(0, 0), (0, 1)]).ravel().tolist())
        for frame in _images(video, settings):
            height, width, _ = frame.shape
            box = left * width, top * height, (1 - right) * width, (1 - bottom) * height
            image = Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR, box)
            yield np.asarray(image.convert("RGB", matrix))[:, :: -1 if repeat % 2 else 1]
