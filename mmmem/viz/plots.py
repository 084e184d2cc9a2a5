"""Plots of a stream's timeline and slots, and of an evaluation's results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from mmmem.backends.models import Models
from mmmem.errors import InputError
from mmmem.io.images import from_jpeg
from mmmem.io.outputs import replacing
from mmmem.io.times import format_seconds
from mmmem.memory.latent.question import Question
from mmmem.memory.slots import Slot, Span
from mmmem.retrieval.latent import StoredQuestion
from mmmem.retrieval.tiers import present_stream
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream

_THUMBNAILS = 12
_GREY_TO_RED = LinearSegmentedColormap.from_list("attention", ["0.8", "orange", "darkred"])
Rows = Sequence[Sequence[Span]]

_COLUMNS = 4
_LITERAL: Any = {"text.parse_math": False}  # names come from the user's files


def plot_inside(view: View, text: str | None, models: Models, path: Path) -> None:
    """Plots the stream that the question `text` would read, or else the one written last."""
    if not view.inside.any() or (stream := present_stream(view)) is None:
        raise InputError("the memory holds no frames to draw; ingest some first")
    question = StoredQuestion(text, (), view, models) if text else None
    stream = question.stream if question else stream
    tiers = _tiers(view, stream)
    heights = [1, 0.25, *[1.1] * len(tiers), *([2] if question else [])]
    figure = Figure((13, 0.8 + 1.2 * sum(heights)), layout="constrained")
    strip, events, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    _draw_timeline(strip, events, view, stream)
    for panel, (name, rows) in zip(panels, tiers.items(), strict=False):
        _draw_slots(panel, f"{name} ({len(rows)})", rows, ["C0"] * len(rows))
    if question:
        _draw_attention(panels[-1], question, question.readable_slots())
    panels[-1].xaxis.set_major_formatter(lambda seconds, _: format_seconds(max(0, seconds)))
    strip.set_xlim(stream.first_time, max(stream.end_time, stream.first_time + 1))
    path = path if path.suffix else path.with_suffix(".png")
    with replacing(path) as unfinished:
        try:
            figure.savefig(unfinished, dpi=100)
        except ValueError:
            raise InputError(f"cannot draw to {path}; give a .png, .svg or .pdf file") from None


def _tiers(view: View, stream: Stream) -> dict[str, Rows]:
    stored = view.store.latent
    tiers = {"Abstract slots": [slot.spans for slot in view.store.states.slots(stream)]}
    for name, ids in stored.tiers(stream).items():
        tiers[f"Latent tier: {name}"] = [stored.get(slot_id).spans for slot_id in ids]
    tiers["Latent archive"] = [(Span(stream.id, *times),) for _, *times in stored.archive(stream)]
    return {name: sorted(rows) for name, rows in tiers.items() if rows}


def _draw_timeline(strip: Axes, events: Axes, view: View, stream: Stream) -> None:
    table = view.table
    rows = np.flatnonzero(table.stream == stream.id)
    borders = np.linspace(stream.first_time, stream.end_time, 2 * _THUMBNAILS + 1)
    for number, middle in enumerate(borders[1::2]):
        row = rows[np.abs(table.time[rows] - middle).argmin()]
        frame = strip.inset_axes((number / _THUMBNAILS, 0, 0.97 / _THUMBNAILS, 1))
        if jpeg := view.store.keyframes.jpeg(int(table.id[row])):
            frame.imshow(from_jpeg(jpeg))
        frame.set_axis_off()
    strip.set_axis_off()
    strip.set_title(stream.name, loc="left", parse_math=False)
    numbers, firsts = np.unique(table.event[rows], return_index=True)
    starts = table.start[rows[firsts]]
    lengths = np.diff(starts, append=stream.end_time)
    events.broken_barh(list(zip(starts, lengths, strict=True)), (0, 1), facecolors=["0.3", "0.7"])
    events.set(yticks=[], ylim=(0, 1))
    events.set_title(f"Events ({len(numbers)})", loc="left", size=10)


def _draw_slots(panel: Axes, title: str, rows: Rows, colours: Sequence[Any]) -> None:
    """Draws one row for each slot, with a bar for each of its time ranges."""
    for number, (spans, colour) in enumerate(zip(rows, colours, strict=True)):
        bars = [(span.start, span.end - span.start) for span in spans]
        panel.broken_barh(bars, (number + 0.1, 0.8), color=colour, linewidth=1.5)
    panel.set(yticks=[], ylim=(max(1, len(rows)), 0))
    panel.set_title(title, loc="left", size=10, parse_math=False)


def _draw_attention(panel: Axes, question: Question, slots: list[Slot]) -> None:
    slots = sorted(slots, key=lambda slot: slot.spans)
    attention = question.attention(slots).numpy() if slots else np.zeros(0)
    shades = ScalarMappable(PowerNorm(0.5, 0, attention.max(initial=0.01)), _GREY_TO_RED)
    title = f"Attention of {question.text[:120]!r} over the {len(slots)} slots that it can read"
    _draw_slots(panel, title, [slot.spans for slot in slots], list(shades.to_rgba(attention)))
    panel.figure.colorbar(shades, ax=panel, location="bottom", shrink=0.3, aspect=30)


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
