import logging
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mmmem.cli import options
from mmmem.cli.output import asking, print_json
from mmmem.errors import StoreError, name_some
from mmmem.io.paths import cache_folder
from mmmem.io.terminal import one_line

if TYPE_CHECKING:
    from mmmem.store.cache import Entry

log = logging.getLogger(__name__)


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete all that it holds.")] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """List or clear the cache, which holds the memories of bare files."""
    from mmmem.store.cache import bound, entries

    most = bound()
    if clear:
        _clear(entries(), yes)
    rows = [_facts(entry) for entry in reversed(entries())]
    size = sum(row["bytes"] for row in rows)
    if as_json:
        print_json({"path": str(cache_folder()), "bytes": size, "bound": most, "entries": rows})
        return
    print(one_line(f"{cache_folder()} holds {size / 1e6:,.1f} of {most / 1e6:,.0f} MB"))
    for row in rows:
        what = ", ".join(row["sources"]) or row["kind"]
        edits = " (edited, so it is kept)" * row["edited"]
        print(one_line(f"{row['bytes'] / 1e6:9,.1f} MB  {row['used'][:10]}  {what}{edits}"))


def _facts(entry: "Entry") -> dict[str, Any]:
    from mmmem.store.cache import PARTS

    return {
        "kind": PARTS.get(entry.kind, "memory"),
        "path": str(entry.path),
        "sources": entry.sources(),
        "bytes": entry.bytes,
        "used": datetime.fromtimestamp(entry.used).astimezone().isoformat("T", "seconds"),
        "edited": entry.has_edits(),
    }


def _clear(held: list["Entry"], yes: bool) -> None:
    from mmmem.store.cache import remove_stale_links

    if edited := [name for entry in held if entry.has_edits() for name in entry.sources()]:
        edits = f"the notes, pins or forgotten spans of {name_some(edited)}"
        asking(yes)(f"clearing the cache would remove {edits}")
    in_use = [entry for entry in held if not entry.remove()]
    remove_stale_links()
    if in_use:
        names = [name for entry in in_use for name in entry.sources() or [entry.path.name]]
        raise StoreError(f"{name_some(names)} is in use, and stays; run it again afterwards")
    log.info("Cleared %.1f MB", sum(entry.bytes for entry in held) / 1e6)
