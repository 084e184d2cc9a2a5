"""Where a stream's chapters begin: where its pictures and its words change most.

The stream is cut at every event and passage, and the pieces merge as the abstract tier's slots do.
"""

import math

import numpy as np
import torch

from mmmem.memory.policies import named_policy
from mmmem.memory.slots import Slot, Span
from mmmem.recall.passages import rows_in_scope
from mmmem.recall.scope import Scope
from mmmem.store.streams import Stream

_MOST_PIECES, _FEWEST_CHAPTERS, _MOST_CHAPTERS = 600, 6, 20
_SENTENCES_OF_A_CHAPTER, _SECONDS_OF_A_TOPIC = 5, 8


def chapter_spans(scope: Scope, stream: Stream, count: int | None) -> list[tuple[float, float]]:
    table, words = scope.table, scope.passages.table()
    rows, said = scope.rows_of(stream.id), rows_in_scope(scope, stream.id)
    starts, ends = (
        np.array([[words.passages[n].start, words.passages[n].end] for n in said]).reshape(-1, 2).T
    )
    if not rows.size and not said.size:
        return []
    after, before = scope.windows[stream.id]
    first, last = max(after, stream.first_time), min(before, stream.end_time)
    events = table.start[rows[np.diff(table.event[rows], prepend=-1) != 0]]
    edges = _edges([*events, *starts], first, last)
    pieces = []
    for start, end in zip(edges, [*edges[1:], last], strict=True):
        seen = (np.minimum(table.end[rows], end) - np.maximum(table.start[rows], start)).clip(0)
        away = np.maximum(starts - (start + end) / 2, (start + end) / 2 - ends).clip(0)
        heard = np.exp(-away / _SECONDS_OF_A_TOPIC)
        looks = seen[seen > 0] @ table.keys(rows[seen > 0]) / max(seen.sum(), 1e-6)
        key = np.concatenate([looks, heard @ words.keys[said] / max(heard.sum(), 1), [1e-3]])
        pieces.append(Slot(torch.tensor(key).float(), end - start, (Span(0, start, end),), start))
    if count is None:
        is_slide = sum(words.passages[n].origin == "screen" for n in said)
        parts = max(
            len(events), is_slide, math.ceil((len(said) - is_slide) / _SENTENCES_OF_A_CHAPTER)
        )
        by_length = np.clip(math.sqrt(max(0, last - first)) / 2, _FEWEST_CHAPTERS, _MOST_CHAPTERS)
        count = min(parts, round(by_length))
    chapters = named_policy("neighbour_merge")(pieces, count)
    return [(round(each.spans[0].start, 3), round(each.spans[-1].end, 3)) for each in chapters]


def _edges(times: list[float], first: float, last: float) -> list[float]:
    edges, least = [float(first)], max(0.5, (last - first) / _MOST_PIECES)
    for time in sorted(times):
        if edges[-1] + least <= time <= last - least:
            edges.append(float(time))
    return edges
