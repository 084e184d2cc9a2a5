"""Trains the memory writer and its reader to tell which scenes a stream held.

The scenes are pans over drawn pictures, and turns on the spot in simulated houses.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from mmmem import load_settings
from mmmem.backends.int8.drawings import drawn_image
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.rules import RULES
from mmmem.evaluation.cache import ResultCache
from mmmem.io.images import crop
from mmmem.io.terminal import Progress
from mmmem.memory.tokens import Written
from mmmem.memory.writer import MemoryWriter, TrainedPair
from mmmem.types import RGBImage

SCENE_FRAMES, STREAM_FRAMES, LAST_FRAMES, SIGHTS, BATCH = 6, 140, 6, 24, 16


def scenes(drawn: int, houses: int) -> Iterator[list[RGBImage]]:
    random = np.random.default_rng(0)
    for seed in range(drawn):
        picture, side = drawn_image(seed), random.uniform(0.5, 0.9)
        first, last = random.uniform(0, 1 - side, (2, 2))
        corners = np.linspace(first, last, SCENE_FRAMES)
        yield [crop(picture, (x, y, x + side, y + side)) for x, y in corners]
    for house in range(RULES.training_seeds_from, RULES.training_seeds_from + houses):
        with HouseEnv("object", house) as env:
            env.reset(seed=0)
            views = [view["rgb"] for view in env.tour()]
        for start in range(0, len(views) - SCENE_FRAMES, 4 * SCENE_FRAMES):
            yield views[start : start + SCENE_FRAMES]


def demonstration(keys: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A stream of scenes of uneven length, and sights: first of its scenes, then of others."""
    order, centres = random.permutation(len(keys)), keys.mean(dim=1, keepdim=True)
    # Real scenes change more than a pan does, and some far more than others.
    spread = 1.3 * torch.randn(len(keys), 1, 1).mul(0.5).exp()
    keys = normalize(centres + (keys - centres) * spread, dim=2)
    lengths = np.ceil(random.lognormal(random.uniform(0.8, 2), 0.8, len(keys))).astype(int)
    scene = np.repeat(order, lengths)[:STREAM_FRAMES]
    progress = np.concatenate([np.arange(length) / length for length in lengths])[:STREAM_FRAMES]
    stream = keys[scene, 2 * (progress * SCENE_FRAMES / 2).astype(int)]
    held = np.resize(random.permutation(np.unique(scene)), SIGHTS)
    shown = np.concatenate([held, order[-SIGHTS:]])
    # Even frames are written and odd ones are asked for.
    sights = keys[shown, 1 + 2 * random.integers(SCENE_FRAMES // 2, size=len(shown))]
    return stream + 0.005 * torch.randn_like(stream), sights


def frames(streams: Tensor) -> Written:
    return Written(streams, torch.ones(streams.shape[:2]))


def nearness(memory: Written, sights: Tensor) -> Tensor:
    """Of the stream's own sights to their nearest slots, less that of the others."""
    held, others = (sights @ normalize(memory.slots, dim=2).mT).amax(dim=2).chunk(2, dim=1)
    return held.mean(dim=1) - others.mean(dim=1)


def choice_loss(writer: MemoryWriter, memory: Written, rest: Tensor, sights: Tensor) -> Tensor:
    """Tries each choice for the next frame, writes the rest, and favours those that end best."""
    batch, count = len(rest), memory.slots.shape[1] + 1
    slots, weights, rest, sights = (x.repeat_interleave(count, 0) for x in (*memory, rest, sights))
    choices = torch.arange(count).repeat(batch)
    step = writer.step(Written(slots, weights), rest[:, 0], torch.ones(len(rest)), choices)
    with torch.no_grad():
        ends = nearness(writer(step.memory, frames(rest[:, 1:]), count - 1), sights)
    attention = torch.softmax(4 * step.logits[::count], dim=1)
    return -1000 * (attention * ends.view(batch, count)).sum(dim=1).mean()


def train(keys: Tensor, steps: int) -> TrainedPair:
    torch.manual_seed(0)
    pair, random = TrainedPair(), np.random.default_rng(0)
    optimiser = torch.optim.Adam(pair.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=steps)
    held = (torch.arange(2 * SIGHTS) < SIGHTS).float().expand(BATCH, -1)
    with Progress("Training", steps, "steps") as bar:
        for _ in range(steps):
            demonstrations = [demonstration(keys, random) for _ in range(BATCH)]
            streams, sights = map(torch.stack, zip(*demonstrations, strict=True))
            early, late = streams.tensor_split([-LAST_FRAMES], dim=1)
            size = int(random.integers(6, 25))
            with torch.no_grad():
                before = pair.writer(None, frames(early), size)
            memory = pair.writer(before, frames(late), size)
            loss = binary_cross_entropy_with_logits(pair.reader(memory, sights), held)
            loss = loss + choice_loss(pair.writer, before, late, sights)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(pair.parameters(), 1)
            optimiser.step()
            schedule.step()
            bar.advance()
    return pair


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the two checkpoints")
    parser.add_argument("--drawn", type=int, default=90, help="pictures")
    parser.add_argument("--houses", type=int, default=3)
    parser.add_argument("--steps", type=int, default=400)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    with closing(ResultCache()) as cache:
        encoder = cache.models(load_settings(), "auto")["encoder"]
        encoded = [encoder.encode_pictures(each)[0] for each in scenes(given.drawn, given.houses)]
    keys = torch.tensor(np.stack(encoded))
    # Both networks see only distances, which the main directions keep at a sixth of the cost.
    directions = torch.linalg.svd(keys.flatten(0, 1), full_matrices=False).Vh[:128]
    train(keys @ directions.T, given.steps).save(given.out)


if __name__ == "__main__":
    main()
