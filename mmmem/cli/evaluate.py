import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.output import plain, print_json
from mmmem.errors import SourceError

log = logging.getLogger(__name__)


def evaluate(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Labelled searches and questions.")
    ],
    videos: Annotated[
        Path, Option(metavar="PATH", help="The video they are about, or a folder of the videos.")
    ],
    format_name: Annotated[
        str,
        Option(
            "--format",
            metavar="NAME",
            help="mmmem, egoschema, longvideobench, mlvu, next-qa, ovo-bench, qvhighlights, "
            "streamingbench or video-mme.",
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
            help="no-video, uniform, last, top-k, oracle or all; repeatable.",
        ),
    ] = None,
    k: Annotated[int, Option("-k", metavar="N", help="Moments for each search.")] = 5,
    out: options.Results = Path("results"),
    no_cache: Annotated[
        bool, Option("--no-cache", help="Compute all encodings anew, for true times.")
    ] = False,
    assignments: options.Set = None,
    model: options.Model = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Compare presets and baselines on labelled footage. Run it again to resume."""
    shared = options.chosen_settings(None, None, assignments, model)["overrides"]

    from mmmem.evaluation.dataset import load_dataset
    from mmmem.recall.query import check_count

    check_count(k)
    dataset = load_dataset(files, format_name, videos)

    from mmmem.evaluation.methods import parse_methods
    from mmmem.evaluation.plots import plot_measures, plot_recall_by_bytes
    from mmmem.evaluation.report import as_markdown, make_report
    from mmmem.evaluation.runner import Run

    methods = parse_methods(presets or (), baselines or (), shared)
    run = Run(dataset, methods, max(k, dataset.format.least_moments), device, not no_cache)
    records, left_out = run.predictions(out / "predictions.jsonl")
    if not records:
        raise SourceError("none of the videos could be read; check --videos")
    report = make_report(run, records, left_out)
    (out / "report.json").write_text(json.dumps(report, indent=2))
    (out / "report.md").write_text(as_markdown(report) + "\n", "utf-8")
    if report["measures"]:
        plot_measures(report, out / "measures.png")
    if "recall at 1" in report["measures"]:
        plot_recall_by_bytes(report, out / "recall-by-bytes.png")
    print_json(report) if as_json else print(plain(as_markdown(report)))
    log.info("Predictions, report and plots are in %s", out)
