import logging
from collections import Counter
from dataclasses import replace
from typing import Annotated

from typer import Argument

from mmmem.cli import options
from mmmem.cli.opening import Opening, opens_target
from mmmem.cli.output import plain, print_json
from mmmem.clock import format_seconds

log = logging.getLogger(__name__)


@opens_target
def objects(
    opening: Opening,
    label: Annotated[
        str | None, Argument(metavar="[LABEL]", help="Such as person or cars.")
    ] = None,
    after: options.After = None,
    before: options.Before = None,
    sources: options.Sources = None,
    save: options.Save = None,
    as_json: options.Json = False,
) -> None:
    """List the objects that were seen, each with its times."""
    from mmmem.qa.sheet import save_evidence
    from mmmem.recall.query import filter_query

    filter_query(after, before)
    with opening.memory() as memory:
        found = memory.objects(label, after=after, before=before, source=sources)
    counts = Counter(each.label for each in found)
    heading = ", ".join(f"{name}: {count}" for name, count in counts.most_common())
    if as_json:
        print_json({"counts": counts, "objects": [each.to_json() for each in found]})
    elif found:
        print(plain(heading))
        for number, each in enumerate(found, 1):
            spans = (
                f"{one.source} {format_seconds(one.start)}-{format_seconds(one.end)}"
                for one in each.sightings
            )
            print(plain(f"[{number}] {each.label}: {', '.join(spans)}"))
    if not found:
        log.info("None was found.")
    if save:
        firsts = [replace(each.sightings[0], text=each.label) for each in found]
        log.info("Saved %s", save_evidence(firsts, save, heading))
