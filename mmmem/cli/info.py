"""The commands that describe a memory and the presets."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError

log = logging.getLogger(__name__)


def info(
    opening: options.Opening,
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
        raise InputError("--question and --source are for the plot; add --plot FILE")
    with opening.memory() as memory:
        held = memory.info()
        if plot:
            memory.plot(plot, question, source)
            log.info("Saved %s", plot)
    output.print_info(held, as_json)


def presets(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Print its file; default has every setting.")
    ] = None,
) -> None:
    """List the presets, or show one."""
    from mmmem.config.presets import preset_file, preset_names

    print(preset_file(name).read_text("utf-8").rstrip() if name else "\n".join(preset_names()))
