"""An evaluation on labelled footage, from its files to its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmmem.errors import SourceError
from mmmem.evaluation.dataset import load_dataset
from mmmem.evaluation.items import Scorer
from mmmem.retrieval.query import check_count


def evaluate(
    labels: str | Path | Sequence[str | Path],
    videos: str | Path,
    presets: Sequence[str] = ("default",),
    baselines: Sequence[str] = (),
    *,
    scorer: Scorer | None = None,
    format: str = "mmmem",  # noqa: A002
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
    dataset = load_dataset(files, format, Path(videos).expanduser())
    # A mistake in the labels should not have to wait for the import of torch.
    from mmmem.backends.held import as_encoder, as_video_llm
    from mmmem.evaluation.methods import parse_methods
    from mmmem.evaluation.report import make_report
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
