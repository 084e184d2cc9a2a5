from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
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
    confirm = partial(_only_tell, as_json) if dry_run else asking(yes, unattended=True)
    spans = []
    for target, chosen in _targets(opening.target.expanduser(), filters):
        with replace(opening, target=target).memory() as memory, busy("Forgetting"):
            try:
                spans += memory.forget(confirm=confirm, **chosen.arguments())
            except UnconfirmedError:
                if dry_run:
                    return
                raise
    print_stretches("forgotten", spans, as_json)


def _targets(path: Path, filters: Filters) -> Iterator[tuple[Path, Filters]]:
    """A file's cached memories outlast it, and a file need not be read only to be forgotten."""
    from mmmem.targets import cached_memories_of

    is_whole = filters.after is None and filters.before is None
    is_cached = False
    if not path.exists() or (is_whole and path.is_file() and filters.source == [path.name]):
        for folder in cached_memories_of(path):
            is_cached = True
            yield folder, replace(filters, source=[str(path)])
            if not is_whole:  # a span leaves the other memories of its recording with this one
                break
    if not is_cached:
        yield path, filters


def _only_tell(as_json: bool, removal: str) -> bool:
    sentence = removal[0].upper() + removal[1:]
    print_json({"removal": sentence}) if as_json else print(one_line(sentence))
    return False
