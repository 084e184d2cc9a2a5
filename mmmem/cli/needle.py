import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Writing
from mmmem.cli.output import print_json
from mmmem.errors import InputError
from mmmem.io.outputs import check_replaceable, write_files
from mmmem.io.paths import prepare_folder
from mmmem.io.times import format_seconds, parse_when

log = logging.getLogger(__name__)

MAX_TRIALS = 100


def needle(
    writing: Writing,
    video: Annotated[
        Path, Argument(metavar="VIDEO", help="Repeated, with changes, if it is short.")
    ],
    clip: Annotated[Path, Argument(metavar="CLIP", help="The needle: a video or a picture.")],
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
        print_json({"trials": trials})
    else:
        for trial in trials:
            found = f"rank {trial['rank']}" if trial["rank"] else "missed"
            place = f"{trial['depth']:4.0%} into {format_seconds(trial['length'])}"
            print(f"{place}: {found}, at most {trial['peak_bytes'] / 1e6:.2f} MB")
    log.info("Saved %s", out / "needle.png")
