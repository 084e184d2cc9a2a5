import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli.groups import Filters, Opening
from mmmem.errors import InputError
from mmmem.progress import busy

log = logging.getLogger(__name__)


def clip(
    opening: Opening,
    filters: Filters,
    text: Annotated[
        str | None, Argument(metavar="TEXT", help="Cut the moment that a search finds first.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="An .mp4, .mov, .mkv, .webm, .m4a, .mp3 or .wav file.")
    ] = Path("clip.mp4"),
    margin: Annotated[
        float, Option(min=0, max=3600, metavar="S", help="Seconds around what a search finds.")
    ] = 1,
) -> None:
    """Cut a moment, or the span between --after and --before, to a file."""

    if text is None and filters.after is None and filters.before is None:
        raise InputError("give a text to search for, or a span with --after and --before")
    with opening.memory() as memory, busy("Cutting"):
        moment = None
        if text is not None:
            if not (found := memory.search(text, 1, **filters.arguments())):
                raise InputError("nothing matches that text; try other words, or give a span")
            moment = replace(found[0], start=found[0].start - margin, end=found[0].end + margin)
        span = memory.clip(out, moment, **filters.arguments())
    log.info("Saved %s as %s", span, out)
