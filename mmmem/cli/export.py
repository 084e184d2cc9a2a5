"""The commands that write out what a memory holds."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, get_args

from typer import Argument, Option

from mmmem.cli import options, output
from mmmem.errors import InputError
from mmmem.io.terminal import busy

log = logging.getLogger(__name__)


def export(
    opening: options.Opening,
    filters: options.Filters,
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
    from mmmem.store.clips import check_is_no_source
    from mmmem.types import Origin
    from mmmem.viz.documents import EXPORTS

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
    output.write_result(EXPORTS[kind](chosen), out, "utf-8-sig" if kind == "csv" else "utf-8")


def summarize(
    opening: options.Opening,
    filters: options.Filters,
    format_name: Annotated[
        str | None, Option("--format", metavar="NAME", help="md, json or vtt; else by --out.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write it here, with its images beside it.")
    ] = None,
    chapters: Annotated[int | None, Option(min=1, metavar="N", help="For each source.")] = None,
    write: Annotated[
        bool, Option("--write", help="The video-LLM writes the titles and the summary.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Give chapters and a summary, with a keyframe for each chapter."""
    from mmmem.store.clips import check_is_no_source
    from mmmem.viz.documents import as_chapter_track, as_markdown

    name = {"markdown": "md", "webvtt": "vtt"}.get(format_name or "", format_name)
    kind = options.chosen_format("json" if as_json else name, out, ("md", "json", "vtt"))
    with opening.memory(will_ask=write) as memory, busy("Summarising"):
        check_is_no_source(memory.store, out)
        summary = memory.summarize(chapters, write=write, **filters.arguments())
    if not summary.text:
        log.warning("There are no captions or words to sum up; --preset default writes captions")
    if kind == "vtt":
        output.write_result(as_chapter_track(summary), out)
        return
    images: list[str | None] = []
    beside = {}
    if out:
        for number, each in enumerate(summary.chapters, 1):
            path = f"{out.stem}-pictures/{number:02}.jpg"
            images.append(path if each.picture else None)
            if each.picture:
                beside[out.parent / path] = each.picture.jpeg
    if kind == "md":
        output.write_result(as_markdown(summary, images), out, beside=beside)
        return
    result = summary.to_json()
    for chapter, image in zip(result["chapters"], images, strict=False):
        chapter["picture_file"] = image
    output.write_result(json.dumps(result, indent=2) + "\n", out, beside=beside)


def clip(
    opening: options.Opening,
    filters: options.Filters,
    text: Annotated[
        str | None, Argument(metavar="TEXT", help="Cut the moment that a search finds first.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="FILE", help="An .mp4, .mov, .mkv, .webm, .m4a, .mp3 or .wav file.")
    ] = Path("clip.mp4"),
    margin: Annotated[
        float, Option(min=0, max=3600, metavar="S", help="Seconds around what a search finds.")
    ] = 1,
) -> None:
    """Cut a moment, or the time range between --after and --before, to a file."""
    if text is None and filters.after is None and filters.before is None:
        raise InputError("give a text to search for, or a time range with --after and --before")
    with opening.memory() as memory, busy("Cutting"):
        moment = None
        if text is not None:
            if not (found := memory.search(text, 1, **filters.arguments())):
                raise InputError("nothing matches that text; try other words, or a time range")
            moment = replace(found[0], start=found[0].start - margin, end=found[0].end + margin)
        saved = memory.clip(out, moment, **filters.arguments())
    log.info("Saved %s as %s", saved, out)
