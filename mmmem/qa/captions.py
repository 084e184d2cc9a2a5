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
    """Captions the events of `rows` that have none, one commit each, and returns how many."""
    store, table = scope.store, scope.table
    captioned = store.texts.captioned_events()
    events = {scope.event_of(row): row for row in rows}
    missing = {event: row for event, row in events.items() if event not in captioned}
    if not missing:
        return 0
    video_llm = models.video_llm
    with progress_bar("Captioning", len(missing), "events") as bar:
        for event, row in missing.items():
            typical = table.most_typical(table.event_rows(row))
            picture = from_jpeg(store.keyframes.jpeg(int(table.id[typical])))
            text = video_llm.generate([picture, settings.prompt], settings.max_tokens)
            store.texts.add_caption(event, _whole_sentences(text), video_llm.name)
            bar.update()
    return len(missing)


def _whole_sentences(text: str) -> str:
    """Drops a last sentence that the token limit cut off."""
    text = " ".join(text.split())
    whole, stop, _ = text.rpartition(". ")
    return whole + "." if stop and not text.endswith((".", "!", "?", '"')) else text
