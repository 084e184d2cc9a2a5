"""The stage that embeds a recording's sound."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.ingest.stages import Commit, Stage
from mmmem.perception.sounds import Sound, sounds_in
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.store.tiers.sounds import SOUNDS_PASS
from mmmem.types import Floats

_SECONDS_OF_A_COMMIT = 60


def sound_stages(
    store: Store, stream: Stream, source: Source, models: Models, settings: Settings
) -> list[Stage]:
    """The stage, if the settings ask for it or a sound has been taught."""
    is_wanted = settings.sounds.enabled and settings.words.enabled
    is_wanted = is_wanted or any(each.kind == "sound" for each in store.names.all())
    if not (is_wanted and isinstance(source, MediaFile) and source.sound_tracks()):
        return []

    def commits(position: float) -> Iterator[Commit]:
        sounds = sounds_in(source.sound(), partial(encode_sound, store, models), position)
        while found := list(islice(sounds, _SECONDS_OF_A_COMMIT)):
            end = found[-1].end
            yield Commit(partial(save_sounds, store, stream, found, models), end, end)
        yield Commit(lambda: None, DONE, stream.end_time)

    return [Stage(SOUNDS_PASS, "by the second", "Listening to", commits)]


def encode_sound(store: Store, models: Models, samples: Floats) -> Floats:
    """The model is loaded only here, so silence needs none."""
    return models.sounds(store.meta.sound_model()).encode_sound(samples)


def save_sounds(
    store: Store, stream: Stream, sounds: Sequence[Sound], models: Models
) -> list[Sound]:
    """Returns those that are not forgotten. The caller has begun a transaction."""
    store.meta.set_sound_model(models.sounds(store.meta.sound_model()).name)
    return [each for each in sounds if store.sounds.add(stream.id, each)]
