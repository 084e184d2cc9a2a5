import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import check_can_save, print_json, save_moments
from mmmem.clock import format_seconds
from mmmem.plain_text import one_line
from mmmem.progress import busy

log = logging.getLogger(__name__)


def locate(
    opening: Opening,
    text: Annotated[str | None, Argument(metavar="TEXT", help="What to look for.")] = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="A close picture of it.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="Only this stream's world.")] = None,
    always: Annotated[
        bool, Option("--always", help="The nearest thing, even if none matches.")
    ] = False,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """Tell where a thing is, in a memory with poses."""
    from mmmem.recall.query import make_query

    make_query(text, image)
    check_can_save(save)
    with opening.memory() as memory, busy("Searching"):
        found = memory.locate(text, image=image, source=source, always=always)
        has_poses = any(stream.world for stream in memory.info().streams)
    if as_json:
        print_json({"location": found and found.to_json()})
    elif found:
        place = f"At {_point(found.position)}, seen" if found.position else "Seen"
        print(
            one_line(
                f"{place} from {_point(found.seen_from.position)} in {found.seen_from.world!r}"
            )
        )
        source, score = found.evidence.source, found.evidence.score
        print(one_line(f"Last at {format_seconds(found.time)} of {source} (score {score:.3f})"))
    if not found:
        log.info(
            "It was not seen, or is gone." if has_poses else "This memory has no poses; use search."
        )
    else:
        save_moments([found.evidence], save, text or f"Like {image}")


def _point(position: tuple[float, ...]) -> str:
    return ",".join(f"{number:.2f}" for number in position) + " m"
