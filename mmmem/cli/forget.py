from functools import partial
from typing import Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import asking, print_json, print_stretches
from mmmem.errors import UnconfirmedError
from mmmem.plain_text import one_line
from mmmem.progress import busy


def forget(
    opening: Opening,
    filters: Filters,
    yes: options.Yes = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove a span, or a whole --source, for good. The recording itself is left as it is."""
    from mmmem.targets import cached_memory_of

    path = opening.target.expanduser()
    is_whole = (filters.after, filters.before, filters.source) == (None, None, [path.name])
    # A file's memory outlasts it, and a file need not be read only to be forgotten.
    if (not path.exists() or (is_whole and path.is_file())) and (cached := cached_memory_of(path)):
        opening.target, filters.source = cached, [str(path)]
    with opening.memory() as memory, busy("Forgetting"):
        try:
            confirm = partial(_only_tell, as_json) if dry_run else asking(yes, unattended=True)
            spans = memory.forget(confirm=confirm, **filters.arguments())
        except UnconfirmedError:
            if dry_run:
                return
            raise
    print_stretches("forgotten", spans, as_json)


def _only_tell(as_json: bool, removal: str) -> bool:
    sentence = removal[0].upper() + removal[1:]
    print_json({"removal": sentence}) if as_json else print(one_line(sentence))
    return False
