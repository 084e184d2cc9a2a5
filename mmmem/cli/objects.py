import logging
from collections import Counter
from dataclasses import replace
from typing import Annotated

from typer import Argument

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import check_can_save, print_json, save_moments
from mmmem.clock import format_seconds
from mmmem.plain_text import one_line
from mmmem.progress import busy

log = logging.getLogger(__name__)


def objects(
    opening: Opening,
    filters: Filters,
    label: Annotated[str | None, Argument(metavar="LABEL", help="Such as person or cars.")] = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """List the objects that were seen, each with its times."""
    check_can_save(save)
    with opening.memory() as memory, busy("Finding objects"):
        found = memory.objects(label, **filters.arguments())
    counts = Counter(each.label for each in found)
    heading = ", ".join(f"{name}: {count}" for name, count in counts.most_common())
    if as_json:
        print_json({"counts": counts, "objects": [each.to_json() for each in found]})
    elif found:
        print(one_line(heading))
        for number, each in enumerate(found, 1):
            spans = (
                f"{one.source} {format_seconds(one.start)}-{format_seconds(one.end)}"
                for one in each.sightings
            )
            print(one_line(f"[{number}] {each.label}: {', '.join(spans)}"))
    if not found:
        log.info("None was found.")
    save_moments([replace(each.sightings[0], text=each.label) for each in found], save, heading)
