"""Plays a video to standing questions, and scores their alerts against labelled occurrences.

The first alert in an occurrence is right; any other is wrong. The delay is in stream time, from the
occurrence's start to the frame that fired.
"""

import math
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tabulate import tabulate

from mmmem.config.presets import parse_assignments
from mmmem.evaluation.formats.mmmem import read as read_labels
from mmmem.evaluation.measures import lies_in
from mmmem.live.notifiers import Alert
from mmmem.live.plan import LiveSource, Plan, StandingQuestion
from mmmem.live.watch import Watch


def alerts_of(plan: Plan, assignments: list[str]) -> list[Alert]:
    alerts: list[Alert] = []
    overrides = {"captions.enabled": False} | parse_assignments(assignments)
    with (
        TemporaryDirectory() as folder,
        Watch(folder, plan, alerts.append, overrides=overrides) as watch,
    ):
        while watch.health()["sources"][0]["state"] != "ended" or watch.llm_worker.waiting(
            "confirmation"
        ):
            if watch.threads.stopping.is_set():
                watch.wait()
            time.sleep(0.5)
    return alerts


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video")
    parser.add_argument("questions", type=Path, help="searches, labelled as for mmmem eval")
    parser.add_argument("--confirm", action="store_true")
    parser.add_argument("--speed", type=float, default=math.inf)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")


def run(given: Namespace) -> None:
    items = read_labels(given.questions)
    questions = [StandingQuestion(item.text, confirm=given.confirm) for item in items]
    alerts = alerts_of(
        Plan([LiveSource.parse(given.video)], questions, speed=given.speed), given.set
    )
    rows = []
    delays: list[float] = []
    for item in items:
        times = sorted(each["moment"]["time"] for each in alerts if each["question"] == item.text)
        firsts = (
            (next((t for t in times if lies_in(t, span)), None), span) for span in item.windows
        )
        right = {first: max(0, first - span[0]) for first, span in firsts if first is not None}
        wrong = " ".join(f"{each:.0f}" for each in times if each not in right)
        rows.append([item.text, len(item.windows), len(times), len(right), wrong])
        delays += right.values()
    print(tabulate(rows, ["question", "occurrences", "alerts", "right", "wrong at"], "github"))
    occurrences = sum(len(item.windows) for item in items)
    print(f"precision {len(delays)}/{len(alerts)}, recall {len(delays)}/{occurrences}")
    if delays:
        print(f"delay: median {median(delays):.1f} s, at most {max(delays):.1f} s")
