"""One caption for each event, written by the video-LLM from the event's most typical keyframe."""

from collections.abc import Collection, Sequence

from mmmem.backends.models import Models
from mmmem.progress import Progress
from mmmem.recall.scope import scope_of
from mmmem.settings import CaptionSettings, Settings
from mmmem.store.budget import enforce
from mmmem.store.store import Store
from mmmem.store.texts import EventId
from mmmem.values import Query


def caption_events(
    store: Store, models: Models, settings: Settings, only: Collection[EventId] | None = None
) -> int:
    """Captions the events that have none, one commit a batch, and returns how many."""
    events, rules = store.keyframes.events() if only is None else only, settings.captions
    missing = [event for event in events if store.texts.caption(event) is None]
    if not missing:
        return 0
    with Progress("Captioning", len(missing), "events") as bar:
        for start in range(0, len(missing), rules.batch_size):
            batch = missing[start : start + rules.batch_size]
            caption_batch(store, models, rules, batch)
            bar.advance(len(batch))
    return len(missing)


def caption_scope(store: Store, query: Query, models: Models, settings: Settings) -> None:
    with scope_of(store, query) as scope:
        events = dict.fromkeys(map(scope.event_of, scope.inside.nonzero()[0].tolist()))
    caption_events(store, models, settings, events)


def caption_batch(
    store: Store, models: Models, rules: CaptionSettings, batch: Sequence[EventId]
) -> None:
    # Under a budget, an event may have been given up since it was listed.
    erasures = store.meta.erasures()
    typical = ((event, store.keyframes.typical_picture(event)) for event in batch)
    if pictures := {event: picture for event, picture in typical if picture is not None}:
        texts = models.captions(list(pictures.values()), rules)
        with store.database.transaction():
            if erasures != store.meta.erasures():  # a picture may have been forgotten meanwhile
                return
            for event, text in zip(pictures, texts, strict=True):
                store.texts.add_caption(event, _whole_sentences(text), models.video_llm.name)
            enforce(store)


def _whole_sentences(text: str) -> str:
    """Drops a last sentence that the token limit cut off."""
    text = " ".join(text.split())
    whole, stop, _ = text.rpartition(". ")
    return whole + "." if stop and not text.endswith((".", "!", "?", '"')) else text
