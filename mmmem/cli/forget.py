import logging

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import print_stretches
from mmmem.progress import busy

log = logging.getLogger(__name__)


def forget(
    opening: Opening,
    filters: Filters,
    as_json: options.Json = False,
) -> None:
    """Remove a span, or a whole --source, for good. The recording itself is left as it is."""

    with opening.memory() as memory, busy("Forgetting"):
        spans = memory.forget(**filters.arguments())
    print_stretches("forgotten", spans, as_json)
    if opening.target.is_file():
        log.warning("Other settings or an emptied cache read the file anew; a memory folder won't")
