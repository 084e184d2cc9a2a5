"""One caption for each event, written by the video-LLM from the event's most typical keyframe."""

from collections.abc import Collection

from mmmem.backends.models import Models
from mmmem.pictures import from_jpeg
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.store.budget import enforce
from mmmem.store.store import Store
from mmmem.store.texts import EventId


def caption_events(
    store: Store, models: Models, settings: Settings, only: Collection[EventId] | None = None
) -> int:
    """Captions the events that have none, one commit a batch, and returns how many."""
    captioned, rules = store.texts.captioned_events(), settings.captions
    missing = [
        event
        for event in (store.keyframes.events() if only is None else only)
        if event not in captioned
    ]
    if not missing:
        return 0
    video_llm = models.video_llm
    with Progress("Captioning", len(missing), "events") as bar:
        for start in range(0, len(missing), rules.batch_size):
            batch = missing[start : start + rules.batch_size]
            # Under a budget, an event may have been given up since it was listed.
            jpegs = {
                event: jpeg for event in batch if (jpeg := store.keyframes.typical_jpeg(event))
            }
            if pictures := [from_jpeg(jpeg) for jpeg in jpegs.values()]:
                texts = video_llm.describe(pictures, rules.prompt, rules.max_tokens)
                with store.database.transaction():
                    for event, text in zip(jpegs, texts, strict=True):
                        store.texts.add_caption(event, _whole_sentences(text), video_llm.name)
                    enforce(store)
            bar.advance(len(batch))
    return len(missing)


def _whole_sentences(text: str) -> str:
    """Drops a last sentence that the token limit cut off."""
    text = " ".join(text.split())
    whole, stop, _ = text.rpartition(". ")
    return whole + "." if stop and not text.endswith((".", "!", "?", '"')) else text
