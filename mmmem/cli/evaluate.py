import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Overriding
from mmmem.cli.output import print_json
from mmmem.errors import InputError
from mmmem.evaluation.formats import format_names
from mmmem.io.outputs import check_replaceable, write_files
from mmmem.io.terminal import plain

log = logging.getLogger(__name__)

_OUTPUTS = "report.json", "report.md", "measures.png", "recall-by-bytes.png"

Named = tuple[list[str], list[str], dict[str, Any]]
"""Presets, baselines and the settings that they share."""


def evaluate(
    overriding: Overriding,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Labelled searches and questions.")
    ] = None,
    videos: Annotated[
        Path | None, Option(metavar="PATH", help="The video they are about, or a folder of them.")
    ] = None,
    format_name: Annotated[
        str,
        Option(
            "--format",
            metavar="NAME",
            help=", ".join(format_names()) + ".",
        ),
    ] = "mmmem",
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
            "--task", metavar="NAME", help="object, image, multi, questions or recall; repeatable."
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
    load_settings(overrides=shared)  # a mistake should not have to wait for the import of torch
    named = presets or [], baselines or [], shared
    journal = out / "predictions.jsonl"
    check_replaceable(*(out / name for name in _OUTPUTS))
    if files and videos and not houses:
        from mmmem.evaluation.evaluate import evaluate as run

        how: dict[str, Any] = {
            "format": format_name,
            "k": k,
            "cache": not no_cache,
            "device": device,
        }
        report = run(files, videos, *named[:2], overrides=shared, journal=journal, **how)
        del report["predictions"]
    elif houses and not (files or videos):
        plan = tasks or ["object"], episodes, agent, share, device, not no_cache
        report = _in_houses(range(seed, seed + houses), named, agent, plan, journal)
    else:
        raise InputError("give labelled files and --videos, or else --houses")

    from mmmem.evaluation.report import as_markdown
    from mmmem.viz.plots import plot_measures, plot_recall_by_bytes

    texts = {
        "report.json": json.dumps(report, indent=2),
        "report.md": plain(as_markdown(report)) + "\n",
    }
    write_files({out / name: text.encode() for name, text in texts.items()})
    if report["measures"]:
        plot_measures(report, out / "measures.png")
    if "recall at 1" in report["measures"]:
        plot_recall_by_bytes(report, out / "recall-by-bytes.png")
    print_json(report) if as_json else print(plain(as_markdown(report)))
    log.info("Predictions, report and plots are in %s", out)


def _in_houses(
    houses: range, named: Named, agent: str, plan: tuple[Any, ...], journal: Path
) -> dict[str, Any]:
    from mmmem.embodied.agents import default_preset
    from mmmem.evaluation.houses import BASELINES, HouseRun
    from mmmem.evaluation.methods import parse_methods

    presets, baselines, shared = named
    methods = parse_methods(presets or [default_preset(agent)], baselines, shared, BASELINES, {})
    run = HouseRun(houses, methods, *plan)
    return run.report(run.predictions(journal))
