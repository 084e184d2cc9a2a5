"""Compares policies at equal slots: can their slots tell which scenes a stream held?

A trial writes the even frames of a random half of the scenes, and asks for odd frames of all. The
figure is how often a scene that it held scores above one that it did not.
"""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate
from torch import Tensor

from mmmem import Slot, load_settings
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.generate import read_scenes
from mmmem.evaluation.measures import interval
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slots, Span
from mmmem.memory.tokens import Written
from mmmem.memory.writer import TrainedPair
from mmmem.sources.video_file import VideoFile


def keys_by_scene(video: Path, scenes: Path) -> list[Tensor]:
    settings = load_settings()
    with closing(ResultCache()) as cache:
        encoder = cache.models(settings, "auto")["encoder"]
        frames = VideoFile(video).frames(settings.sampling.fps, settings.pictures.longest_side)
        keys = {frame.time: encoder.encode_pictures([frame.picture])[0][0] for frame in frames}
    groups = ([keys[t] for t in keys if each.start <= t < each.end] for each in read_scenes(scenes))
    return [torch.tensor(np.stack(group)) for group in groups if len(group) > 1]


@torch.no_grad()
def trial(scenes: list[Tensor], policy: str, size: int, seed: int) -> dict[str, float]:
    order = np.random.default_rng(seed).permutation(len(scenes))
    held, slots = len(scenes) // 2, list[Slot]()
    for time, key in enumerate(torch.cat([scenes[number][::2] for number in order[:held]])):
        slots = NamedPolicy(policy)([*slots, Slot(key, 1, (Span(0, time, time + 1),), time)], size)
    sights = torch.stack(
        [scenes[number][1::2][seed % (len(scenes[number]) // 2)] for number in order]
    )
    batch = Slots.of([slots])
    memory = Written(batch.mean, batch.weight.float())
    scores = {
        "nearest slot": (sights @ torch.nn.functional.normalize(memory.slots[0]).T).amax(dim=1),
        "trained reader": TrainedPair.load().reader(memory, sights[None])[0],
    }
    return {how: float((s[:held, None] > s[held:]).float().mean()) for how, s in scores.items()}


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("scenes", type=Path, help="rows with description, start and end")
    parser.add_argument("--policies", nargs="+", default=["learned", "kmeans", "neighbour_merge"])
    parser.add_argument("--slots", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--trials", type=int, default=20)


def run(given: Namespace) -> None:
    scenes, rows = keys_by_scene(given.video, given.scenes), defaultdict(list)
    for size in given.slots:
        for policy in given.policies:
            trials = [trial(scenes, policy, size, seed) for seed in range(given.trials)]
            for how in trials[0]:
                figures = interval([each[how] for each in trials])
                rows[policy, how].append("{mean:.3f} ({low:.2f}, {high:.2f})".format(**figures))
    table = [[*names, *cells] for names, cells in rows.items()]
    print(tabulate(table, ["policy", "read by", *(f"{n} slots" for n in given.slots)], "github"))
