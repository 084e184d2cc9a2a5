"""Plots of evaluation reports and of needle-in-a-haystack trials."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from mmmem.io.outputs import replacing
from mmmem.io.times import format_seconds

_COLUMNS = 4
_LITERAL: Any = {"text.parse_math": False}  # names come from the user's files


@rc_context(_LITERAL)
def plot_measures(report: dict[str, Any], path: Path) -> None:
    methods, measures = list(report["methods"]), report["measures"]
    rows, columns = -(-len(measures) // _COLUMNS), min(_COLUMNS, len(measures))
    size = 2 + 2.8 * columns, rows * (0.9 + 0.25 * len(methods))
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for panel, (name, by_method) in zip(panels, measures.items(), strict=False):
        for method, figures in by_method.items():
            place = methods.index(method)
            panel.plot([figures["low"], figures["high"]], [place, place], color=f"C{place}")
            panel.plot(figures["mean"], place, "o", color=f"C{place}")
        panel.set_title(f"{name} ({max(each['items'] for each in by_method.values())})", size=10)
        highest = max(1, *(each["high"] for each in by_method.values()))
        panel.set(xlim=(-0.04, highest + 0.04), ylim=(len(methods) - 0.5, -0.5))
        panel.set_yticks(range(len(methods)), methods)
        panel.grid(axis="x", alpha=0.3)
    for unused in panels[len(measures) :]:
        unused.remove()
    with replacing(path) as unfinished:
        figure.savefig(unfinished, dpi=110)


@rc_context(_LITERAL)
def plot_recall_by_bytes(report: dict[str, Any], path: Path) -> None:
    figure = Figure((9, 4.5), layout="constrained")
    panel = figure.subplots()
    for method, figures in report["measures"]["recall at 1"].items():
        errors = [[figures["mean"] - figures["low"]], [figures["high"] - figures["mean"]]]
        megabytes = report["costs"][method]["bytes"] / 1e6
        panel.errorbar(megabytes, figures["mean"], errors, fmt="o", capsize=3, label=method)
    panel.set(xscale="log", xlabel="size of the memory (MB)", ylabel="recall at 1", ylim=(0, 1.02))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.grid(which="both", alpha=0.3)
    figure.legend(loc="outside right center")
    with replacing(path) as unfinished:
        figure.savefig(unfinished, dpi=110)


def plot_needles(trials: Sequence[dict[str, Any]], path: Path) -> None:
    lengths, depths = (sorted({trial[name] for trial in trials}) for name in ("length", "depth"))
    figure = Figure((2.5 + 1.1 * len(lengths), 1.2 + 0.5 * len(depths)), layout="constrained")
    panel = figure.subplots()
    shades = np.zeros((len(depths), len(lengths)))
    for trial in trials:
        row, column = depths.index(trial["depth"]), lengths.index(trial["length"])
        shades[row, column] = 1 / (trial["rank"] or np.inf)
        panel.text(column, row, trial["rank"] or "missed", ha="center", va="center")
    panel.imshow(shades, cmap="RdYlGn", vmin=-0.3, vmax=1.3, aspect="auto")
    panel.set_xticks(range(len(lengths)), [format_seconds(length) for length in lengths])
    panel.set_yticks(range(len(depths)), [f"{depth:.0%}" for depth in depths])
    panel.set(title="Rank of the needle", xlabel="length of the video", ylabel="depth")
    with replacing(path) as unfinished:
        figure.savefig(unfinished, dpi=110)
