import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mmmem.cli import options
from mmmem.cli.groups import Filters, Opening
from mmmem.cli.output import write_result
from mmmem.progress import busy

if TYPE_CHECKING:
    from mmmem.values import Summary

log = logging.getLogger(__name__)


def summarize(
    opening: Opening,
    filters: Filters,
    format_name: Annotated[
        str | None, Option("--format", metavar="NAME", help="md, json or vtt; else by --out.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write it here, with its pictures beside it.")
    ] = None,
    chapters: Annotated[int | None, Option(min=1, metavar="N", help="For each source.")] = None,
    write: Annotated[
        bool, Option("--write", help="The video-LLM words the titles and the summary.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Give chapters and a summary, with key pictures."""
    from mmmem.editing.originals import check_is_no_source
    from mmmem.summaries.formats import as_chapter_track, as_markdown

    name = (
        "json"
        if as_json
        else {"markdown": "md", "webvtt": "vtt"}.get(format_name or "", format_name)
    )
    kind = options.chosen_format(name, out, ("md", "json", "vtt"))
    with opening.memory(will_ask=write) as memory, busy("Summarising"):
        check_is_no_source(memory.store, out)
        summary = memory.summarize(chapters, write=write, **filters.arguments())
    if not summary.text:
        log.warning("There are no captions or words to sum up; --preset default writes captions")
    if kind == "vtt":
        write_result(as_chapter_track(summary), out)
        return
    pictures, beside = _pictures_beside(summary, out) if out else ([], {})
    if kind == "md":
        write_result(as_markdown(summary, pictures), out, beside=beside)
        return
    result = summary.to_json()
    for chapter, picture in zip(result["chapters"], pictures, strict=False):
        chapter["picture_file"] = picture
    write_result(json.dumps(result, indent=2) + "\n", out, beside=beside)


def _pictures_beside(summary: "Summary", out: Path) -> tuple[list[str | None], dict[Path, bytes]]:
    """The path of each chapter's from the summary's folder, and the files to write."""
    paths: list[str | None] = []
    files = {}
    for number, chapter in enumerate(summary.chapters, 1):
        path = f"{out.stem}-pictures/{number:02}.jpg"
        paths.append(path if chapter.picture else None)
        if chapter.picture:
            files[out.parent / path] = chapter.picture.jpeg
    return paths, files
