"""How much of a query each event's caption says."""

import math
import re
from collections import defaultdict

from mmmem.store.texts import EventId, Texts

_FUNCTION_WORDS = frozenset(
    "a about an and any are as at be been being by did do does for from had has have he her him "  # noqa: SIM905
    "his how i in into is it its me my of on onto or s she that the their them there they this to "
    "was were what when where which while who whom whose why with".split()
)


def content_words(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))
    return [word for word in words if word not in _FUNCTION_WORDS]


def caption_coverage(texts: Texts, text: str, captions: int) -> dict[EventId, float]:
    """The share of the query's words in each caption that has any, rare words counting most."""
    shares: dict[EventId, float] = defaultdict(float)
    total = 0.0
    for word in content_words(text):
        events = texts.events_with_word(word)
        rarity = math.log(1 + (captions + 1) / (len(events) + 1))
        total += rarity
        for event in events:
            shares[event] += rarity
    return {event: share / total for event, share in shares.items()}
