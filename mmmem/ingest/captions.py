"""One caption for each event, written by the video-LLM from the event's most typical keyframe."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from mmmem.backends.models import Models
from mmmem.config.settings import CaptionSettings, Settings
from mmmem.errors import StaleError
from mmmem.io.terminal import Progress
from mmmem.store.store import Store
from mmmem.store.tiers.texts import EventId


def caption_events(
    store: Store, models: Models, settings: Settings, only: Collection[EventId] | None = None
) -> int:
    """Captions the events that have none, with one commit for each batch. Returns how many."""
    events = store.keyframes.events() if only is None else only
    missing = [event for event in events if store.texts.caption(event) is None]
    if not missing:
        return 0
    size = settings.captions.batch_size
    with Progress("Captioning", len(missing), "events") as bar:
        for start in range(0, len(missing), size):
            batch = missing[start : start + size]
            caption_batch(store, models, settings.captions, batch)
            bar.advance(len(batch))
    return sum(store.texts.caption(event) is not None for event in missing)


def caption_batch(
    store: Store, models: Models, settings: CaptionSettings, batch: Sequence[EventId]
) -> None:
    read = store.revision()
    # An event has no image if the budget has evicted it since it was listed.
    typical = ((event, store.keyframes.typical_image(event)) for event in batch)
    if images := {event: image for event, image in typical if image is not None}:
        texts = models.captions(list(images.values()), settings)
        with suppress(StaleError), store.write(read):  # an image may have been forgotten meanwhile
            for event, text in zip(images, texts, strict=True):
                store.texts.add_caption(event, _whole_sentences(text), models.video_llm.name)


def _whole_sentences(text: str) -> str:
    """Drops a last sentence that the token limit cut off."""
    text = " ".join(text.split())
    whole, stop, _ = text.rpartition(". ")
    return whole + "." if stop and not text.endswith((".", "!", "?", '"')) else text
