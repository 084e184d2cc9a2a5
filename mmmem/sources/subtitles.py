"""Subtitles from files beside a recording, or from a track in it, as passages."""

import html
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import av
import pysubs2
from av.stream import Disposition

from mmmem.errors import InputError, first_line
from mmmem.io.sentences import as_sentences
from mmmem.io.tables import as_text
from mmmem.sources.container import open_media
from mmmem.types import Passage

log = logging.getLogger(__name__)

_TAG = re.compile(
    r"</?(?:[bius]|c|em|strong|ruby|rt)(?:\.[\w.-]+)?>|</(?:font|span|v|lang)>"
    r"|<(?:font|span)(?:\s[^<>]*)?>|<(?:v|lang)(?:\.[\w.-]+)?\s[^<>]*>"
    r"|<\d[\d:]*\.\d{3}>|\{\\[a-z\d][^{}]*\}|\{y:[bius]\}",
    re.IGNORECASE,
)
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,12};")
_ASS_OVERRIDE, _ASS_DRAWING = re.compile(r"\{[^{}]*\}"), re.compile(r"\{[^{}]*\\p[1-9]")
# A Windows path comes first, so that its folders are not taken for escapes.
_ASS_ESCAPE = re.compile(r"\b[A-Za-z]:(?:\\(?!N[^a-z])[^\s\\]*)+|\\[nNh]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_JOINED_SECONDS = 0.05
MAX_FILE_BYTES = 20_000_000
_READ_ERRORS = OSError, ValueError, LookupError, RuntimeError, ParseError, pysubs2.Pysubs2Error
_LANGUAGE = re.compile(r"(?!sdh|cc|und)[a-z]{2,3}(?:[-_](?:[a-z]{2}|han[st]|\d{3}))?(?![a-z0-9])")
_TEXT_CODECS = {"ass", "ssa", "subrip", "srt", "mov_text", "webvtt", "text"}
_WEBVTT_CUE = re.compile(r"^[\d:.,]+[ \t]*-->.*(?:\n.+)*", re.MULTILINE)
# The parser writes line breaks as \N, which a text may hold itself.
_BACKSLASH = "\ue05c"


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def tagged_text(text: str) -> str:
    """Strips the markup of SRT, WebVTT and their like, in which `x<y` and `{a, b}` are text."""
    bare = _TAG.sub("", _LINE_BREAK.sub("\n", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), bare)


def ass_text(text: str) -> str:
    if _ASS_DRAWING.search(text):
        return ""
    escapes = {r"\n": "\n", r"\N": "\n", r"\h": " "}
    bare = _TAG.sub("", _ASS_OVERRIDE.sub("", text))
    return _ASS_ESCAPE.sub(lambda found: escapes.get(found[0], found[0]), bare)


def is_telemetry(cues: Sequence[Cue]) -> bool:
    """Drones, dashcams and recorders write one line over and over, with other numbers in it."""
    texts = [cue.text for cue in cues if cue.text.strip()]
    if not texts:
        return False
    numbers = sum(len(_NUMBER.findall(text)) for text in texts) / len(texts)
    forms = Counter("".join(re.findall(r"[^\W\d_]{3,}", text)) for text in texts)
    is_a_form = sum(count for _, count in forms.most_common(3) if count > 1) >= 0.8 * len(texts)
    is_too_quick = len(texts) > 4 * max(1, cues[-1].end - cues[0].start)  # for anyone to read
    return (is_a_form and numbers >= (1 if is_too_quick else 3)) or numbers >= 10


def passages_of(cues: Sequence[Cue], language: str | None) -> list[Passage]:
    """Joins cues into sentences, without the lines that roll-up captions repeat."""
    ordered = sorted(dict.fromkeys(each for each in cues if each.end >= 0), key=lambda c: c[:2])
    lines = [[" ".join(e.split()) for e in cue.text.splitlines() if e.strip()] for cue in ordered]
    rolled = [0] + [
        _rolled_on(*pair) if later.start <= earlier.end + _JOINED_SECONDS else 0
        for (earlier, later), pair in zip(pairwise(ordered), pairwise(lines), strict=True)
    ]
    # People repeat themselves, so lines count as rolled on only in a file that keeps rolling.
    scrolls = sum(1 for n in range(1, len(lines)) if rolled[n] and lines[n] != lines[n - 1])
    is_rolling = scrolls >= 0.4 * (len(ordered) - 1)
    passages = []
    for cue, own, count in zip(ordered, lines, rolled, strict=False):
        if text := " ".join(own[count if is_rolling else 0 :]):
            passages.append(Passage(max(0, cue.start), max(cue[:2]), text, "subtitle", language))
    return as_sentences(passages)


def _rolled_on(earlier: list[str], later: list[str]) -> int:
    """How many of the first lines of `later` are the last lines of `earlier`."""
    most = min(len(earlier), len(later), 4)
    return next((count for count in range(most, 0, -1) if earlier[-count:] == later[:count]), 0)


@dataclass(frozen=True)
class Subtitles:
    passages: list[Passage]
    are_whole: bool
    """Forced subtitles give only the foreign lines, so the rest must still be transcribed."""

    def has_words(self) -> bool:
        return self.are_whole or bool(self.passages)


def subtitles_in(files: Mapping[Path, list[str]]) -> Subtitles:
    """Reads subtitle files, each given with the tags in its name, such as a language."""
    passages: list[Passage] = []
    are_whole = False
    for file, tags in files.items():
        language = next((found[0] for tag in tags if (found := _LANGUAGE.match(tag))), None)
        try:
            cues = _read(file)
        except InputError as error:
            log.warning("%s is left out: %s", file, error)
            continue
        if not is_telemetry(cues) and (own := passages_of(cues, language)):
            passages, are_whole = passages + own, are_whole or "forced" not in tags
    return Subtitles(sorted(dict.fromkeys(passages), key=lambda each: each.start), are_whole)


def _read(file: Path) -> list[Cue]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
        text = as_text(file.read_bytes())
        cues = list(_cues("\n".join([*text.lstrip("\ufeff").splitlines(), ""])))
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise InputError(f"it is not SRT, WebVTT, ASS or TTML ({first_line(error)})") from None
    if not cues:
        raise InputError("it has no cues")
    return cues


def _cues(text: str) -> Iterator[Cue]:
    if text.lstrip().startswith("WEBVTT"):  # the parser takes notes and cue names for text
        text = "\n\n".join(["WEBVTT", *_WEBVTT_CUE.findall(text), ""])
    kind = pysubs2.formats.autodetect_format(text[:10_000])
    if kind in ("ass", "ssa"):
        events = pysubs2.SSAFile.from_string(text, kind).events
        lines = ((each, ass_text(each.text)) for each in events if not each.is_comment)
    else:
        shielded = text.replace("\\", _BACKSLASH)
        events = pysubs2.SSAFile.from_string(shielded, kind, keep_html_tags=True).events
        texts = (each.text.replace(r"\N", "\n").replace(_BACKSLASH, "\\") for each in events)
        lines = (pair for pair in zip(events, map(tagged_text, texts), strict=True))
    return (Cue(event.start / 1000, event.end / 1000, words) for event, words in lines)


def embedded_subtitles(path: Path, origin: Callable[[], float | None]) -> Subtitles:
    """Reads only the best subtitle track that holds text, since a film may have thirty."""
    with open_media(path) as container:
        tracks: list[Any] = [
            each
            for each in container.streams.subtitles
            if each.codec_context is not None and each.codec_context.name in _TEXT_CODECS
        ]
        tracks.sort(key=lambda e: (_is_whole(e), e.disposition & Disposition.default), reverse=True)
        indices = [each.index for each in tracks]
    for index in indices:
        with open_media(path) as container:
            track = container.streams[index]
            cues = list(_cues_of_track(container, track, origin() or 0))
            language = track.language if _LANGUAGE.fullmatch(track.language or "") else None
            if not is_telemetry(cues) and (passages := passages_of(cues, language)):
                return Subtitles(passages, _is_whole(track))
    return Subtitles([], False)


def _cues_of_track(container: Any, track: Any, origin: float) -> Iterator[Cue]:
    codec = track.codec_context.name
    with suppress(av.FFmpegError):  # the video decoder reports damage
        for packet in container.demux(track):
            if packet.pts is None or not packet.size:
                continue
            # FFmpeg's decoders would take words for markup, so the packets are read as they are.
            content = bytes(packet)
            if codec == "mov_text":
                content = content[2 : 2 + int.from_bytes(content[:2])]
            text = content.decode(errors="replace")
            is_ass = codec in ("ass", "ssa")  # its ninth field is the text
            start = float(packet.pts * packet.time_base) - origin
            end = start + float((packet.duration or 0) * packet.time_base)
            words = ass_text(text.split(",", 8)[-1]) if is_ass else tagged_text(text)
            yield Cue(round(start, 3), round(end, 3), words)


def _is_whole(track: Any) -> bool:
    return not track.disposition & Disposition.forced
