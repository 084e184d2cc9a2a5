"""What an ingest will cost, from a trial of short stretches on this machine."""

import logging
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from mmmem.archive.shards import written_shard
from mmmem.backends.models import Models
from mmmem.clock import format_seconds
from mmmem.errors import SourceError
from mmmem.settings import Settings
from mmmem.sources.source import Source
from mmmem.sources.video_file import VideoFile
from mmmem.sources.video_piece import VideoPiece
from mmmem.store.store import Store

log = logging.getLogger(__name__)

_TRIALS, _TRIAL_SECONDS = 6, 32
# The way to a late stretch would count as its cost.
_LATEST_START = 600
_ROWS_BYTES = """SELECT (SELECT total(length(key) + length(crop_keys)) FROM keyframes)
    + (SELECT total(length(jpeg)) FROM pictures)
    + (SELECT total(length(text) + coalesce(length(jpeg), 0)) FROM texts)
    + (SELECT total(length(key)) FROM text_keys)
    + (SELECT total(length(tensors)) FROM latent_slots WHERE archived)"""
_PAGES_FOR_CONTENT = 1.06


class Cost(NamedTuple):
    seconds: float
    bytes: float


def estimate(
    lengths: Mapping[Source, float],
    spared: Collection[Source],
    models: Models,
    settings: Settings,
    captions: bool,
) -> Cost | None:
    """`lengths` are the seconds that are left of each source. None if no video can be tried."""
    trials = []
    for piece in _stretches({each: left for each, left in lengths.items() if each not in spared}):
        began = perf_counter()
        with suppress(SourceError), written_shard(None, piece, models, settings, captions) as shard:
            rows = shard.database.value(_ROWS_BYTES) * _PAGES_FOR_CONTENT
            tiers = shard.database.value(
                "SELECT total(length(tensors)) FROM latent_slots WHERE NOT archived"
            )
            trials.append((perf_counter() - began, rows, tiers, piece.end - piece.start))
    if len(trials) < 2:
        return None
    # The slowest has loaded the models.
    seconds, _, _, timed = np.sum(sorted(trials)[:-1], axis=0)
    _, rows, tiers, tried = np.sum(trials, axis=0)
    state = tiers / len(trials) + settings.smallest_budget() / 3
    footage = sum(lengths.values())
    return Cost(seconds / timed * footage, rows / tried * footage + state * len(lengths))


def tell_cost(store: Store, cost: Cost, footage: float) -> None:
    budget, folder = store.meta.limits().budget, store.database.folder
    size = min(cost.bytes, budget - store.database.size_bytes()) if budget else cost.bytes
    minutes = max(1, round(cost.seconds / 60))
    time = f"{minutes} min" if minutes < 100 else f"{minutes / 60:.1f} h"
    log.info("%s of footage will take about %s and %s", format_seconds(footage), time, _size(size))
    if folder and size > (free := shutil.disk_usage(folder).free):
        log.warning("Only %s of the disk is free; make room, or give a --budget", _size(free))


def _size(size: float) -> str:
    return f"{size / 1e6:.0f} MB" if size < 1e9 else f"{size / 1e9:.1f} GB"


def _stretches(lengths: Mapping[Source, float]) -> Iterator[VideoPiece]:
    """Spread evenly over the footage."""
    videos = [each for each, seconds in lengths.items() if isinstance(each, VideoFile) and seconds]
    edges = np.cumsum([0, *(lengths[each] for each in videos)])
    for place in (np.arange(_TRIALS if videos else 0) + 0.5) / _TRIALS * edges[-1]:
        number = int(np.searchsorted(edges, place, "right")) - 1
        video, length = videos[number], lengths[videos[number]]
        latest = min(_LATEST_START, max(0, length - _TRIAL_SECONDS))
        start = float((place - edges[number]) / length * latest)
        yield VideoPiece(video.path, "trial", start, min(start + _TRIAL_SECONDS, length))
