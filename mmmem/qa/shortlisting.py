"""What a question may need of a large memory: its searches, the present, and the whole."""

from collections.abc import Iterator, Sequence

from mmmem.qa.evidence import Inquiry
from mmmem.qa.routing import RELATIVE, route
from mmmem.recall.abstract import abstract_slots
from mmmem.recall.fifo import newest_of
from mmmem.recall.scope import Scope
from mmmem.recall.shortlist import Instant, shortlist

_MOMENTS = 8
_BY_TIME = "present", "opening", "whole"


def shortlist_for(scope: Scope, inquiry: Inquiry, also: Sequence[Instant] = ()) -> None:
    if not scope.is_large:
        return
    way, sought = route(inquiry.text, inquiry.options)
    relative = RELATIVE.match(inquiry.text.lower())
    texts = dict.fromkeys([inquiry.text, *sought, *([relative["anchor"]] if relative else [])])
    by_time = _by_time(scope, inquiry, way == "whole") if way in _BY_TIME else ()
    shortlist(scope, list(texts), None, inquiry.models, _MOMENTS, [*also, *by_time])


def _by_time(scope: Scope, inquiry: Inquiry, is_whole: bool) -> Iterator[Instant]:
    seen = (each for each in scope.streams.values() if each.frames_seen)
    if present := newest_of([each for each in seen if scope.overlaps(each.id, 0, each.end_time)]):
        after, before = scope.windows[present.id]
        yield present.id, max(after, present.first_time)
        yield present.id, min(before, present.end_time)
    for slot in abstract_slots(scope, inquiry.settings.abstract) if is_whole else ():
        for stream, start, end in slot.spans:
            yield stream, slot.time if start <= slot.time <= end else (start + end) / 2
