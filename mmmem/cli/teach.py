"""The command that teaches, lists and removes names."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.terminal import busy, one_line

if TYPE_CHECKING:
    from mmmem.types import Name

log = logging.getLogger(__name__)


def teach(
    opening: options.Opening,
    filters: options.Filters,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Such as Rex. Without it, names are listed.")
    ] = None,
    images: Annotated[
        list[Path] | None, Option("--image", metavar="FILE", help="A picture of it; repeatable.")
    ] = None,
    sounds: Annotated[
        list[Path] | None, Option("--sound", metavar="FILE", help="A recording of it; repeatable.")
    ] = None,
    kind: Annotated[
        str | None,
        Option("--as", metavar="KIND", help="thing, action or sound; else by the example."),
    ] = None,
    wrong: Annotated[bool, Option("--wrong", help="The example is not it.")] = False,
    remove: Annotated[bool, Option("--remove", help="Forget the name for good.")] = False,
    example: Annotated[
        int | None, Option(metavar="N", help="With --remove, only the example of this number.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Name a thing, an action or a sound by examples. Searches and alerts then know it."""
    has_example = bool(images or sounds or filters.after or filters.before)
    if name is None and (has_example or remove or wrong or kind):
        raise InputError('give the name too, as in: mmmem teach MEMORY "the gate opening" ...')
    if (remove and (has_example or wrong or filters.source)) or (
        example is not None and not remove
    ):
        raise InputError("--remove takes a name and perhaps --example N, and nothing else")
    with opening.memory() as memory, busy("Learning"):
        if name is None:
            names = memory.names()
        elif remove:
            memory.remove_name(name, example)
            names = [each for each in memory.names() if each.name.casefold() == name.casefold()]
            log.info("Removed %s", name if example is None else f"example {example} of {name}")
        else:
            given: dict[str, Any] = {"images": images or (), "sounds": sounds or (), "kind": kind}
            names = [memory.teach(name, wrong=wrong, **given, **filters.arguments())]
            if opening.path.is_file():
                log.info("It is kept in the cache; `ingest --memory` makes a memory that lasts")
    if as_json:
        output.print_json({"names": [each.to_json() for each in names]})
    elif names:
        print("\n".join(line for each in names for line in _lines(each)))
    elif name is None:
        log.info("No name has been taught.")


def _lines(name: "Name") -> list[str]:
    lines = [one_line(f"{name.name} ({name.kind})")]
    for each in name.examples:
        place = "a file" if each.start is None else output.time_range(each.start, each.end or 0)
        source = f" of {each.source}" if each.source else ""
        lines.append("    " + one_line(f"[{each.id}] {'not ' * each.is_wrong}{place}{source}"))
    return lines
