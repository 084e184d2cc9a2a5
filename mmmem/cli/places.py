"""The commands for a memory with poses: its things, its rooms, its map and its routes."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.terminal import busy, one_line
from mmmem.io.times import format_seconds

log = logging.getLogger(__name__)

World = Annotated[str | None, Option("--source", metavar="NAME", help="Only this stream's world.")]


def locate(
    opening: options.Opening,
    text: options.Text = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="A close-up image of it.")] = None,
    source: World = None,
    always: Annotated[
        bool, Option("--always", help="The nearest thing, even if none matches.")
    ] = False,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Tell where a thing is, in a memory with poses."""
    from mmmem.retrieval.query import make_query

    make_query(text, image)
    output.check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        found = memory.locate(text, image=image, source=source, always=always)
        has_poses = any(stream.world for stream in memory.info().streams)
    if as_json:
        output.print_json({"location": found and found.to_json()})
    elif found:
        place = f"At {_point(found.position)}, seen" if found.position else "Seen"
        pose = found.seen_from
        print(one_line(f"{place} from {_point(pose.position)} in {pose.world!r}"))
        source, sure = found.evidence.source, f"confidence {found.confidence:.2f}"
        print(one_line(f"Last at {format_seconds(found.time)} of {source} ({sure})"))
    if found:
        output.save_moments([found.evidence], save, text or f"Like {image}")
    elif has_poses:
        log.info("It was not recognised, or is gone; try --always, or search for whole frames.")
    else:
        log.info("This memory has no poses; use search.")


def _point(position: tuple[float, ...]) -> str:
    return ",".join(f"{number:z.2f}" for number in position) + " m"


def things(
    opening: options.Opening,
    text: Annotated[str | None, Argument(metavar="TEXT", help="Only these, such as chair.")] = None,
    source: World = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """List every thing on the map, with its room and its position."""
    output.check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        found = memory.things(text, source=source)
    if as_json:
        output.print_json({"things": [each.to_json() for each in found]})
    for number, each in enumerate([] if as_json else found, 1):
        where = f" on the {each.on}" * bool(each.on) + f" in the {each.room}" * bool(each.room)
        place = f"{where} at {_point(each.position or ())}"
        print(one_line(f"[{number}] {each.name}{place} (confidence {each.confidence:.2f})"))
    if not found:
        log.info("None is on the map. Things need depth and poses.")
    output.save_moments([each.evidence for each in found], save, text or "Things")


def rooms(opening: options.Opening, source: World = None, as_json: options.Json = False) -> None:
    """List the rooms on the map, with their things."""
    with opening.memory() as memory, busy("Working"):
        found = memory.rooms(source)
    if as_json:
        output.print_json({"rooms": [each.to_json() for each in found]})
    for each in [] if as_json else found:
        beside = f", next to {', '.join(each.neighbours)}" * bool(each.neighbours)
        place = f"{each.area:g} m² around {_point(each.centre)}{beside}"
        print(one_line(f"{each.name}: {place} (confidence {each.confidence:.2f})"))
        print(one_line(f"    {', '.join(dict.fromkeys(each.things)) or 'nothing with a name'}"))
    if not found:
        log.info("No room is on the map. A room needs depth, poses and enough free floor.")


def route(
    opening: options.Opening,
    goal: Annotated[str, Argument(metavar="GOAL", help="A thing, a room or X,Y.")],
    start: Annotated[
        str | None, Option("--from", metavar="PLACE", help="Else where the camera was last.")
    ] = None,
    radius: Annotated[float, Option(metavar="METRES", help="Kept from every obstacle.")] = 0.2,
    source: World = None,
    as_json: options.Json = False,
) -> None:
    """Plan a way over the map, as waypoints."""
    from mmmem.retrieval.query import parse_place

    places = parse_place(goal), start and parse_place(start)
    with opening.memory() as memory, busy("Planning"):
        found = memory.route(*places, source=source, radius=radius)
    if as_json:
        output.print_json({"route": found and found.to_json()})
    elif found:
        through = f" through {', '.join(found.rooms)}" * bool(found.rooms)
        print(one_line(f"{found.metres:g} m{through}, by these waypoints:"))
        print("\n".join(map(_point, found.waypoints)))
    if not found:
        log.info("No way is known: a place is not on the map, or no free floor leads there.")


def save_map(
    opening: options.Opening,
    out: Annotated[
        Path, Option(metavar="FILE", help="A .yaml file. The image is written beside it.")
    ] = Path("occupancy.yaml"),
    source: World = None,
) -> None:
    """Write the occupancy map for ROS's map server."""
    with opening.memory() as memory:
        memory.save_map(out, source)
    log.info("Saved %s and %s", out, out.with_suffix(".pgm"))


def correct_poses(
    opening: options.Opening,
    poses: Annotated[Path, Argument(metavar="FILE", help="The new trajectory, with z up.")],
    source: Annotated[str | None, Option(metavar="NAME", help="If several have poses.")] = None,
) -> None:
    """Move a stream's things and map onto a corrected trajectory."""
    if not poses.is_file():
        raise InputError(f"{poses} is no file; give the corrected trajectory")
    with opening.memory() as memory, busy("Moving"):
        memory.correct_poses(poses, source)
    log.info("The things and the map now follow %s", poses)
