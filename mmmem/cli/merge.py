from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.output import asking, print_info, print_json
from mmmem.progress import busy


def merge(
    others: Annotated[
        list[Path], Argument(metavar="MEMORY", help="They are only read.", readable=False)
    ],
    memory: Annotated[Path, Option(metavar="DIR", help="The memory to add to, or a new one.")],
    budget: options.Budget = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Join memories. Run it again to resume."""
    from mmmem.api import Memory
    from mmmem.care.merging import opened_together

    # What cannot be merged must not leave an empty memory behind.
    with (
        opened_together(others),
        Memory(memory, budget=budget, shrink=asking(yes)) as opened,
        busy("Merging"),
    ):
        held = opened.merge(*others)
    print_json(held.to_json()) if as_json else print_info(held)
