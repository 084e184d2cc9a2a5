"""The commands that edit a time range of a memory: note, pin and forget."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError, UnconfirmedError
from mmmem.io.terminal import busy, one_line
from mmmem.io.times import format_seconds

log = logging.getLogger(__name__)


def note(
    opening: options.Opening,
    text: Annotated[
        str | None, Argument(metavar="TEXT", help="The fact. Without it, notes are listed.")
    ] = None,
    at: Annotated[str | None, Option(metavar="T", help="Its time; else the source's end.")] = None,
    until: Annotated[str | None, Option(metavar="T", help="Its end time.")] = None,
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
        # All checks come first, so that a refused command changes nothing.
        if remove is not None and text is not None and not memory.store.texts.is_note(remove):
            raise InputError(f"there is no note {remove}; `mmmem note TARGET` lists them")
        memory.store.streams.chosen([source] if source else [])
        if text is not None:
            notes = [memory.note(text, at, until=until, source=source, correct=correct)]
            if opening.path.is_file():
                log.info("It is kept in the cache; `ingest --memory` makes a memory that lasts")
        if remove is not None:
            memory.remove_note(remove)
        if text is None:
            notes = [t for t in memory.texts(source=source) if t.origin in ("note", "correction")]
    if as_json:
        output.print_json({"notes": [each.to_json() for each in notes]})
        return
    for each in notes:
        times = "-".join(dict.fromkeys(map(format_seconds, (each.start, each.end))))
        print(one_line(f"[{each.id}] {each.origin} at {times} of {each.source}: {each.text}"))


def pin(
    opening: options.Opening,
    filters: options.Filters,
    remove: Annotated[bool, Option("--remove", help="Take the pin back.")] = False,
    as_json: options.Json = False,
) -> None:
    """Protect a time range or a source from eviction and from forget."""
    with opening.memory() as memory:
        ranges = memory.pin(remove=remove, **filters.arguments())
    output.print_time_ranges("unpinned" if remove else "pinned", ranges, as_json)


def forget(
    opening: options.Opening,
    filters: options.Filters,
    yes: options.Yes = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove a time range, or a whole --source, for good. The recording is left as it is."""
    confirm = partial(_report_only, as_json) if dry_run else output.asking(yes, unattended=True)
    ranges = []
    for target, chosen in _targets(opening.path, filters):
        with replace(opening, target=str(target)).memory() as memory, busy("Forgetting"):
            try:
                ranges += memory.forget(confirm=confirm, **chosen.arguments())
            except UnconfirmedError:
                if dry_run:
                    return
                raise
    output.print_time_ranges("forgotten", ranges, as_json)


def _targets(path: Path, filters: options.Filters) -> Iterator[tuple[Path, options.Filters]]:
    """Yields what to open. Cached memories outlast their file, and spare it an ingest."""
    from mmmem.ingest.cached import cached_memories_of

    is_whole = filters.after is None and filters.before is None
    is_cached = False
    if not path.exists() or (is_whole and path.is_file() and filters.source == [path.name]):
        for folder in cached_memories_of(path):
            is_cached = True
            yield folder, replace(filters, source=[str(path)])
            if not is_whole:  # forgetting a time range reaches the recording's other memories too
                break
    if not is_cached:
        yield path, filters


def _report_only(as_json: bool, removal: str) -> bool:
    sentence = removal[0].upper() + removal[1:]
    output.print_json({"removal": sentence}) if as_json else print(one_line(sentence))
    return False
