"""One caption for each event, written by the video-LLM from the event's most typical keyframe."""

from collections.abc import Iterable

from mmmem.backends.models import Models
from mmmem.pictures import from_jpeg
from mmmem.progress import progress_bar
from mmmem.recall.scope import Scope
from mmmem.settings import CaptionSettings


def caption_events(
    scope: Scope, rows: Iterable[int], models: Models, settings: CaptionSettings
) -> int:
    """Captions the events of `rows` that have none, one commit a batch, and returns how many."""
    store, table = scope.store, scope.table
    captioned = store.texts.captioned_events()
    events = {scope.event_of(row): row for row in rows}
    missing = [event for event in events if event not in captioned]
    if not missing:
        return 0
    video_llm = models.video_llm
    with progress_bar("Captioning", len(missing), "events") as bar:
        for start in range(0, len(missing), settings.batch_size):
            batch = missing[start : start + settings.batch_size]
            typical = [table.most_typical(table.event_rows(events[event])) for event in batch]
            pictures = [from_jpeg(store.keyframes.jpeg(int(table.id[row]))) for row in typical]
            texts = video_llm.describe(pictures, settings.prompt, settings.max_tokens)
            with store.database.transaction():
                for event, text in zip(batch, texts, strict=True):
                    store.texts.add_caption(event, _whole_sentences(text), video_llm.name)
            bar.update(len(batch))
    return len(missing)


def _whole_sentences(text: str) -> str:
    """Drops a last sentence that the token limit cut off."""
    text = " ".join(text.split())
    whole, stop, _ = text.rpartition(". ")
    return whole + "." if stop and not text.endswith((".", "!", "?", '"')) else text
