"""The command that ingests recordings into a memory."""

import re
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from mmmem.cli import options, output
from mmmem.errors import InputError, SourceError
from mmmem.io.terminal import busy
from mmmem.io.times import parse_date, parse_zone

if TYPE_CHECKING:
    from mmmem.api import Memory
    from mmmem.sources.source import Source

_TOTALS = "seconds", "frames_seen", "frames_encoded", "events", "captions", "bytes"
_RAY_ADDRESS = re.compile(r"auto|local|(?:ray://)?[^/\s]+:\d+")


def ingest(
    writing: options.Writing,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help="Videos, audio files, bags, folders of them or of images, or web addresses.",
        ),
    ],
    memory: Annotated[
        Path | None,
        Option(metavar="DIR", help="The memory to add to. Without it, each video has its own."),
    ] = None,
    start: Annotated[
        str | None, Option(metavar="DATE", help="When the recording began: 2026-05-01T14:30.")
    ] = None,
    zone: Annotated[
        str | None,
        Option(metavar="NAME", help="For dates in names and tags: Europe/Paris, UTC or +05:30."),
    ] = None,
    poses: Annotated[
        Path | None,
        Option(metavar="FILE", help="Poses for a video or images: TUM's lines, or matrices."),
    ] = None,
    image_topic: Annotated[
        str | None, Option(metavar="NAME", help="A bag's images, if it has several.")
    ] = None,
    depth_topic: Annotated[
        str | None, Option(metavar="NAME", help="A bag's depth, or none.")
    ] = None,
    pose_topic: Annotated[
        str | None, Option(metavar="NAME", help="A bag's poses, in place of TF, or none.")
    ] = None,
    intrinsics: Annotated[
        str | None, Option(metavar="FX,FY,CX,CY", help="The camera of a folder with depth.")
    ] = None,
    depth_scale: Annotated[
        float | None, Option(metavar="N", help="The units of a depth image in a metre.")
    ] = None,
    up: Annotated[
        str | None, Option(metavar="AXIS", help="The poses' axis that points up, such as y or -z.")
    ] = None,
    episodes: Annotated[
        list[int] | None,
        Option("--episode", metavar="N", help="Only this episode of a LeRobot set; repeatable."),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="TEXT", help="Only its episodes whose task has this text.")
    ] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Only this camera of it.")] = None,
    world: Annotated[
        str | None, Option(metavar="NAME", help="Logs of one world share things and a map.")
    ] = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="[ADDRESS]", help="Spread the work over a Ray cluster: HOST:PORT, or Ray's own."
        ),
    ] = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Remember videos and robots' logs. Run it again to resume, or to add more."""
    from mmmem.geometry import as_intrinsics
    from mmmem.sources.discover import readable_sources
    from mmmem.sources.logs.options import LogOptions
    from mmmem.store.cache import hold_to_bound
    from mmmem.store.database import holds_memory

    for path in map(Path, sources):
        if holds_memory(path) or (path.suffix == ".mem" and not path.exists()):
            raise InputError(f"{path} is no footage; to add to it, write --memory {path}")
    settings = writing.settings()
    started_at = None if start is None else parse_date(start)
    time_zone = None if zone is None else parse_zone(zone)
    lens = None if intrinsics is None else as_intrinsics(intrinsics.split(","))
    topics, chosen = (image_topic, depth_topic, pose_topic), (episodes or (), task, camera)
    log = LogOptions(poses, *topics, lens, world, depth_scale, up, *chosen)
    with busy("Opening the sources"):
        found, unread = readable_sources(
            sources, settings.sampling.fps, log, settings.words.enabled, time_zone
        )
    if start and len(found) > 1:
        raise InputError("--start fits one video; ingest them one by one")
    if ray is not None and memory is None:
        raise InputError("--ray joins the pieces in one memory; name it with --memory")
    batches = [found] if memory and found else [[source] for source in found]
    output.print_failures(unread)  # now, and not after hours of work
    infos, failures = [], list[SourceError]()
    for batch in batches:
        with busy("Ingesting"), _open(memory, batch[0], writing, yes) as opened:
            try:
                opened.ingest(*batch, start=started_at, ray=ray, zone=time_zone)
            except SourceError as error:
                failures += error.failures
            infos.append(opened.info())
            if memory is None:
                hold_to_bound(infos[-1].bytes)
    if as_json and len(infos) > 1:
        totals = {name: sum(getattr(info, name) for info in infos) for name in _TOTALS}
        output.print_json(totals | {"memories": [info.to_json() for info in infos]})
    else:
        for info in infos:
            output.print_info(info, as_json)
    if failures:
        raise SourceError.of(failures)
    if unread:
        raise Exit(1)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Rewrites a bare `--ray` as `--ray=`, since typer has no flag with an optional value."""
    return [
        "--ray=" if each == "--ray" and not _RAY_ADDRESS.fullmatch(following) else each
        for each, following in pairwise([*arguments, ""])
    ]


def _open(folder: Path | None, source: "Source", writing: options.Writing, yes: bool) -> "Memory":
    from mmmem.api import Memory, open_cached

    if folder is None:
        return open_cached(source, writing.settings(), device=writing.device)
    arguments = writing.arguments()
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        # A model that cannot be loaded must not leave an empty memory behind.
        with Memory(**arguments) as trial:
            trial.models.check(with_video_llm=trial.settings.captions.enabled)
    return Memory(folder, shrink=output.asking(yes), **arguments)
