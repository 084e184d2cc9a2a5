"""Keeps a still view that outlasts a forgotten range, although its only keyframe is in that range.

The view gets a second keyframe from the recording before the range is removed.
"""

from contextlib import suppress
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.errors import MmmemError
from mmmem.io.images import to_jpeg
from mmmem.perception.encoding import encode
from mmmem.sources.video_file import VideoFile
from mmmem.store.store import Store
from mmmem.store.streams import Stretch


def keep_view_after(models: Models, store: Store, span: Stretch) -> None:
    stream, view = span.stream, store.keyframes.outlasting(span)
    if not (view and isinstance(file := store.files.recording_of(stream), VideoFile)):
        return
    fps, images = stream.settings.sampling.fps, stream.settings.pictures
    with suppress(MmmemError):  # nothing may stand in the way of forgetting
        frame = next(file.frames(fps, images.longest_side, span.end), None)
        own = store.meta.encoder()  # a cached copy may have another
        is_its_encoder = own and own.is_compatible(models.encoder.identity)
        if frame and is_its_encoder and span.end < frame.time < view.end:
            frame = replace(frame, duration=view.end - frame.time)
            (features,) = encode([frame], models.encoder, 1)

            def split() -> None:
                store.keyframes.hold_last_until(stream.id, frame.time)
                jpeg = to_jpeg(frame.picture, images.quality)
                store.keyframes.add(stream.id, view.event, features, jpeg)

            store.repair(split)
