"""The commands that measure a memory: benchmarks, and the needle-in-a-haystack test."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.evaluation.formats import format_names
from mmmem.io.outputs import check_replaceable, write_files
from mmmem.io.paths import prepare_folder
from mmmem.io.terminal import plain
from mmmem.io.times import format_seconds, parse_when

log = logging.getLogger(__name__)

_OUTPUTS = "report.json", "report.md", "measures.png", "recall-by-bytes.png"
MAX_TRIALS = 100


def evaluate(
    overriding: options.Overriding,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Labelled searches and questions.")
    ] = None,
    videos: Annotated[
        Path | None, Option(metavar="PATH", help="The video they are about, or a folder of them.")
    ] = None,
    format_name: Annotated[
        str, Option("--format", metavar="NAME", help=", ".join(format_names()) + ".")
    ] = "mmmem",
    subtitles: Annotated[
        Path | None,
        Option(metavar="DIR", help="A benchmark's subtitles, to read in place of speech."),
    ] = None,
    presets: Annotated[
        list[str] | None,
        Option(
            "--preset",
            metavar="NAME[,KEY=VALUE]...",
            help="A preset or YAML file to compare; repeatable. The first is the reference.",
        ),
    ] = None,
    baselines: Annotated[
        list[str] | None,
        Option(
            "--baseline",
            metavar="NAME",
            help="no-video, uniform, last, top-k, oracle or all; in houses no-memory, fifo, "
            "uniform, keyframes, keep-all, oracle or all. Repeatable.",
        ),
    ] = None,
    k: Annotated[int, Option("-k", metavar="N", help="Moments for each search.")] = 5,
    houses: Annotated[
        int, Option(min=0, metavar="N", help="Simulated houses, in place of files.")
    ] = 0,
    seed: Annotated[int, Option(min=0, metavar="S", help="The first house.")] = 0,
    tasks: Annotated[
        list[str] | None,
        Option(
            "--task",
            metavar="NAME",
            help="object, image, multi, questions, recall, places, drift or routes; repeatable.",
        ),
    ] = None,
    episodes: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="For each house and task.")
    ] = 3,
    agent: options.Agent = "retrieval",
    share: Annotated[
        float,
        Option(
            min=0.01,
            max=1,
            metavar="X",
            help="Of keep-all's bytes, for fifo, uniform and keyframes.",
        ),
    ] = 0.125,
    out: options.Results = Path("results"),
    no_cache: Annotated[
        bool, Option("--no-cache", help="Compute all encodings anew, for true times.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Compare presets and baselines on labelled footage or in houses. Run it again to resume."""
    from mmmem.config.presets import load_settings

    shared, device = overriding.overrides(), overriding.device
    load_settings(overrides=shared)  # reports a bad setting before torch is imported
    presets, baselines = presets or [], baselines or []
    journal = out / "predictions.jsonl"
    check_replaceable(*(out / name for name in _OUTPUTS))
    if files and videos and not houses:
        from mmmem.evaluation.report import evaluate as run

        how: dict[str, Any] = {"format": format_name, "cache": not no_cache, "journal": journal}
        how["subtitles"] = subtitles
        report = run(files, videos, presets, baselines, k=k, overrides=shared, device=device, **how)
        del report["predictions"]
    elif houses and not (files or videos):
        from mmmem.embodied.agents import default_preset
        from mmmem.evaluation.houses import BASELINES, HouseRun
        from mmmem.evaluation.methods import parse_methods

        presets, tasks = presets or [default_preset(agent)], tasks or ["object"]
        methods = parse_methods(presets, baselines, shared, BASELINES, {})
        numbers = range(seed, seed + houses)
        house_run = HouseRun(numbers, methods, tasks, episodes, agent, share, device, not no_cache)
        report = house_run.report(house_run.predictions(journal))
    else:
        raise InputError("give labelled files and --videos, or else --houses")

    from mmmem.evaluation.report import as_markdown
    from mmmem.viz.plots import plot_measures, plot_recall_by_bytes

    markdown = plain(as_markdown(report))
    texts = {"report.json": json.dumps(report, indent=2), "report.md": markdown + "\n"}
    write_files({out / name: text.encode() for name, text in texts.items()})
    if report["measures"]:
        plot_measures(report, out / "measures.png")
    if "recall at 1" in report["measures"]:
        plot_recall_by_bytes(report, out / "recall-by-bytes.png")
    output.print_json(report) if as_json else print(markdown)
    log.info("Predictions, report and plots are in %s", out)


def needle(
    writing: options.Writing,
    video: Annotated[
        Path, Argument(metavar="VIDEO", help="Repeated, with changes, if it is short.")
    ],
    clip: Annotated[Path, Argument(metavar="CLIP", help="The needle: a video or an image.")],
    query: Annotated[str, Argument(metavar="TEXT", help="A search that should find the needle.")],
    look_alikes: Annotated[
        list[Path] | None, Option("--look-alike", metavar="CLIP", help="Also hidden; repeatable.")
    ] = None,
    lengths: Annotated[
        list[str] | None,
        Option("--length", metavar="T", help="Of the long video; 10:00 without it. Repeatable."),
    ] = None,
    depths: Annotated[
        int, Option(min=1, metavar="N", help="Places from the start to the end.")
    ] = 5,
    seconds: Annotated[
        float, Option(min=0, max=60, metavar="S", help="How much of each clip to use.")
    ] = 3,
    out: options.Results = Path("results"),
    as_json: options.Json = False,
) -> None:
    """Hide a clip at several depths of a long video, and search for it."""
    from mmmem.retrieval.query import checked_text

    settings = writing.settings()
    query = checked_text(query, "search text")
    parsed = set(map(parse_when, lengths or ["10:00"]))
    durations = sorted(length for length in parsed if isinstance(length, float))
    if len(durations) < len(parsed):
        raise InputError("a length cannot be a date; write it as 90, 10:00 or 3:00:00")
    if len(durations) * depths > MAX_TRIALS:
        raise InputError(f"that makes over {MAX_TRIALS} memories; give fewer lengths or depths")

    from mmmem.evaluation.needle import needle_test
    from mmmem.viz.plots import plot_needles

    clips = [clip, *(look_alikes or ())]
    check_replaceable(prepare_folder(out) / "needle.json", out / "needle.png")
    trials = needle_test(video, clips, query, durations, depths, seconds, settings, writing.device)
    write_files({out / "needle.json": json.dumps({"trials": trials}, indent=2).encode()})
    plot_needles(trials, out / "needle.png")
    if as_json:
        output.print_json({"trials": trials})
    else:
        for trial in trials:
            found = f"rank {trial['rank']}" if trial["rank"] else "missed"
            place = f"{trial['depth']:4.0%} into {format_seconds(trial['length'])}"
            print(f"{place}: {found}, at most {trial['peak_bytes'] / 1e6:.2f} MB")
    log.info("Saved %s", out / "needle.png")
