"""A sparse pass, which makes a file searchable long before its turn comes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from mmmem.backends.models import Models
from mmmem.encoders.streaming import encode
from mmmem.pictures import to_jpeg
from mmmem.settings import Settings
from mmmem.sources.source import Source
from mmmem.sources.video_file import VideoFile
from mmmem.store.budget import check_room, enforce
from mmmem.store.key_table import SKETCHED
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Features, Frame


def sketch(
    store: Store,
    stream: Stream,
    source: Source,
    models: Models,
    settings: Settings,
    on_time: Callable[[float], None],
) -> None:
    """One commit for a new stream. Its frames make way as the full pass reaches them."""
    if store.streams.with_name(stream.name):
        return
    check_room(store, settings, [stream.name])
    seconds, rules = settings.archive.sketch_seconds, stream.settings.pictures
    frames: Iterator[Frame] = iter(())
    if isinstance(source, VideoFile) and seconds:
        frames = source.sparse_frames(seconds, rules.longest_side)
    encoded = []
    while batch := list(islice(frames, settings.encoder.batch_size)):
        for each in encode(batch, models.encoder, len(batch)):
            frame = replace(each.frame, picture=each.frame.picture[:0].copy())  # frees it
            encoded.append((Features(frame, each.key), to_jpeg(each.frame.picture, rules.quality)))
        on_time(batch[-1].time)
    with store.database.transaction():
        store.meta.note_first_keys(models.encoder.identity, settings)
        store.streams.save(stream)
        for number, (features, jpeg) in enumerate(encoded):
            store.keyframes.add(stream.id, SKETCHED + number, features, jpeg)
        enforce(store)
