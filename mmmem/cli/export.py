from pathlib import Path
from typing import Annotated, get_args

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import write_result
from mmmem.errors import InputError


def export(
    opening: Opening,
    filters: Filters,
    format_name: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="jsonl, csv, srt or vtt; else by --out."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write it here.")] = None,
    origins: Annotated[
        list[str] | None,
        Option(
            "--origin",
            metavar="NAME",
            help="Only caption, speech, subtitle, screen, note or correction; repeatable.",
        ),
    ] = None,
) -> None:
    """Write the text memory as JSON lines, CSV or subtitles."""
    from mmmem.editing.originals import check_is_no_source
    from mmmem.summaries.formats import EXPORTS
    from mmmem.values import Origin

    kind = options.chosen_format(format_name, out, tuple(EXPORTS))
    if unknown := set(origins or ()) - set(known := get_args(Origin)):
        raise InputError(f"there is no origin {unknown.pop()!r}; choose from {', '.join(known)}")
    with opening.memory() as memory:
        check_is_no_source(memory.store, out)
        texts = memory.texts(**filters.arguments())
    if not origins and kind in ("srt", "vtt"):  # subtitles are of what is said, if anything is
        origins = sorted({each.origin for each in texts} & {"speech", "subtitle"})
    chosen = [each for each in texts if not origins or each.origin in origins]
    # Excel reads UTF-8 only after a byte-order mark.
    write_result(EXPORTS[kind](chosen), out, "utf-8-sig" if kind == "csv" else "utf-8")
