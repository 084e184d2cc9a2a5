"""Reads a search's words for times, steps and the detector's labels, and runs it."""

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError
from mmmem.qa.judging import JUDGED_PEAKS, judged
from mmmem.qa.time_filter import for_search
from mmmem.qa.wording import label_named, steps_in
from mmmem.retrieval.search import search
from mmmem.store.store import Store
from mmmem.types import Moment, Query


def search_for(
    store: Store,
    query: Query,
    models: Models,
    settings: Settings,
    k: int,
    always: bool,
    judge: bool = False,
) -> list[Moment]:
    query = for_search(store, query)
    text, count = query.text or "", max(k, JUDGED_PEAKS * judge)
    parts = steps_in(text), label_named(text, store.tracks.labels())
    moments = search(store, query, models, settings.recall, count, always, *parts)
    if judge and query.text:
        moments = judged(moments, query.text, models.video_llm, always)
    store.budget.note_uses(moments[:1])
    return moments[:k]


def checked_label(text: str | None, models: Models) -> str | None:
    labels = models.object_labels
    if text is not None and label_named(text, labels) is None:
        raise InputError(f"the detector knows no {text!r}; it knows {', '.join(labels)}")
    return text and label_named(text, labels)
