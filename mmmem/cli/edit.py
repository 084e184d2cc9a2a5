"""The commands that change what a memory holds of a time range."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import asking, print_json, print_stretches
from mmmem.errors import InputError, UnconfirmedError
from mmmem.io.terminal import busy, one_line
from mmmem.io.times import format_seconds

log = logging.getLogger(__name__)


def note(
    opening: Opening,
    text: Annotated[
        str | None, Argument(metavar="TEXT", help="The fact. Without it, notes are listed.")
    ] = None,
    at: Annotated[str | None, Option(metavar="T", help="Its time; else the source's end.")] = None,
    until: Annotated[str | None, Option(metavar="T", help="Where its span ends.")] = None,
    source: Annotated[str | None, Option(metavar="NAME", help="If there are several.")] = None,
    correct: Annotated[
        bool, Option("--correct", help="It takes the place of the caption at that time.")
    ] = False,
    remove: Annotated[
        int | None, Option(metavar="N", help="Delete the note of this number.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Add or correct a fact at a time."""
    from mmmem.retrieval.query import checked_text, filter_query

    filter_query(at, until)
    text = text if text is None else checked_text(text, "note")
    with opening.memory() as memory, busy("Working"):
        # Whatever is refused comes before whatever changes the memory.
        if remove is not None and text is not None and not memory.store.texts.is_note(remove):
            raise InputError(f"there is no note {remove}; `mmmem note TARGET` lists them")
        memory.store.streams.chosen([source] if source else [])
        if text is not None:
            notes = [memory.note(text, at, until=until, source=source, correct=correct)]
            if opening.target.is_file():
                log.info("It is kept in the cache; `ingest --memory` makes a memory that lasts")
        if remove is not None:
            memory.remove_note(remove)
        if text is None:
            notes = [t for t in memory.texts(source=source) if t.origin in ("note", "correction")]
    if as_json:
        print_json({"notes": [each.to_json() for each in notes]})
        return
    for each in notes:
        span = "-".join(dict.fromkeys(map(format_seconds, (each.start, each.end))))
        print(one_line(f"[{each.id}] {each.origin} at {span} of {each.source}: {each.text}"))


def pin(
    opening: Opening,
    filters: Filters,
    remove: Annotated[bool, Option("--remove", help="Take the pin back.")] = False,
    as_json: options.Json = False,
) -> None:
    """Protect a span or a source from the budget and from forget."""

    with opening.memory() as memory:
        spans = memory.pin(remove=remove, **filters.arguments())
    print_stretches("unpinned" if remove else "pinned", spans, as_json)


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
    from mmmem.ingest.cached import cached_memories_of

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
