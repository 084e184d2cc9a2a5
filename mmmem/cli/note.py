import logging
from typing import Annotated

from typer import Argument, Option

from mmmem.cli import options
from mmmem.cli.groups import Opening
from mmmem.cli.output import print_json
from mmmem.clock import format_seconds
from mmmem.errors import InputError
from mmmem.plain_text import one_line
from mmmem.progress import busy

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
    from mmmem.recall.query import checked_text, filter_query

    filter_query(at, until)
    text = text if text is None else checked_text(text, "note")
    with opening.memory() as memory, busy("Working"):
        # Whatever is refused comes before whatever changes the memory.
        if remove is not None and text is not None and not memory.store.passages.is_note(remove):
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
