"""The stage that embeds a recording's sound."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import ModelError
from mmmem.ingest.stages import Commit, Stage
from mmmem.perception.sounds import Sound, sounds_in
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.sounds import SOUNDS_PASS, SOUNDS_VERSION
from mmmem.types import Floats

log = logging.getLogger(__name__)

_SECONDS_OF_A_COMMIT = 60


def sound_stages(
    store: Store, stream: Stream, source: Source, models: Models, settings: Settings
) -> list[Stage]:
    is_wanted = has_taught_sounds(store) or (settings.sounds.enabled and settings.words.enabled)
    if not (is_wanted and isinstance(source, MediaFile) and source.sound_tracks()):
        return []

    def commits(position: float) -> Iterator[Commit]:
        sounds = sounds_in(source.sound(), partial(encode_sound, store, models), position)
        try:
            while found := list(islice(sounds, _SECONDS_OF_A_COMMIT)):
                end = found[-1].end
                yield Commit(partial(save_sounds, store, stream, found, models), end, end)
        except ModelError as error:
            if has_taught_sounds(store):
                raise
            log.warning("The sounds of %s are left out: %s", stream.name, error)
        else:
            yield Commit(lambda: None, DONE, stream.end_time)

    return [Stage(SOUNDS_PASS, SOUNDS_VERSION, "Listening to", commits)]


def has_taught_sounds(store: Store) -> bool:
    return "sound" in store.names.kinds().values()


def encode_sound(store: Store, models: Models, samples: Floats) -> Floats:
    """The model is loaded only here, so silence needs none."""
    return models.sounds(store.meta.sound_model()).encode_sound(samples)


def save_sounds(
    store: Store, stream: Stream, sounds: Sequence[Sound], models: Models
) -> list[Sound]:
    """Returns those that are not forgotten. The caller has begun a transaction."""
    store.meta.set_sound_model(models.sounds(store.meta.sound_model()).name)
    return [each for each in sounds if store.sounds.add(stream.id, each)]
