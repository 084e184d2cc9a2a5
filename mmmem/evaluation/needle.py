"""Hides a short clip in a long video, among look-alikes, and searches for it."""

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
    """The pictures that replace the video's, by their number."""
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
                trials.append(
                    Trial(length, depth, memory, *_hide(inserts, round(length * fps), depth))
                )
        _play(_endless(video, settings), trials, fps)
        return [_outcome(trial, query, fps) for trial in trials]


def _hide(
    inserts: list[list[RGBImage]], total: int, depth: float
) -> tuple[dict[int, RGBImage], range]:
    """Look-alikes are spaced evenly from the needle on, going round at the end."""
    room = total - max(map(len, inserts))
    starts = [
        (round(depth * room) + n * room // len(inserts)) % (room + 1) for n in range(len(inserts))
    ]
    hidden: dict[int, RGBImage] = {}
    for start, images in zip(starts, inserts, strict=True):
        hidden |= dict(enumerate(images, start))
    return hidden, range(starts[0], starts[0] + len(inserts[0]))


def _play(images: Iterator[RGBImage], trials: list[Trial], fps: float) -> None:
    longest = max(trial.length for trial in trials)
    with Progress("Watching", longest, "s") as bar:
        for number, image in enumerate(islice(images, round(longest * fps))):
            for trial in trials:
                if number < round(trial.length * fps):
                    trial.memory.observe(trial.hidden.get(number, image), number / fps)
                    trial.peak_bytes = max(
                        trial.peak_bytes, trial.memory.store.database.size_bytes()
                    )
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


def _endless(video: Path, settings: Settings) -> Iterator[RGBImage]:
    """Each repeat is cropped, tinted and mirrored in its own way, so that it is no duplicate."""
    yield from _images(video, settings)
    for repeat in count(1):
        random = np.random.default_rng(repeat)
        left, top, right, bottom = random.uniform(0, 0.15, 4)
        tint = np.diag(random.uniform(0.85, 1.15, 3))
        matrix = tuple(np.pad(tint, [(0, 0), (0, 1)]).ravel().tolist())
        for picture in _images(video, settings):
            height, width, _ = picture.shape
            box = left * width, top * height, (1 - right) * width, (1 - bottom) * height
            image = Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR, box)
            yield np.asarray(image.convert("RGB", matrix))[:, :: -1 if repeat % 2 else 1]
