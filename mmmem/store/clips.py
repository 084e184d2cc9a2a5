"""Cuts a time range out of its recording, or out of the keyframes if that is missing."""

import logging
from collections.abc import Iterable
from pathlib import Path

from mmmem.errors import InputError
from mmmem.sources.clips import played_from, write_clip
from mmmem.sources.library import Library
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sound import Samples
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.types import Frame

log = logging.getLogger(__name__)

_MAX_FPS, _LONGEST_SIDE, _LOOK_BACK_SECONDS = 60, 4096, 30


def clip(store: Store, span: Stretch, path: Path) -> None:
    stream, start, end = span
    if end <= start:
        raise InputError("a clip needs some length; give a later end")
    forgotten = store.marks.of(stream.id, "forgotten")
    if any(a < end and start < b for a, b in forgotten):
        raise InputError(f"part of {span} has been forgotten; choose another time range")
    check_is_no_source(store, path)
    if path.exists():
        raise InputError(f"{path} exists; delete it, or name another file")
    frames: Iterable[Frame]
    sound: Iterable[tuple[int, Samples]] = ()
    if file := store.files.recording_of(stream):
        frames, sound = played_from(file, start, _MAX_FPS, _LONGEST_SIDE, _LOOK_BACK_SECONDS)
        # A cut upload lacks the frames just after a range, and an earlier one must not stand in.
        resumed = max((b for _, b in forgotten if b <= start), default=0)
        frames = (each for each in frames if each.time + each.duration > resumed)
    else:
        message = "The recording of %s is not at hand, so the clip shows its keyframes"
        log.warning(message, stream.name)
        frames = store.keyframes.frames_during(span)
    write_clip(path, frames, sound, start, end)


def check_is_no_source(store: Store, out: Path | None) -> None:
    """Refuses an output that would overwrite a source of the memory, or a source's subtitles."""
    if out is None or not out.is_file():
        return
    out, streams = out.resolve(), store.streams
    for file in out, *_subtitled_by(out):
        # The content is compared too, since a stream keeps the path of one copy only.
        if streams.at_path(str(file)) or streams.with_fingerprint(MediaFile(file).fingerprint()):
            raise InputError(f"{out} is a source of this memory; name another file")


def _subtitled_by(file: Path) -> list[Path]:
    library, name = Library(), file.name.lower()
    namesakes = (each for each in file.parent.iterdir() if name.startswith(each.stem.lower()))
    return [each for each in namesakes if each.is_file() and file in library.subtitle_files(each)]
