"""Reads a search's words for times, steps and the detector's labels, and runs it."""

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import InputError
from mmmem.qa.judging import JUDGED_PEAKS, judged
from mmmem.qa.time_filter import for_search
from mmmem.qa.wording import label_named, sought_by, steps_in, taught_for
from mmmem.retrieval.intervals import find_visits, visits_of_name
from mmmem.retrieval.presence import Sought
from mmmem.retrieval.search import search
from mmmem.retrieval.view import view_of
from mmmem.store.store import Store
from mmmem.types import Moment, Query, Visit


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


def visits_of(store: Store, query: Query, models: Models, settings: Settings) -> list[Visit]:
    if taught := taught_for(store, query.text or ""):
        rest = Sought(taught.rest, None, models, settings) if taught.rest else None
        with view_of(store, query) as view:
            return visits_of_name(view, taught, rest)
    sought = sought_by(query.text or "", models, settings)
    with view_of(store, query) as view:
        return find_visits(view, sought)


def checked_label(text: str | None, models: Models) -> str | None:
    labels = models.object_labels
    if text is not None and label_named(text, labels) is None:
        raise InputError(f"the detector knows no {text!r}; it knows {', '.join(labels)}")
    return text and label_named(text, labels)
