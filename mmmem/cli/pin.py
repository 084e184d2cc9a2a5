from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.opening import Opening, opens_target
from mmmem.cli.output import print_stretches


@opens_target
def pin(
    opening: Opening,
    after: options.After = None,
    before: options.Before = None,
    sources: options.Sources = None,
    remove: Annotated[bool, Option("--remove", help="Take the pin back.")] = False,
    as_json: options.Json = False,
) -> None:
    """Protect a span or a source from the budget and from forget."""
    from mmmem.recall.query import filter_query

    filter_query(after, before)
    with opening.memory() as memory:
        spans = memory.pin(remove=remove, after=after, before=before, source=sources)
    print_stretches("unpinned" if remove else "pinned", spans, as_json)
