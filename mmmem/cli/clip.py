import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.opening import Opening, opens_target
from mmmem.errors import InputError

log = logging.getLogger(__name__)


@opens_target
def clip(
    opening: Opening,
    text: Annotated[
        str | None, Argument(metavar="[TEXT]", help="Cut the moment that a search finds first.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="An .mp4, .mov, .mkv, .webm, .m4a, .mp3 or .wav file.")
    ] = Path("clip.mp4"),
    margin: Annotated[
        float, Option(min=0, max=3600, metavar="S", help="Seconds around what a search finds.")
    ] = 1,
    after: options.After = None,
    before: options.Before = None,
    sources: options.Sources = None,
) -> None:
    """Cut a moment, or the span between --after and --before, to a file."""
    from mmmem.recall.query import filter_query

    if text is None and after is None and before is None:
        raise InputError("give a text to search for, or a span with --after and --before")
    filter_query(after, before)
    with opening.memory() as memory:
        moment = None
        if text is not None:
            if not (found := memory.search(text, 1, after=after, before=before, source=sources)):
                raise InputError("nothing matches that text; try other words, or give a span")
            moment = replace(found[0], start=found[0].start - margin, end=found[0].end + margin)
        span = memory.clip(out, moment, after=after, before=before, source=sources)
    log.info("Saved %s as %s", span, out)
