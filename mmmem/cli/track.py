"""The command that follows one object."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.io.terminal import Progress, busy, one_line

if TYPE_CHECKING:
    from mmmem.types import TrackPoint

log = logging.getLogger(__name__)


def track(
    opening: options.Opening,
    filters: options.Filters,
    text: Annotated[str | None, Argument(metavar="TEXT", help="The object, in words.")] = None,
    at: Annotated[str | None, Option(metavar="T", help="The time of --box; else 0.")] = None,
    box: Annotated[
        str | None, Option(metavar="L,T,R,B", help="The object's edges, each from 0 to 1.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a video with the object marked.")
    ] = None,
    masks: Annotated[
        Path | None, Option(metavar="DIR", help="Write a PNG mask for each frame here.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Follow one object, from a text or a box, through occlusion and back into view."""
    from mmmem.retrieval.tracking import checked_request
    from mmmem.viz.tracks import check_are_free, save_track

    checked_request(text, at, box, **filters.arguments())
    check_are_free(out, masks)
    listed: list[dict[str, Any]] = []
    source = ""

    def noted(points: Iterator["TrackPoint"]) -> Iterator["TrackPoint"]:
        nonlocal source
        with Progress("Following", None, "frames") as bar:
            for point in points:
                source = point.source
                listed.append(point.to_json())
                bar.advance()
                yield point

    with ExitStack() as held:
        with busy("Finding the object"):
            points = _without_a_memory(opening, filters, at, box)
            if points is None:
                memory = held.enter_context(opening.memory())
                points = memory.track(text, at=at, box=box, **filters.arguments())
        save_track(noted(points), out, masks)
    if as_json:
        output.print_json({"source": source or None, "track": listed})
    else:
        _print_runs(source, listed)
    if not listed:
        log.info("It was not found. Try other words, or give --at and --box.")
    for path in filter(None, (out, masks)) if listed else ():
        log.info("Saved %s", path)


def _without_a_memory(
    opening: options.Opening, filters: options.Filters, at: str | None, box: str | None
) -> "Iterator[TrackPoint] | None":
    """A box in a video needs no ingest, unless a cached memory may have forgotten a part of it."""
    from mmmem.api import Memory
    from mmmem.ingest.cached import has_cached_memory
    from mmmem.retrieval import tracking
    from mmmem.sources.discover import discover
    from mmmem.sources.video_file import VideoFile

    if not (box and opening.path.is_file()) or filters.source:
        return None
    query, edges = tracking.checked_request(None, at, box, **filters.arguments())
    start, end = query.after or 0.0, inf if query.before is None else query.before
    file, *others = discover(opening.path)
    if not (edges and isinstance(start, float) and isinstance(end, float)):
        return None
    if others or not isinstance(file, VideoFile) or has_cached_memory(file):
        return None
    with Memory(**opening.arguments()) as memory:
        settings = memory.settings.track
        tracker = tracking.tracker_of(memory.models, settings)
    frames = tracking.frames_of_file(file, start, end, settings.fps)
    return tracking.follow(frames, file.path.name, tracking.Seed(start, edges), tracker)


def _print_runs(source: str, points: list[dict[str, Any]]) -> None:
    for is_seen, group in groupby(points, lambda each: each["box"] is not None):
        first, last = (run := list(group))[0], run[-1]
        boxes = (",".join(f"{n:.2f}" for n in each["box"] or ()) for each in (first, last))
        state = "in view, from {} to {}".format(*boxes) if is_seen else "hidden"
        print(one_line(f"{source} {output.time_range(first['time'], last['time'])} {state}"))
