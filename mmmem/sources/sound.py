"""Decodes a file's audio into mono samples, on the clock of its video.

A plain mean cancels whatever two channels hold in opposite phase, as when a microphone is wired the
wrong way round, though a listener hears it. So each channel is inverted in the time-frequency bins
in which it opposes the mix so far. Elsewhere the mix is the mean.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from numpy.typing import NDArray

from mmmem.errors import SourceError
from mmmem.sources.container import open_media
from mmmem.sources.decoding import Damage, has_flag, steady_packets
from mmmem.types import SAMPLE_RATE

Samples = NDArray[np.float32]
_BLOCK, _WINDOW = 64_000, 512
_NEIGHBOURS = 5, 17  # the STFT bins and windows over which two channels are compared
_OPPOSED = -0.6
_SURROUND, _CENTRE = 6, 2
_DRIFT, _SEEK_MARGIN = SAMPLE_RATE // 5, 2
_WITHOUT_OVERLOAD = {"rematrix_maxval": "1"}
_ASIDES = Disposition.comment | Disposition.visual_impaired


def as_mono(pieces: Iterator[tuple[int, Samples]]) -> Iterator[tuple[int, Samples]]:
    """Takes pieces of [samples, channels], and gives the same pieces with one channel."""
    block: list[tuple[int, Samples]] = []
    for position, samples in pieces:
        if block and (position - block[0][0] >= _BLOCK or samples.shape[1] != block[0][1].shape[1]):
            yield from _mixed(block)
            block = []
        block.append((position, samples))
    yield from _mixed(block) if block else ()


def _mixed(block: list[tuple[int, Samples]]) -> Iterator[tuple[int, Samples]]:
    channels = np.concatenate([samples for _, samples in block]).T
    weights = np.ones(len(channels), np.float32)
    if len(channels) >= _SURROUND:
        weights[_CENTRE] = 3  # a film's dialogue
    mix, *others = channels * (weights / weights.sum())[:, None]
    for channel in others:
        mix = mix + channel - 2 * _opposed_part(channel, mix)
    ends = np.cumsum([len(samples) for _, samples in block])
    return zip((position for position, _ in block), np.split(mix, ends[:-1]), strict=True)


def _opposed_part(channel: Samples, mix: Samples) -> Samples:
    if len(mix) < _WINDOW or not (channel * mix < 0).any():
        return np.zeros_like(mix)
    from scipy import ndimage, signal  # slow to import, and most commands read no audio

    own, others = signal.stft(np.stack([channel, mix]), nperseg=_WINDOW)[2]
    shared = ndimage.uniform_filter((own * others.conj()).real, _NEIGHBOURS)
    power = ndimage.uniform_filter((abs(own) ** 2 + abs(others) ** 2) / 2, _NEIGHBOURS)
    part = signal.istft(own * (shared < _OPPOSED * power), nperseg=_WINDOW)[1]
    return np.asarray(part[: len(mix)], np.float32)


def main_sound(container: InputContainer) -> Any:
    """The track that a player would take, or None."""
    return max(
        _decodable(container),
        key=lambda each: (not each.disposition & _ASIDES, each.disposition & Disposition.default),
        default=None,
    )


def sound_tracks(path: Path) -> list[int]:
    """Returns the index of the main track, and then of each other that is not marked as a dub."""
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
    since: float = 0,
) -> Iterator[tuple[int, Samples]]:
    """Yields pieces in order, each with the index of its first sample. Channels are interleaved.

    `origin` is the timestamp that counts as time 0, by default the start of the main track.
    `track` is the index of the audio track, by default the main one. What lies well before the
    time `since` may be left out.
    """
    if origin is None and (track is not None or since):
        origin = next((stamp for stamp, _ in _decoded(path, rate, None, None)), None)
    decoded = _decoded(
        path, rate, None if layout == "mono" else layout, track, since and since + (origin or 0)
    )
    pieces = _timed(decoded, origin, rate)
    return as_mono(pieces) if layout == "mono" else ((at, each.ravel()) for at, each in pieces)


def _timed(
    decoded: Iterator[tuple[float | None, Samples]], origin: float | None, rate: int
) -> Iterator[tuple[int, Samples]]:
    position = 0
    for stamp, samples in decoded:
        origin = stamp if origin is None else origin
        due = position if stamp is None or origin is None else round((stamp - origin) * rate)
        if due >= position - _DRIFT:  # else it lies before the video, or overlaps earlier audio
            position = due if due > position + _DRIFT else position
            yield position, samples
            position += len(samples)


def _decoded(
    path: Path, rate: int, layout: str | None, index: int | None, since: float = 0
) -> Iterator[tuple[float | None, Samples]]:
    """Each piece is [samples, channels]. Without a `layout`, it has the track's own channels."""
    with open_media(path) as container:
        track: Any = main_sound(container) if index is None else container.streams[index]
        if track is None:
            return
        # The clock of a broadcast may jump, and is only mended when it is read from the start.
        if since > _SEEK_MARGIN and not has_flag(container, Flags.ts_discont):
            with suppress(av.FFmpegError):
                container.seek(round((since - _SEEK_MARGIN) * av.time_base))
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
