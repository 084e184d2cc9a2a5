"""Locating things, refusing absent ones and answering questions in one real RGB-D recording.

A line of `things` has a `text`, and `absent` or the `positions` and the `radius` of its instances.
A line of `questions` has a `question`, its `options` and its `answer`.
"""

import json
import math
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path

from mmmem import Memory

SLACK_METRES = 0.3


def declare(parser: ArgumentParser) -> None:
    for name in "memory", "things", "questions":
        parser.add_argument(name, type=Path)


def run(given: Namespace) -> None:
    results = defaultdict(list)
    things, questions = (
        list(map(json.loads, path.read_text("utf-8").splitlines()))
        for path in (given.things, given.questions)
    )
    with Memory.open(given.memory, create=False) as memory:
        for number, thing in enumerate(things):
            found = memory.locate(thing["text"])
            if thing.get("absent"):
                results["refused"].append(is_right := found is None)
            else:
                point = found.position[:2] if found and found.position else (math.inf, math.inf)
                error = min(math.dist(point, each[:2]) for each in thing["positions"])
                half = "held out" if number % 2 else "for tuning"
                results[f"located, {half}"].append(
                    is_right := error <= thing["radius"] + SLACK_METRES
                )
            where = found and f"{found.position}, confidence {found.confidence}"
            print(f"{'right' if is_right else 'WRONG'}  {thing['text']}: {where}")
        for each in questions:
            answer = memory.ask(each["question"], each["options"]).answer
            results["answered"].append(is_right := answer == each["answer"])
            print(f"{'right' if is_right else 'WRONG'}  {each['question']} {answer}")
    for name, own in results.items():
        print(f"{name}: {sum(own)} of {len(own)}")
