"""A file's sound as mono samples, on the clock of its picture."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from mmmem.errors import SourceError
from mmmem.sources.container import open_media
from mmmem.sources.damage import Damage
from mmmem.sources.decoding import steady_packets
from mmmem.sources.downmix import as_mono
from mmmem.values import SAMPLE_RATE

Samples = NDArray[np.float32]
_DRIFT = SAMPLE_RATE // 5
_WITHOUT_OVERLOAD = {"rematrix_maxval": "1"}
_ASIDES = Disposition.comment | Disposition.visual_impaired


def main_sound(container: InputContainer) -> Any:
    """The track that a player would take, or None."""
    return max(
        _decodable(container),
        key=lambda each: (not each.disposition & _ASIDES, each.disposition & Disposition.default),
        default=None,
    )


def sound_tracks(path: Path) -> list[int]:
    """The index of the main track, and then of each other that is not marked as a dub."""
    with open_media(path) as container:
        if (main := main_sound(container)) is None:
            return []
        others = (each for each in _decodable(container) if each.index != main.index)
        return [main.index, *(each.index for each in others if not _is_a_dub(each, main))]


def _decodable(container: InputContainer) -> list[Any]:
    return [each for each in container.streams.audio if each.codec_context is not None]


def _is_a_dub(track: Any, main: Any) -> bool:
    languages = {track.language, main.language} - {None, "und"}
    is_marked = len(languages) > 1 or track.disposition & Disposition.dub
    return bool(is_marked and not track.disposition & _ASIDES)


def sound_of(
    path: Path,
    origin: float | None,
    rate: int = SAMPLE_RATE,
    layout: str = "mono",
    track: int | None = None,
) -> Iterator[tuple[int, Samples]]:
    """Pieces in order, each with the number of its first sample. Channels are interleaved.

    `origin` is the stamp of time 0; without it, the main track's own start is. Without the index
    of a `track`, it is the main one.
    """
    if origin is None and track is not None:
        origin = next((stamp for stamp, _ in _decoded(path, rate, None, None)), None)
    decoded = _decoded(path, rate, None if layout == "mono" else layout, track)
    pieces = _timed(decoded, origin, rate)
    return as_mono(pieces) if layout == "mono" else ((at, each.ravel()) for at, each in pieces)


def _timed(
    decoded: Iterator[tuple[float | None, Samples]], origin: float | None, rate: int
) -> Iterator[tuple[int, Samples]]:
    position = 0
    for stamp, samples in decoded:
        origin = stamp if origin is None else origin
        due = position if stamp is None or origin is None else round((stamp - origin) * rate)
        if due >= position - _DRIFT:  # else it lies before the picture, or was heard already
            position = due if due > position + _DRIFT else position
            yield position, samples
            position += len(samples)


def in_blocks(pieces: Iterator[tuple[int, Samples]], size: int) -> Iterator[tuple[int, Samples]]:
    """Whole blocks of mono sound, with their numbers. Those with no sound at all are left out."""
    number, block = -1, np.zeros(size, np.float32)
    for position, samples in pieces:
        while len(samples):
            due, offset = divmod(position, size)
            if due != number:
                if number >= 0:
                    yield number, block
                number, block = due, np.zeros(size, np.float32)
            head, samples = samples[: size - offset], samples[size - offset :]
            block[offset : offset + len(head)] = head
            position += len(head)
    if number >= 0:
        yield number, block


def _decoded(
    path: Path, rate: int, layout: str | None, index: int | None
) -> Iterator[tuple[float | None, Samples]]:
    """Each piece is [samples, channels]. Without a `layout`, it has the track's own channels."""
    with open_media(path) as container:
        track: Any = main_sound(container) if index is None else container.streams[index]
        if track is None:
            return
        kind = None
        for packet in steady_packets(container, track, 0.02, Damage()):
            try:
                frames = track.codec_context.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                # Broadcasts change between stereo and surround, and a resampler takes one kind.
                if kind != (kind := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    resampler = av.AudioResampler("flt", layout, rate, options=_WITHOUT_OVERLOAD)
                stamp = None if frame.pts is None else float(frame.pts * track.time_base)
                try:
                    mixed = resampler.resample(frame)
                except av.FFmpegError:
                    raise SourceError(
                        f"the {frame.layout.nb_channels} channels of {path} cannot be mixed down; "
                        "convert its sound to stereo"
                    ) from None
                for each in mixed:
                    samples = np.nan_to_num(np.asarray(each.to_ndarray(), np.float32))
                    yield stamp, samples.reshape(each.samples, -1)
