"""The time ranges that the user selects, and the pins and notes that are put on them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.errors import InputError
from mmmem.io.times import MAX_TIME, When, check_is_no_date, parse_when
from mmmem.memory.spatial.demonstration import Demonstration
from mmmem.store.store import Store
from mmmem.store.streams import Stream, Stretch
from mmmem.store.tiers.experiences import Attempt
from mmmem.types import Origin, Passage, Query


def stretches(store: Store, query: Query) -> list[Stretch]:
    """Returns the ranges that a query selects. Seconds need a named source, but dates do not."""
    streams = store.streams.selected(query)
    is_in_seconds = any(isinstance(when, float) for when in (query.after, query.before))
    is_dated = (query.after is not None or query.before is not None) and not is_in_seconds
    if len(streams) > 1 and not (query.sources or is_dated):
        raise InputError("this memory has several sources; name one with --source")
    cameras = Counter(stream.camera for stream in streams if stream.name not in query.sources)
    if is_in_seconds and any(camera and count > 1 for camera, count in cameras.items()):
        raise InputError("that camera has several files; give dates, or name one with --source")
    found = []
    for stream in streams:
        after, before = stream.window(query)
        if (start := max(after, 0.0)) <= (end := min(before, whole_stretch(store, stream).end)):
            found.append(Stretch(stream, start, end))
    # A range that only touches the start or the end of a file is not part of that file.
    found = [each for each in found if each.start < each.end] or found
    if not found:
        raise InputError("nothing was recorded at that time; `info` shows each source's length")
    return found


def whole_stretch(store: Store, stream: Stream) -> Stretch:
    if stream.fingerprint and not stream.complete:  # the rest is still to be ingested
        return Stretch(stream, 0, MAX_TIME)
    # Sound and subtitles may last longer than the video.
    ends = stream.end_time, store.texts.last_end(stream.id), store.sounds.last_end(stream.id)
    return Stretch(stream, 0.0, float(max(ends)))


def check_are_offsets(spans: list[Stretch], after: When | None, before: When | None) -> None:
    """Refuses what was read as seconds and may be meant as a date or as a time of day."""
    for when in after, before:  # a number from code is doubted only far past the end
        last = 0 if isinstance(when, str) else max(span.stream.expected_end for span in spans)
        check_is_no_date(when, end=last)
    if isinstance(before, str) and re.fullmatch(r"([01]?\d|2[0-3])(:[0-5]\d){1,2}", before.strip()):
        for stream, _, end in spans:
            if stream.started_at and parse_when(before) > end + 1:  # type: ignore[operator]
                raise InputError(
                    f"{before} is past the end of {stream.name}, and could be a time of day; "
                    f"write it as {stream.started_at.astimezone():%Y-%m-%d}T14:30, or leave it out"
                )


def one_stretch(store: Store, query: Query) -> Stretch:
    first, *others = stretches(store, query)
    if others:
        raise InputError("several sources cover that time; name one with --source")
    return first


def pin(store: Store, spans: Sequence[Stretch]) -> None:
    """Pins may take at most half of a limit, so that a camera can always go on writing."""
    with store.database.transaction():
        for stream, start, end in spans:
            store.marks.add(stream.id, "pinned", start, end)
        (count, size), limits = store.keyframes.pinned(), store.meta.limits()
        has_cameras = any(not span.stream.fingerprint for span in spans)
        budget = limits.budget or (limits.live_budget if has_cameras else None)
        if 2 * size > (budget or math.inf) or 2 * count > (limits.max_keyframes or math.inf):
            raise InputError(
                f"the pins would hold {count} keyframes and {size / 1e6:.2f} MB, over half of this "
                "memory's limit; pin less, or give a larger --budget"
            )


def unpin(store: Store, spans: Sequence[Stretch]) -> None:
    with store.database.transaction():
        removed = [store.marks.remove(each.stream.id, "pinned", *each[1:]) for each in spans]
    if not any(removed):
        raise InputError("nothing is pinned there; `info` lists the pins")


def add_note(store: Store, text: str, when: Query, corrects: bool, models: Models) -> Passage:
    """A correction at an instant applies to the whole event that contains the instant."""
    stream, start, end = one_stretch(store, when)
    if when.after is None:
        start = end = min(end, stream.end_time)
    if corrects and start == end:
        start, end = store.keyframes.event_at(stream.id, start) or (start, end)
    origin: Origin = "correction" if corrects else "note"
    note = Passage(start, end, text, origin, source=stream.name)
    save = store.texts.embedded(stream, [(note, None)], "user", models)
    with store.write():
        (note_id,) = save()
    return replace(note, id=note_id)


def add_experience(
    store: Store, span: Stretch, attempt: Attempt, shown: Demonstration | None, models: Models
) -> int:
    encoder, read = models.sentences(store.meta.sentence_model()), store.revision()
    embedding = encoder.encode_texts([attempt.task])[0]
    with store.write(read):
        store.meta.set_sentence_model(encoder.name)
        return store.experiences.add(span, attempt, embedding, shown)
