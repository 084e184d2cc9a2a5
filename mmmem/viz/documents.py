"""Exports passages and summaries as text files. Each format escapes the untrusted text."""

import csv
import html
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from urllib.parse import quote

from mmmem.errors import InputError
from mmmem.io.terminal import escaped_for_json
from mmmem.io.times import format_seconds
from mmmem.types import Passage, Summary

_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&!$]")
_QUOTED_AS = {"screen": "On screen", "note": "Note"}


def as_markdown(summary: Summary, images: Sequence[str | None] = ()) -> str:
    """`images` holds the path of each chapter's image, if it has one."""
    sources = dict.fromkeys(chapter.source for chapter in summary.chapters)
    title = _escaped(", ".join(sources)) or "Nothing is recorded"
    lines = [f"# {title}", "", _escaped(summary.text)]
    for number, chapter in enumerate(summary.chapters):
        of_source = f" of {_escaped(chapter.source)}" * (len(sources) > 1)
        heading = f"## {format_seconds(chapter.start)}{of_source} {_escaped(chapter.title)}"
        lines += ["", heading, ""]
        if images and (image := images[number]):
            lines += [f"![]({quote(image)})", ""]
        for entry in *chapter.seen, *chapter.heard:
            label = "Heard at " * (entry in chapter.heard)
            times = ", ".join("-".join(map(format_seconds, span)) for span in entry.spans)
            lines.append(f"- {label}{times}: {_escaped(entry.text)}")
        for each in chapter.said:
            origin, text = _QUOTED_AS.get(each.origin, "Said"), each.text.replace("\n", " / ")
            lines.append(f'- {origin} at {format_seconds(each.start)}: "{_escaped(text)}"')
    return "\n".join(lines).rstrip() + "\n"


def as_chapter_track(summary: Summary) -> str:
    chapters = summary.chapters
    return as_vtt([Passage(c.start, c.end, c.title, "caption", source=c.source) for c in chapters])


def as_vtt(passages: Sequence[Passage]) -> str:
    return "WEBVTT\n\n" + _cues(passages, ".", lambda text: html.escape(text, quote=False))


def as_srt(passages: Sequence[Passage]) -> str:
    """SRT has no escapes, so a space breaks up what a player would take for a tag or a time."""
    return _cues(passages, ",", lambda text: re.sub(r"([<{]|--(?=>))(?=\S)", r"\1 ", text))


def as_json_lines(passages: Sequence[Passage]) -> str:
    lines = (json.dumps(each.to_json(), ensure_ascii=False) for each in passages)
    return "".join(escaped_for_json(line) + "\n" for line in lines)


def as_csv(passages: Sequence[Passage]) -> str:
    file = io.StringIO()
    rows = csv.writer(file, lineterminator="\n")
    rows.writerow(column.name for column in fields(Passage))
    rows.writerows(map(_without_formula, each.to_json().values()) for each in passages)
    return file.getvalue()


EXPORTS: dict[str, Callable[[Sequence[Passage]], str]] = {
    "jsonl": as_json_lines,
    "csv": as_csv,
    "srt": as_srt,
    "vtt": as_vtt,
}


def _cues(passages: Sequence[Passage], decimal: str, escaped: Callable[[str], str]) -> str:
    if len({each.source for each in passages}) > 1:
        raise InputError("a subtitle file fits one source; name it with --source")
    cues = []
    for number, each in enumerate(passages, 1):
        end = each.end if each.end > each.start else each.start + 2  # long enough to be read
        times = " --> ".join(_timestamp(time, decimal) for time in (each.start, end))
        text = "\n".join(line for line in escaped(each.text).splitlines() if line.strip())
        cues.append(f"{number}\n{times}\n{text}\n\n")
    return "".join(cues)


def _timestamp(seconds: float, decimal: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal}{milliseconds:03}"


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _without_formula(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
