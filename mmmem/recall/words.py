"""How much of a query a caption or passage says."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import TypeVar

from mmmem.store.texts import Texts

Holder = TypeVar("Holder")

_FUNCTION_WORDS = frozenset(
    "a about an and any are as at be been being by did do does for from had has have he her him "  # noqa: SIM905
    "his how i in into is it its me my of on onto or s she that the their them there they this to "
    "was were what when where which while who whom whose why with".split()
)


def content_words(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", text.lower()))
    return [word for word in words if word not in _FUNCTION_WORDS]


def coverage(
    holders: Mapping[str, Collection[Holder]], count: int, whole: Texts | None = None
) -> dict[Holder, float]:
    """The share of the words in each of `count` texts that has any, rare words counting most.

    If these are an excerpt, the `whole` tells what is rare.
    """
    shares: dict[Holder, float] = defaultdict(float)
    total = 0.0
    for word, found in holders.items():
        all_, its = (whole.count_with(), whole.count_with(word)) if whole else (count, len(found))
        rarity = math.log(1 + (all_ + 1) / (its + 1))
        total += rarity
        for holder in found:
            shares[holder] += rarity
    return {holder: share / total for holder, share in shares.items()}
