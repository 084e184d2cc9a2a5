"""Lays labelled sounds over a recording's own sound, and teaches each class from three others.

`clips` has a folder of six files for each class. Three of each are laid and the other three are
taught, and then the other way round. A class is found first if the best hit overlaps a laid clip of
it. Visits are what questions and alerts go by. Every second class was used for tuning.
"""

import random
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from scipy.io import wavfile

from mmmem import Memory, Moment
from mmmem.sources.sound import sound_of
from mmmem.types import SAMPLE_RATE, Floats

CLIP_SECONDS = 5


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--splits", type=int, default=4, help="each is used both ways round")


def run(given: Namespace) -> None:
    classes = {each.name: sorted(each.iterdir()) for each in sorted(given.clips.iterdir())}
    recording, results = _samples(given.recording), defaultdict(list)
    for turn in range(2 * given.splits):
        orders = {n: random.Random(turn // 2).sample(own, len(own)) for n, own in classes.items()}
        orders = {name: own[:: (-1) ** turn] for name, own in orders.items()}
        laid = [(name, path) for name, own in orders.items() for path in own[3:]]
        random.Random(turn).shuffle(laid)
        mix, starts = recording.copy(), defaultdict(list)
        for number, (name, path) in enumerate(laid):
            first = round((number + 0.3) / len(laid) * len(mix))
            clip = _samples(path)[: CLIP_SECONDS * SAMPLE_RATE]
            mix[first : first + len(clip)] += clip
            starts[name].append(first / SAMPLE_RATE)
        with TemporaryDirectory() as folder, Memory(overrides={"words.speech": False}) as memory:
            wavfile.write(file := Path(folder, "mix.wav"), SAMPLE_RATE, mix)
            started = perf_counter()
            memory.ingest(file, captions=False)
            print(
                f"{len(mix) / SAMPLE_RATE:.0f} s are embedded in {perf_counter() - started:.1f} s"
            )
            for number, (name, own) in enumerate(orders.items()):
                memory.teach(name, sounds=own[:3])
                hits = memory.search(name, 1)
                is_first = bool(hits) and any(_is_on(hits[0], each) for each in starts[name])
                visits = [each.moment for each in memory.visits(name)]
                on_clips = [[_is_on(hit, start) for start in starts[name]] for hit in visits]
                for half in "held out" if number % 2 else "for tuning", "all":
                    results[half, "found first"].append(is_first)
                    results[half, "clips in a visit"] += np.any(
                        [[False] * 3, *on_clips], 0
                    ).tolist()
                    results[half, "visits that are right"] += map(any, on_clips)
    for (half, measure), own in sorted(results.items()):
        print(f"{half}, {measure}: {np.mean(own):.3f} of {len(own)}")


def _samples(path: Path) -> Floats:
    return np.concatenate([samples for _, samples in sound_of(path, None)])


def _is_on(hit: Moment, start: float) -> bool:
    return start - 1 < hit.time < start + CLIP_SECONDS
