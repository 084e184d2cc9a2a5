import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import print_info, print_json
from mmmem.errors import InputError

log = logging.getLogger(__name__)


def info(
    opening: Opening,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw a stream's timeline and slots, as a PNG.")
    ] = None,
    question: Annotated[
        str | None, Option(metavar="TEXT", help="Also draw where its attention goes.")
    ] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="The stream to draw.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show what a memory holds."""
    if (question or source) and not plot:
        raise InputError("--question and --source are for the picture; add --plot FILE")
    with opening.memory() as memory:
        held = memory.info()
        if plot:
            memory.plot(plot, question, source)
            log.info("Saved %s", plot)
    print_json(held.to_json()) if as_json else print_info(held)
