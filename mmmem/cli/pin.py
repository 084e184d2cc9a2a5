from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import print_stretches


def pin(
    opening: Opening,
    filters: Filters,
    remove: Annotated[bool, Option("--remove", help="Take the pin back.")] = False,
    as_json: options.Json = False,
) -> None:
    """Protect a span or a source from the budget and from forget."""

    with opening.memory() as memory:
        spans = memory.pin(remove=remove, **filters.arguments())
    print_stretches("unpinned" if remove else "pinned", spans, as_json)
