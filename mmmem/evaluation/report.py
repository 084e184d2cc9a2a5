"""An evaluation on labelled footage, from its files to its report as JSON and as a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from mmmem.errors import SourceError
from mmmem.evaluation.dataset import load_dataset
from mmmem.evaluation.items import Record, Scorer
from mmmem.evaluation.measures import measure
from mmmem.retrieval.query import check_count

if TYPE_CHECKING:
    from mmmem.evaluation.runner import Run

Report = dict[str, Any]


def evaluate(
    labels: str | Path | Sequence[str | Path],
    videos: str | Path,
    presets: Sequence[str] = ("default",),
    baselines: Sequence[str] = (),
    *,
    scorer: Scorer | None = None,
    format: str = "mmmem",  # noqa: A002
    subtitles: str | Path | None = None,
    k: int = 5,
    overrides: Mapping[str, Any] | None = None,
    journal: str | Path | None = None,
    cache: bool = True,
    device: str = "auto",
    encoder: Any = None,
    video_llm: Any = None,
) -> dict[str, Any]:
    """Compares presets and baselines as `mmmem eval` does, and returns its report.

    The report also has every prediction, under "predictions".

    Args:
        labels: One or more files of labelled searches and questions.
        videos: The video that they are about, or a folder of videos.
        presets: Each is a name or a YAML file, and any number of `,KEY=VALUE`. The first is the
            reference for paired differences. The default is the preset "default".
        baselines: Any of "no-video", "uniform", "last", "top-k" and "oracle", or "all". None by
            default.
        scorer: Gets each prediction, and returns a number, numbers by name, or None to skip it.
            Each name becomes a measure, with its confidence interval and paired differences.
        format: The benchmark format of the label files; by default mmmem's own.
        subtitles: The folder of a benchmark's subtitles, which are then read in place of speech.
        k: How many moments a search returns; 5 by default.
        overrides: Settings for all presets, by dotted key.
        journal: A file that gets each prediction as it is made, so that a later call resumes.
        cache: Whether the built-in models' results are kept between runs, as by default.
        device: Where the built-in models run, such as "cpu" or "cuda". "auto" prefers a GPU.
        encoder: An encoder of your own, as for `Memory`.
        video_llm: A video-LLM of your own, as for `Memory`.
    """
    check_count(k)
    files = [Path(each).expanduser() for each in _listed(labels)]
    folder_of_subtitles = Path(subtitles).expanduser() if subtitles else None
    dataset = load_dataset(files, format, Path(videos).expanduser(), folder_of_subtitles)
    # A mistake in the labels should not have to wait for the import of torch.
    from mmmem.backends.user_models import as_encoder, as_video_llm
    from mmmem.evaluation.methods import parse_methods
    from mmmem.evaluation.runner import Run

    methods = parse_methods(_listed(presets), _listed(baselines), overrides or {})
    given = {"encoder": as_encoder(encoder), "video_llm": as_video_llm(video_llm)}
    own = {name: model for name, model in given.items() if model is not None}
    run = Run(dataset, methods, max(k, dataset.format.min_moments), device, cache, own)
    with TemporaryDirectory(prefix="mmmem-") as folder:
        records, left_out = run.predictions(Path(journal or Path(folder, "journal")).expanduser())
    if not records:
        raise SourceError("none of the videos could be read; check --videos")
    return make_report(run, records, left_out, scorer) | {"predictions": records}


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given)


def make_report(
    run: "Run", records: Sequence[Record], left_out: dict[str, int], scorer: Scorer | None = None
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
        "bad_rows": list(run.dataset.bad_rows),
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
    if bad_rows := report.get("bad_rows"):
        notes.append(f"Not scored: {len(bad_rows)} faulty rows, which report.json lists.")
    return "\n".join([tabulate(cells, "firstrow", "github", disable_numparse=True), "", *notes])


def _cell(figures: dict[str, Any] | None) -> str:
    if figures is None:
        return ""
    if difference := figures.get("difference"):
        return f"{figures['mean']:.3f} ({difference['low']:+.2f}, {difference['high']:+.2f})"
    return f"{figures['mean']:.3f} ({figures['low']:.2f}, {figures['high']:.2f})"
