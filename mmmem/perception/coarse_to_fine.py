"""Encodes a moving camera coarsely, and fills in frames where their neighbours differ.

Nearly every frame of a moving camera passes the gate, though most show what the one before did.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from mmmem.config.settings import StreamSettings
from mmmem.perception.encoding import encode
from mmmem.perception.gate import change_between, most_in_a_region, thumbnail_of
from mmmem.types import Box, Features, Frame, RGBImage

if TYPE_CHECKING:
    from mmmem.backends.protocols import Encoder

STRIDE = 5
"""At least one frame in so many is encoded."""
_SHARE_OF_A_CUT = 0.75
"""Two embeddings are alike up to this share of the distance at which an event ends."""


def encode_coarsely(
    chunk: Sequence[Frame],
    changed: Mapping[Frame, Sequence[Box]],
    encoder: "Encoder",
    batch_size: int,
    settings: StreamSettings,
) -> list[Features]:
    """Of a chunk's frames, the `changed` ones are embedded, unless they lie between two alike."""
    # Another kind of encoder may find all images alike, since its cosines have another scale.
    if encoder.identity.backend == "transformers" and settings.gate.frame_change:
        anchors = _anchors(chunk, changed, settings)
        encoded = _filled_in(anchors, changed, encoder, batch_size, settings)
    else:
        encoded = {each.frame: each for each in encode(list(changed), encoder, batch_size, changed)}
    return [encoded.get(frame) or Features(frame, frame.features) for frame in chunk]


def _filled_in(
    anchors: list[int],
    changed: Mapping[Frame, Sequence[Box]],
    encoder: "Encoder",
    batch_size: int,
    settings: StreamSettings,
) -> dict[Frame, Features]:
    """Encodes the anchors, and then the middle of each span whose ends do not stand for it."""
    frames, encoded = list(changed), dict[Frame, Features]()
    thumbnail = cache(lambda number: thumbnail_of(frames[number].picture))
    min_cosine = 1 - _SHARE_OF_A_CUT * (1 - settings.episodic.similarity)

    def is_redundant(first: int, last: int) -> bool:
        one, other = encoded[frames[first]].key, encoded[frames[last]].key
        assert one is not None and other is not None
        return float(one @ other) >= min_cosine and not any(
            _has_news(thumbnail(first), thumbnail(between), thumbnail(last), settings)
            for between in range(first + 1, last)
        )

    wanted, spans = anchors, list(pairwise(anchors))
    while wanted:
        batch = encode([frames[number] for number in wanted], encoder, batch_size, changed)
        encoded |= {each.frame: each for each in batch}
        unsure = [(a, b) for a, b in spans if b - a > 1 and not is_redundant(a, b)]
        wanted = [(a + b) // 2 for a, b in unsure]
        spans = [
            half for (a, b), m in zip(unsure, wanted, strict=True) for half in pairwise((a, m, b))
        ]
    return encoded


def _anchors(
    chunk: Sequence[Frame], changed: Mapping[Frame, Sequence[Box]], settings: StreamSettings
) -> list[int]:
    """The numbers, among the changed frames, of those that are encoded whatever they show."""
    frames, anchors, successors = list(changed), list[int](), dict(pairwise(chunk))
    longest = (STRIDE + 0.5) / max(1, settings.sampling.fps)
    for number, frame in enumerate(frames):
        following = successors.get(frame)
        may_wait = (
            anchors
            and following
            and following in changed  # or else the view is held, as a slide is
            and number - anchors[-1] < STRIDE
            and following.time - frames[anchors[-1]].time <= longest
            and not (frame.pose or frame.gap or following.gap or changed[frame])
        )
        if not may_wait:
            anchors.append(number)
    return anchors


def _has_news(
    before: RGBImage, between: RGBImage, after: RGBImage, settings: StreamSettings
) -> bool:
    """Whether a frame differs from both neighbours by more than they differ from each other.

    For a fixed camera this is as sensitive as the gate. As it moves, a region must differ more.
    """
    motion, gate = change_between(before, after), settings.gate
    excess = np.minimum(change_between(between, before), change_between(between, after)) - motion
    return bool(
        excess.mean() >= gate.frame_change
        or most_in_a_region(excess) >= gate.region_change + motion.mean()
    )
