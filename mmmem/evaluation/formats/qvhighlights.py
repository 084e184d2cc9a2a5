"""QVHighlights' moment retrieval: `highlight_val_release.jsonl`."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, Record, each_row
from mmmem.evaluation.measures import overlap
from mmmem.io.tables import Row, read_rows
from mmmem.types import TimeRange

_RANKED = 10
_THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]


def read(path: Path) -> list[Item | InputError]:
    return each_row(read_rows(path, ["qid"]), _item)


def _item(row: Row) -> Item:
    return Item(
        id=str(row["qid"]),
        task="search",
        video=str(row["vid"]),
        text=str(row["query"]),
        windows=tuple((start, end) for start, end in row.get("relevant_windows") or ()),
    )


def aggregate(records: Sequence[Record]) -> dict[str, float]:
    def mean_precision(threshold: float) -> float:
        ranked = ([(m["start"], m["end"]) for m in record["moments"]] for record in records)
        windows = (record["windows"] for record in records)
        return 100 * fmean(map(average_precision, ranked, windows, [threshold] * len(records)))

    first = {f"R1@{t}": 100 * fmean(record["iou"] >= t for record in records) for t in (0.5, 0.7)}
    precisions = {f"mAP@{threshold}": mean_precision(threshold) for threshold in (0.5, 0.75)}
    return first | precisions | {"mAP": fmean(map(mean_precision, _THRESHOLDS))}


def average_precision(
    ranked: Sequence[TimeRange], truth: Sequence[TimeRange], threshold: float
) -> float:
    """Each ground-truth time range can be matched once, and precision is interpolated."""
    unclaimed, found = list(truth), []
    for window in ranked[:_RANKED]:
        overlaps = [overlap(window, each) for each in unclaimed]
        found.append(max(overlaps, default=0) >= threshold)
        if found[-1]:
            del unclaimed[overlaps.index(max(overlaps))]
    precision = np.cumsum(found) / np.arange(1, len(found) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1] @ np.array(found) / len(truth))


FORMAT = Format(read, aggregate=aggregate, min_moments=_RANKED)
