"""Generates questions that no single frame can answer, from a video's described scenes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

from mmmem.errors import InputError
from mmmem.io.tables import read_rows

OPTIONS = 4
Question = dict[str, Any]


@dataclass(frozen=True, order=True)
class Scene:
    start: float
    end: float
    description: str

    @property
    def seconds(self) -> float:
        return self.end - self.start


def read_scenes(path: Path) -> list[Scene]:
    scenes = []
    for row in read_rows(path, ["description"]):
        prefix = "tape_" if "tape_start" in row.cells else ""
        start, end = (row.needed_seconds(prefix + name) for name in ("start", "end"))
        scenes.append(Scene(start, end, str(row["description"])))
    if len(scenes) < 2 * OPTIONS:
        raise InputError(f"{path} has {len(scenes)} scenes; describe at least {2 * OPTIONS}")
    return sorted(scenes)


def generate(scenes: Sequence[Scene], each_kind: int, seed: int = 0) -> list[Question]:
    random = Random(seed)
    return [
        {"kind": kind} | generators[number % len(generators)](scenes, random)
        for kind, generators in _GENERATORS.items()
        for number in range(each_kind)
    ]


def _question(text: str, right: Scene, wrong: Sequence[Scene], random: Random) -> Question:
    options = random.sample([right, *wrong], len(wrong) + 1)
    return {
        "question": text,
        "options": [scene.description for scene in options],
        "answer": options.index(right),
        "start": right.start,
        "end": right.end,
    }


def _distractors(scenes: Sequence[Scene], random: Random, *used: Scene) -> list[Scene]:
    return random.sample([scene for scene in scenes if scene not in used], OPTIONS - 1)


def _first_or_last(scenes: Sequence[Scene], random: Random) -> Question:
    word = random.choice(["first", "last"])
    right, *wrong = sorted(random.sample(scenes, OPTIONS), reverse=word == "last")
    return _question(f"Which of these comes {word} in the video?", right, wrong, random)


def _next_to(scenes: Sequence[Scene], random: Random) -> Question:
    word, step = random.choice([("after", 1), ("before", -1)])
    place = random.randrange(1, len(scenes) - 1)
    anchor, right = scenes[place], scenes[place + step]
    text = f"What is shown right {word} this scene: {anchor.description}"
    return _question(text, right, _distractors(scenes, random, anchor, right), random)


def _sequence(scenes: Sequence[Scene], random: Random) -> Question:
    right = tuple(sorted(random.sample(scenes, 3)))
    wrong = random.sample(list(permutations(right))[1:], OPTIONS - 1)
    orders = random.sample([right, *wrong], OPTIONS)
    return {
        "question": "In which order do these scenes appear?",
        "options": ["; then ".join(scene.description.rstrip(".") for scene in o) for o in orders],
        "answer": orders.index(right),
        "windows": [[scene.start, scene.end] for scene in right],
    }


def _longest(text: str) -> Callable[[Sequence[Scene], Random], Question]:
    def make(scenes: Sequence[Scene], random: Random) -> Question:
        by_length = sorted(scenes, key=lambda scene: scene.seconds)
        right = random.choice(by_length[-(len(scenes) // 8) :])
        return _question(text, right, _distractors(by_length[: len(scenes) // 2], random), random)

    return make


def _seen_so_far(scenes: Sequence[Scene], random: Random) -> Question:
    """It is asked halfway through, so that the distractors are real scenes that come later."""
    half = len(scenes) // 2
    right, wrong = random.choice(scenes[:half]), _distractors(scenes[half:], random)
    question = _question("Which of these appears somewhere in the video?", right, wrong, random)
    return question | {"asked_at": scenes[half].start - 0.5}


def _present(scenes: Sequence[Scene], random: Random) -> Question:
    """The distractors are all scenes that came earlier."""
    place = random.randrange(OPTIONS, len(scenes))
    right = scenes[place]
    time = round(right.start + random.uniform(0.2, 0.9) * right.seconds, 1)
    wrong = _distractors(scenes[:place], random)
    question = _question("What is happening right now?", right, wrong, random)
    return question | {"asked_at": time, "start": max(right.start, time - 3), "end": time}


_GENERATORS: dict[str, list[Callable[[Sequence[Scene], Random], Question]]] = {
    "scene order": [_first_or_last, _next_to, _sequence],
    "whole video": [
        _longest("Which of these scenes lasts the longest?"),
        _seen_so_far,
        _longest("What is the video mostly about?"),
    ],
    "present": [_present],
}
