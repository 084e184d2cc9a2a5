"""Cuts a span out of its file, or out of the keyframes where there is none."""

import logging
from collections.abc import Iterable
from pathlib import Path

from mmmem.editing.originals import check_is_no_source
from mmmem.editing.spans import Stretch
from mmmem.errors import InputError
from mmmem.sources.audio_file import AudioFile
from mmmem.sources.cutting import RATE, write_clip
from mmmem.sources.media_file import MediaFile
from mmmem.sources.sound import Samples, sound_of
from mmmem.sources.video_file import VideoFile
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Frame

log = logging.getLogger(__name__)

_FASTEST, _LONGEST_SIDE, _LOOK_BACK_SECONDS = 60, 4096, 30


def clip(store: Store, span: Stretch, path: Path) -> None:
    stream, start, end = span
    if end <= start:
        raise InputError("a clip needs some length; give a later end")
    if any(a < end and start < b for a, b in store.marks.of(stream.id, "forgotten")):
        raise InputError(f"part of {span} has been forgotten; choose another span")
    check_is_no_source(store, path)
    if path.exists():
        raise InputError(f"{path} exists; delete it, or name another file")
    frames: Iterable[Frame]
    sound: Iterable[tuple[int, Samples]] = ()
    if file := own_file(stream):
        frames = file.frames(
            _FASTEST,
            _LONGEST_SIDE,
            start - _LOOK_BACK_SECONDS if start > _LOOK_BACK_SECONDS else None,
        )
        sound = sound_of(file.path, file.origin(), RATE, "stereo")
    else:
        log.warning(
            "The recording of %s is not at hand, so the clip shows its keyframes", stream.name
        )
        sql = "SELECT max(time) FROM keyframes WHERE stream = ? AND time <= ?"
        since = store.database.value(sql, stream.id, start) or start
        frames = (frame for *_, frame in store.keyframes.frames(stream.id, since, end))
    write_clip(path, frames, sound, start, end)


def own_file(stream: Stream) -> VideoFile | AudioFile | None:
    """By its content, since a memory from someone else may name any file here."""
    if not (stream.path and Path(stream.path).is_file()):
        return None
    if MediaFile(path := Path(stream.path)).fingerprint() != stream.fingerprint:
        return None
    return VideoFile(path) if stream.frames_seen else AudioFile(path)
