"""The commands that find moments and objects."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.terminal import busy, one_line

if TYPE_CHECKING:
    from mmmem.api import Memory
    from mmmem.types import Moment

log = logging.getLogger(__name__)


def search(
    opening: options.Opening,
    filters: options.Filters,
    text: options.Text = None,
    k: Annotated[int, Option("-k", metavar="N", help="The most moments to list.")] = 5,
    image: Annotated[
        Path | None, Option(metavar="FILE", help="Look for what resembles this image.")
    ] = None,
    queries: Annotated[
        Path | None,
        Option(metavar="FILE", help="Many texts, as JSON lines or CSV. Prints JSON lines."),
    ] = None,
    out: options.Out = None,
    near: Annotated[
        str | None, Option(metavar="X,Y[,Z]", help="Only frames taken near this point.")
    ] = None,
    radius: Annotated[float, Option(metavar="METRES", help="How near.")] = 2,
    always: Annotated[
        bool, Option("--always", help="List the nearest moments even if none matches.")
    ] = False,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Find moments by how they look, by what is said or written, or by an example image."""
    from mmmem.retrieval.query import check_count, make_query, parse_point

    # Opening a recording ingests it, so the arguments are checked first.
    check_count(k)
    where: dict[str, Any] = filters.arguments() | {"near": parse_point(near), "radius": radius}
    if queries:
        if text is not None or image or save:
            raise InputError("--queries takes no text, --image or --save; drop those")
        from mmmem.qa.batch import QUERY_COLUMNS, read_requests, search_all

        requests = read_requests(queries, QUERY_COLUMNS, where)
        with opening.memory() as memory:
            output.print_json_lines(
                search_all(memory, requests, k, always, out, _judges(opening, memory))
            )
        return
    if out:
        raise InputError("--out is for --queries; for one search, use --json")
    make_query(text, image, **where)
    output.check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        judge = _judges(opening, memory)
        moments = memory.search(text, k, image=image, always=always, judge=judge, **where)
    _print_found(moments, as_json)
    if not moments:
        log.info("Nothing matches.%s", "" if always else " Add --always for the nearest moments.")
    output.save_moments(moments, save, text or f"Like {image}")


def _print_found(moments: list["Moment"], as_json: bool) -> None:
    if as_json:
        output.print_json({"moments": [moment.to_json() for moment in moments]})
    else:
        output.print_moments(moments)


def _judges(opening: options.Opening, memory: "Memory") -> bool:
    """A model that a memory only remembers is not sent frames, and a small one picks no better."""
    return bool(opening.model) and not memory.models.is_small


def objects(
    opening: options.Opening,
    filters: options.Filters,
    label: Annotated[str | None, Argument(metavar="LABEL", help="Such as person or cars.")] = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """List the objects that were seen, each with its times."""
    output.check_can_save(save)
    with opening.memory() as memory, busy("Finding objects"):
        found = memory.objects(label, **filters.arguments())
    counts = Counter(each.label for each in found)
    heading = ", ".join(f"{name}: {count}" for name, count in counts.most_common())
    if as_json:
        output.print_json({"counts": counts, "objects": [each.to_json() for each in found]})
    elif found:
        print(one_line(heading))
        for number, each in enumerate(found, 1):
            seen = (f"{s.source} {output.time_range(s.start, s.end)}" for s in each.sightings)
            print(one_line(f"[{number}] {each.label}: {', '.join(seen)}"))
    if not found:
        log.info("None was found.")
    first_sightings = [replace(each.sightings[0], text=each.label) for each in found]
    output.save_moments(first_sightings, save, heading)


def unusual(
    opening: options.Opening,
    filters: options.Filters,
    k: Annotated[int, Option("-k", metavar="N", help="The most moments to list.")] = 10,
    always: Annotated[
        bool, Option("--always", help="List the least usual moments even if none stands out.")
    ] = False,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """List the moments that are least like the rest of their stream."""
    from mmmem.retrieval.query import check_count

    check_count(k)
    output.check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        moments = memory.unusual(k, always=always, **filters.arguments())
    _print_found(moments, as_json)
    if not moments:
        log.info("Nothing stands out.%s", "" if always else " Add --always for the least usual.")
    output.save_moments(moments, save, "Unusual moments")
