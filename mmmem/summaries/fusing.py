"""Captions that say the same become one entry, which keeps all their times."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mmmem.backends.protocols import SentenceEncoder
from mmmem.recall.passages import passages_in_scope
from mmmem.recall.scope import Scope
from mmmem.values import Entry, Passage

_SAYS_THE_SAME = 0.8


def captions_in_scope(scope: Scope) -> list[Passage]:
    """With the corrections that stand in for some, in order."""
    passages = scope.passages.table().passages
    corrections = defaultdict(list)
    for each in passages:
        if each.origin == "correction":
            corrections[each.source].append(each)
    found = []
    for stream in scope.streams.values():
        own = [caption for _, caption in scope.store.texts.captions(stream.id)]
        own += _latest(corrections[stream.name])
        found += [(stream.id, each) for each in own if scope.holds(stream.id, each.start, each.end)]
    return [each for _, each in sorted(found, key=lambda pair: scope.order(pair[0], pair[1].start))]


def _latest(corrections: Sequence[Passage]) -> list[Passage]:
    """Of one stream's, those that no later one covers."""
    return [
        old
        for old in corrections
        if not any(
            (new.id or 0) > (old.id or 0) and new.start <= old.start <= old.end <= new.end
            for new in corrections
        )
    ]


def fuse(captions: Sequence[Passage], encoder: SentenceEncoder) -> list[Entry]:
    """Each joins the group whose first it is most like. A correction stands alone."""
    if not captions:
        return []
    keys = encoder.encode_texts([each.text for each in captions])
    groups: dict[int, list[int]] = {}
    for number, caption in enumerate(captions):
        firsts = [
            first for first in groups if captions[first].origin == caption.origin == "caption"
        ]
        likeness = keys[firsts] @ keys[number]
        joins = bool(firsts) and likeness.max() >= _SAYS_THE_SAME
        groups.setdefault(firsts[likeness.argmax()] if joins else number, []).append(number)
    return [
        Entry(
            captions[group[int(np.argmax(keys[group] @ keys[group].sum(axis=0)))]].text,
            _joined([(captions[number].start, captions[number].end) for number in group]),
        )
        for group in groups.values()
    ]


def _joined(spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in spans:
        if joined and start <= joined[-1][1] + 0.001:
            start = joined.pop()[0]
        joined.append((round(start, 3), round(end, 3)))
    return joined


def texts_in_scope(scope: Scope) -> list[Passage]:
    """Captions and passages, in order of time."""
    texts = dict.fromkeys([*captions_in_scope(scope), *passages_in_scope(scope)])
    return sorted(texts, key=lambda t: scope.order(scope.stream_named(t.source).id, t.start))
