import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import (
    check_can_save,
    print_json,
    print_json_lines,
    print_moments,
    save_moments,
)
from mmmem.errors import InputError
from mmmem.progress import busy

log = logging.getLogger(__name__)


def search(
    opening: Opening,
    filters: Filters,
    text: Annotated[str | None, Argument(metavar="TEXT", help="What to look for.")] = None,
    k: Annotated[int, Option("-k", metavar="N", help="The most moments to list.")] = 5,
    image: Annotated[
        Path | None, Option(metavar="FILE", help="Look for what resembles this picture.")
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
    """Find moments by how they look, by what is said or written, or by an example picture."""
    from mmmem.recall.query import check_count, make_query, parse_point

    # A mistake should not have to wait for an ingest.
    check_count(k)
    where: dict[str, Any] = filters.arguments() | {"near": parse_point(near), "radius": radius}
    if queries:
        if text is not None or image or save:
            raise InputError("--queries takes no text, --image or --save; drop those")
        _search_file(opening, queries, k, always, where, out)
        return
    if out:
        raise InputError("--out is for --queries; for one search, use --json")
    make_query(text, image, **where)
    check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        moments = memory.search(text, k, image=image, always=always, **where)
    if as_json:
        print_json({"moments": [moment.to_json() for moment in moments]})
    else:
        print_moments(moments)
    if not moments:
        log.info("Nothing matches.%s", "" if always else " Add --always for the nearest moments.")
    save_moments(moments, save, text or f"Like {image}")


def _search_file(
    opening: Opening,
    file: Path,
    k: int,
    always: bool,
    filters: dict[str, Any],
    out: Path | None,
) -> None:
    from mmmem.batch import QUERY_COLUMNS, read_requests, search_all

    requests = read_requests(file, QUERY_COLUMNS, filters)
    with opening.memory() as memory:
        print_json_lines(search_all(memory, requests, k, always, out))
