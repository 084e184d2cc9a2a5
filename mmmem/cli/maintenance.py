"""The commands that maintain a memory as a whole."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import asking, print_info, print_json
from mmmem.errors import InputError, StoreError
from mmmem.io.terminal import busy, one_line

log = logging.getLogger(__name__)


def backup(
    opening: Opening, folder: Annotated[Path, Argument(metavar="DIR", help="A new folder.")]
) -> None:
    """Copy a memory, also while it is being written."""
    with opening.memory() as memory, busy("Copying"):
        memory.backup(folder)
    log.info("Saved %s", folder)


def check(
    opening: Opening,
    dry_run: Annotated[bool, Option("--dry-run", help="Repair nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Verify a memory, and repair what can be made again."""
    with opening.memory() as memory, busy("Checking"):
        faults = memory.check(dry_run)
    if as_json:
        print_json({"faults": list(map(asdict, faults))})
    else:
        lines = [f"{'Repaired' if each.repaired else 'Found'}: {each.problem}" for each in faults]
        print("\n".join(map(one_line, lines)) or "The memory is sound.")
    if left := [each for each in faults if not each.repaired]:
        way_out = "restore a backup, or `forget` those spans"
        if all(each.repairable for each in left):
            way_out = "run it without --dry-run"
        raise StoreError(f"faults are left in {opening.target}; {way_out}")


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
    from mmmem.store.merging import opened_together

    # What cannot be merged must not leave an empty memory behind.
    with (
        opened_together(others),
        Memory(memory, budget=budget, shrink=asking(yes)) as opened,
        busy("Merging"),
    ):
        held = opened.merge(*others)
    print_json(held.to_json()) if as_json else print_info(held)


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
