import logging

from mmmem.cli import options
from mmmem.cli.opening import Opening, opens_target
from mmmem.cli.output import print_stretches

log = logging.getLogger(__name__)


@opens_target
def forget(
    opening: Opening,
    after: options.After = None,
    before: options.Before = None,
    sources: options.Sources = None,
    as_json: options.Json = False,
) -> None:
    """Remove a span, or a whole --source, for good. The recording itself is left as it is."""
    from mmmem.recall.query import filter_query

    filter_query(after, before)
    with opening.memory() as memory:
        spans = memory.forget(after=after, before=before, source=sources)
    print_stretches("forgotten", spans, as_json)
    if opening.target.is_file():
        log.warning("Other settings or an emptied cache read the file anew; a memory folder won't")
