"""Subtitles from files beside a recording, or else from a track in it."""

import html
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import pysubs2
from av.stream import Disposition
from charset_normalizer import CharsetMatch, from_bytes

from mmmem.errors import InputError, first_line
from mmmem.sources.container import open_media
from mmmem.sources.sentences import as_sentences
from mmmem.values import Passage

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 20_000_000
_SUFFIXES = ".srt", ".vtt", ".ass", ".ssa"
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp932", "cp949"]
_ENCODINGS += [f"cp{number}" for number in range(1250, 1257)]
_TAG = r"[a-z]{2,3}(?:[-_][a-z0-9]{2,4})?|[a-z]+(?:ish|ese|ian)|french|german|forced|default|auto"
_LANGUAGE = re.compile(r"(?!sdh|cc|und)[a-z]{2,3}(?:[-_][a-z0-9]{2,4})?")
_TEXT_CODECS = {"ass", "ssa", "subrip", "srt", "mov_text", "webvtt", "text"}
_WEBVTT_CUE = re.compile(r"^.*-->.*(?:\n.+)*", re.MULTILINE)
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|<\d[\d:.]*>")


@dataclass(frozen=True)
class Subtitles:
    passages: list[Passage]
    are_whole: bool
    """Forced subtitles give only the foreign lines, so the rest must still be heard."""


def subtitles_of(path: Path, origin: float | None) -> Subtitles:
    found = list(_beside(path)) or list(_embedded(path, origin))
    passages = dict.fromkeys(passage for each in found for passage in each.passages)
    in_order = sorted(passages, key=lambda passage: passage.start)
    return Subtitles(in_order, any(each.are_whole and each.passages for each in found))


def is_subtitle_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def subtitle_files(path: Path) -> dict[Path, list[str]]:
    """With their tags: `talk.mp4.srt` and `talk.en.forced.srt`, but not `talk.part2.srt`."""
    stem, suffix = (re.escape(part.lower()) for part in (path.stem, path.suffix))
    own = re.compile(rf"{stem}(?:{suffix})?((?:\.(?:{_TAG}))*)")
    return {
        file: named[1].split(".")
        for file in sorted(path.parent.glob("*"))
        if is_subtitle_file(file) and (named := own.fullmatch(file.stem.lower()))
    }


def _beside(path: Path) -> Iterator[Subtitles]:
    for file, tags in subtitle_files(path).items():
        language = next(filter(_LANGUAGE.fullmatch, tags), None)
        try:
            yield Subtitles(_passages(_read(file), language), "forced" not in tags)
        except InputError as error:
            log.warning("%s is left out: %s", file, error)


def _read(file: Path) -> list[pysubs2.SSAEvent]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
        readings = from_bytes(file.read_bytes(), cp_isolation=_ENCODINGS)
        text = str(min(readings, key=_oddness, default="")).lstrip("\ufeff")
        text = "\n".join([*text.splitlines(), ""])
        if text.lstrip().startswith("WEBVTT"):  # the parser takes notes and cue names for text
            text = "\n\n".join(["WEBVTT", *_WEBVTT_CUE.findall(text), ""])
        cues = pysubs2.SSAFile.from_string(text).events
    except InputError:
        raise
    except (OSError, ValueError, LookupError, pysubs2.Pysubs2Error) as error:
        raise InputError(f"it is not SRT, WebVTT or ASS ({first_line(error)})") from None
    if not cues:
        raise InputError("it has no cues")
    return cues


def _oddness(reading: CharsetMatch) -> tuple[bool, float, float, bool]:
    """French reads as well in the Central European code page as in its own."""
    name = reading.encoding
    return not name.startswith("utf"), reading.chaos, -reading.coherence, name != "cp1252"


def _embedded(path: Path, origin: float | None) -> Iterator[Subtitles]:
    """One track: a film may have thirty."""
    with open_media(path) as container:
        tracks: list[Any] = [
            each
            for each in container.streams.subtitles
            if each.codec_context is not None and each.codec_context.name in _TEXT_CODECS
        ]
        if not tracks:
            return
        track = max(
            tracks, key=lambda each: (_is_whole(each), each.disposition & Disposition.default)
        )
        cues = []
        with suppress(av.FFmpegError):  # the picture's reader tells of damage
            for packet in container.demux(track):
                if packet.pts is not None and packet.size:
                    start = float(packet.pts * packet.time_base) - (origin or 0)
                    end = start + float((packet.duration or 0) * packet.time_base)
                    # FFmpeg gives each format as a line of ASS, whose ninth field is the text.
                    lines = (each.ass.decode(errors="replace") for each in packet.decode())
                    text = r"\N".join(line.split(",", 8)[-1] for line in lines)
                    cues.append(pysubs2.SSAEvent(round(start * 1000), round(end * 1000), text))
        language = track.language if _LANGUAGE.fullmatch(track.language or "") else None
        if passages := _passages(cues, language):
            yield Subtitles(passages, _is_whole(track))


def _is_whole(track: Any) -> bool:
    return not track.disposition & Disposition.forced


def _passages(cues: Iterable[pysubs2.SSAEvent], language: str | None) -> list[Passage]:
    """Without markup, and without the lines that roll on from the last cue."""
    passages: list[Passage] = []
    shown: list[str] = []
    shown_until = -1.0
    for cue in sorted(cue for cue in cues if cue.end >= 0 and cue.is_text):
        start, end = max(0, cue.start / 1000), max(cue.start, cue.end) / 1000
        lines = html.unescape(_MARKUP.sub("", cue.plaintext)).splitlines()
        lines = [" ".join(line.split()) for line in lines]
        text = " ".join(each for each in lines if each not in shown or start > shown_until + 0.05)
        shown, shown_until = lines, end
        if text := text.strip():
            passages.append(Passage(start, end, text, "subtitle", language))
    return as_sentences(passages)
