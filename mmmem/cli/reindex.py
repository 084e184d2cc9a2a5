from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import print_info, print_json
from mmmem.errors import InputError
from mmmem.progress import busy


def reindex(
    opening: Opening,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face name or a folder.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Move a memory to another encoder. It can be searched meanwhile; run it again to resume."""
    if opening.target.is_file():
        raise InputError(f"{opening.target} is no memory's folder; search it with --set instead")
    if not (encoder or opening.assignments or opening.config or opening.preset):
        raise InputError("name the new encoder with --encoder, --set or --config")
    if encoder:
        opening.assignments = ["encoder.revision=null", *(opening.assignments or ())]
        opening.set("encoder.model", encoder)
    with opening.memory() as memory, busy("Reindexing"):
        held = memory.reindex()
    print_json(held.to_json()) if as_json else print_info(held)
