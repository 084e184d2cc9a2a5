from dataclasses import asdict
from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import print_json
from mmmem.errors import StoreError
from mmmem.plain_text import one_line
from mmmem.progress import busy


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
