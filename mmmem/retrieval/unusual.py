"""Finds the moments that are least like the rest of their stream, or of their camera's files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mmmem.perception.sounds import SILENCE
from mmmem.retrieval.names import sound_moment
from mmmem.retrieval.view import View
from mmmem.store.streams import Stream
from mmmem.types import Floats, Moment, unit_length

_SAMPLES, _NEAREST_SHARE, _BLOCK = 512, 0.1, 4096
_LEAST_LEAD, _DEVIATIONS, _PAUSE_SECONDS = 0.03, 6, 1
_TIMES_LOUDER, _LEAST_LOUDNESS, _PAUSE_OF_A_SOUND = 10, 0.02, 3


def find_unusual(view: View, always: bool = False) -> list[Moment]:
    """What stands out to the eye, the most unusual first, and then what stands out to the ear."""
    cameras = defaultdict(list)
    for stream in view.streams.values():
        cameras[stream.camera or stream.id].append(stream)
    seen = [each for streams in cameras.values() for each in _seen(view, streams, always)]
    heard = [each for stream in view.streams.values() for each in _heard(view, stream)]

    def is_seen(one: Moment) -> bool:
        return any(e.source == one.source and e.start < one.end and one.start < e.end for e in seen)

    heard = [each for each in heard if not is_seen(each)]
    return [each for own in (seen, heard) for each in sorted(own, key=lambda each: -each.score)]


def _seen(view: View, streams: Sequence[Stream], always: bool) -> Iterator[Moment]:
    """A frame's score is its mean distance to the tenth of the time that is most like it."""
    table = view.table
    rows = np.flatnonzero(np.isin(table.stream, [each.id for each in streams]))
    if not view.inside[rows].any():
        return
    seconds = np.cumsum((table.end - table.start)[rows].clip(0.001))
    sample = np.searchsorted(seconds, (np.arange(_SAMPLES) + 0.5) / _SAMPLES * seconds[-1])
    usual, count = _with_crops(view, rows[sample]), round(_NEAREST_SHARE * _SAMPLES)
    blocks = (_with_crops(view, each) for each in np.array_split(rows, 1 + len(rows) // _BLOCK))
    scores = np.concatenate([np.sort(1 - b @ usual.T)[:, :count].mean(axis=1) for b in blocks])
    typical = np.median(scores[sample])
    bar = typical + max(_LEAST_LEAD, _DEVIATIONS * np.median(abs(scores[sample] - typical)))
    if always:
        bar = min(bar, np.quantile(scores[view.inside[rows]], 1 - _NEAREST_SHARE))
    above = np.flatnonzero((scores >= bar) & view.inside[rows])
    earlier, later = rows[above[:-1]], rows[above[1:]]
    is_apart = table.start[later] - table.end[earlier] >= _PAUSE_SECONDS
    is_apart |= table.stream[later] != table.stream[earlier]
    for run in np.split(above, np.flatnonzero(is_apart) + 1) if above.size else ():
        best = run[scores[run].argmax()]
        yield view.moment(int(rows[best]), scores[best], rows[run].tolist())


def _with_crops(view: View, rows: NDArray[np.intp]) -> Floats:
    """A far visitor hardly moves the embedding of the whole frame."""
    embeddings = view.table.embeddings(rows)
    for embedding, row in zip(embeddings, rows, strict=True):
        embedding += view.table.crop_embeddings(row).sum(axis=0)
    return unit_length(embeddings)


def _heard(view: View, stream: Stream) -> Iterator[Moment]:
    """The sounds that are far louder than nine tenths of the stream. The score is the loudness."""
    sounds = view.store.sounds.between(stream.id)
    by_loudness = sorted(sounds, key=lambda each: -each.loudness)
    seconds = np.cumsum([each.end - each.start for each in by_loudness])
    place = np.searchsorted(seconds, _NEAREST_SHARE * (stream.end_time - stream.first_time))
    usual = by_loudness[place].loudness if place < len(sounds) else SILENCE
    bar = max(_LEAST_LOUDNESS, _TIMES_LOUDER * usual)
    loud = [e for e in sounds if e.loudness >= bar and view.holds(stream.id, e.start, e.end)]
    while loud:
        run = [loud.pop(0)]
        while loud and loud[0].start - run[-1].end <= _PAUSE_OF_A_SOUND:
            run.append(loud.pop(0))
        best = max(run, key=lambda each: each.loudness)
        yield sound_moment(view, stream, run, best, best.loudness, "A loud sound.")
