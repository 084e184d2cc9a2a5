"""Computes metrics from predictions, with bootstrap confidence intervals over the items."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mmmem.errors import InputError
from mmmem.evaluation.items import Record, Scorer
from mmmem.types import Moment, TimeRange

SLACK_SECONDS = 1
RESAMPLES = 2000


def lies_in(time: float, window: TimeRange) -> bool:
    return window[0] - SLACK_SECONDS <= time <= window[1] + SLACK_SECONDS


def first_rank(moments: Sequence[Moment], windows: Sequence[TimeRange]) -> int | None:
    """The rank, from 1, of the first moment whose best frame lies in one of the time ranges."""
    for rank, moment in enumerate(moments, 1):
        if any(lies_in(moment.time, window) for window in windows):
            return rank
    return None


def overlap(a: TimeRange, b: TimeRange) -> float:
    """Intersection over union."""
    whole = max(a[1], b[1]) - min(a[0], b[0])
    return max(0, min(a[1], b[1]) - max(a[0], b[0])) / whole if whole else 1


def interval(values: Sequence[float]) -> dict[str, float]:
    """The mean, with its 95% percentile bootstrap interval."""
    random, sample = np.random.default_rng(0), np.array(values, float)
    means = [random.choice(sample, len(sample)).mean() for _ in range(RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    figures = {"mean": sample.mean(), "low": low, "high": high}
    largest = abs(sample).max(initial=0, where=np.isfinite(sample))
    digits = 4 + max(0, -math.floor(math.log10(largest or 1)) - 1)  # for small scores
    return {name: round(float(value), digits) for name, value in figures.items()}


def measure(
    records: Sequence[Record], reference: str, k: int, scorer: Scorer | None = None
) -> dict[str, dict[str, Any]]:
    by_file = len({record["file"] for record in records if "right" in record}) > 1
    values = [
        (name, record["method"], tuple(record[f] for f in ("file", "video", "id", "text")), value)
        for record in records
        for name, value in _scored(dict(_item_measures(record, k, by_file)), scorer, record)
    ]
    values.sort(key=lambda each: (each[0].startswith("accuracy"), each[0] * (":" in each[0])))
    return compare(values, reference)


def compare(
    measured: Iterable[tuple[str, str, Any, float]], reference: str
) -> dict[str, dict[str, Any]]:
    """Summarises (measure, method, item, value) rows by measure and method.

    `difference` is the paired difference from the method `reference`, on the items that both have.
    """
    values: dict[str, dict[str, dict[Any, float]]] = defaultdict(lambda: defaultdict(dict))
    for name, method, item, value in measured:
        values[name][method][item] = value
    figures: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in values:
        baseline = values[name].get(reference, {})
        for method, own in values[name].items():
            figures[name][method] = {"items": len(own)} | interval(list(own.values()))
            paired = [own[item] - baseline[item] for item in own if item in baseline]
            if paired and method != reference:
                figures[name][method]["difference"] = interval(paired)
    return dict(figures)


def _item_measures(record: Record, k: int, by_file: bool) -> Iterator[tuple[str, float]]:
    if record["absent"]:
        yield "abstains when absent", record["abstained"]
    elif "rank" in record:
        yield "recall at 1", record["rank"] == 1
        yield f"recall at {k}", record["rank"] is not None
        yield "temporal IoU", record["iou"]
        yield "abstains when present", record["abstained"]
    elif "right" in record:
        yield "accuracy", record["right"]
        if by_file:
            yield f"accuracy in {record['file']}", record["right"]
        if record["kind"]:
            yield f"accuracy: {record['kind']}", record["right"]
        if not (record["options"] or record["prompt"]):
            yield "abstains when present", record["abstained"]


def _scored(
    own: dict[str, float], scorer: Scorer | None, record: Record
) -> list[tuple[str, float]]:
    scores = scorer(record) if scorer else None
    named = scores if isinstance(scores, Mapping) else {"score": scores}
    if taken := own.keys() & named.keys():
        raise InputError(f"{min(taken)!r} is a measure of mmmem's; give your score another name")
    return [(name, float(value)) for name, value in {**own, **named}.items() if value is not None]
