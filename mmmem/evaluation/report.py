"""An evaluation's results as JSON and as a table."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from tabulate import tabulate

from mmmem.evaluation.items import Record, Scorer
from mmmem.evaluation.measures import measure
from mmmem.evaluation.runner import Run

Report = dict[str, Any]


def make_report(
    run: Run, records: Sequence[Record], left_out: dict[str, int], scorer: Scorer | None = None
) -> Report:
    by_method = {m.name: [r for r in records if r["method"] == m.name] for m in run.methods}
    labelled = {
        name: [r for r in own if "right" in r or "rank" in r] for name, own in by_method.items()
    }
    default_name = run.methods[0].settings.video_llm.model
    return {
        "video_llm": getattr(run.models.get("video_llm"), "name", default_name),
        "cached": run.cached,
        "left_out": left_out,
        "methods": {method.name: method.settings.model_dump() for method in run.methods},
        "measures": measure(records, run.methods[0].name, run.k, scorer),
        "benchmark": {n: run.dataset.format.aggregate(own) for n, own in labelled.items() if own},
        "costs": {name: _costs(own) for name, own in by_method.items() if own},
    }


def _costs(records: Sequence[Record]) -> dict[str, float]:
    videos = {record["video"] for record in records}
    costs = {
        name: sum(max(r[name] for r in records if r["video"] == video) for video in videos)
        for name in ("bytes", "keyframes", "ingest_seconds")
    }
    for name, task, field in (
        ("median_search_seconds", "search", "seconds"),
        ("median_answer_seconds", "question", "seconds"),
        ("median_first_token_seconds", "question", "first_token_seconds"),
        ("median_prompt_tokens", "question", "tokens"),
    ):
        if values := [record[field] for record in records if record["task"] == task]:
            costs[name] = median(values)
    return {name: round(value, 3) for name, value in costs.items()}


def as_markdown(report: Report) -> str:
    methods = list(report["methods"])
    rows = []
    for name, by_method in report["measures"].items():
        items = max(figures["items"] for figures in by_method.values())
        rows.append([f"{name} ({items})", *(_cell(by_method.get(method)) for method in methods)])
    for part, layout in ("benchmark", "{:.1f}"), ("costs", "{:,.10g}"):
        by_method = report.get(part, {})
        for name in dict.fromkeys(name for figures in by_method.values() for name in figures):
            values = (by_method.get(method, {}).get(name) for method in methods)
            label = f"benchmark: {name}" if part == "benchmark" else name.replace("_", " ")
            rows.append([label, *("" if v is None else layout.format(v) for v in values)])
    cells = [[cell.replace("|", "/") for cell in row] for row in [["", *methods], *rows]]
    notes = [
        f"In brackets: the 95% interval for {methods[0]}, and for the others "
        "of their paired difference from it."
    ]
    if report.get("cached"):
        notes.append("Times had the help of the cache; --no-cache gives them without.")
    if left_out := report.get("left_out"):
        notes.append(
            f"Not scored: {sum(left_out.values())} items of {len(left_out)} missing or unreadable "
            "videos, which report.json lists."
        )
    return "\n".join([tabulate(cells, "firstrow", "github", disable_numparse=True), "", *notes])


def _cell(figures: dict[str, Any] | None) -> str:
    if figures is None:
        return ""
    if difference := figures.get("difference"):
        return f"{figures['mean']:.3f} ({difference['low']:+.2f}, {difference['high']:+.2f})"
    return f"{figures['mean']:.3f} ({figures['low']:.2f}, {figures['high']:.2f})"
