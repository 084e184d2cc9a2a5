"""Decides whether a text means a taught name, or merely has its words."""

import re

from mmmem.store.tiers.texts import UNSPACED, content_words

_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|s|e)$|(?<=\w{2})(?:ying|ies|ied|y)$")
_DOUBLED = re.compile(r"(\w)\1$")
_OWNERS = {"my", "our", "your", "his", "her", "their"}
_INDEFINITE = {"a", "an", "any", "another", "some"}
_DETERMINERS = {"the", "this", "that", *_OWNERS, *_INDEFINITE}
_OF_ANY_NAME = """
    afternoon again alert all already anywhere around can could evening ever find first happen
    here home if just know last let long many morning night notify now often our please still
    tell time today tonight us warn whenever yesterday yet you
"""
_OF_A_SIGHT = "appear arrive back came come saw see seen show turn up view visible visit"
_OF_A_SOUND = "bark beep chime cry go hear heard make noise off play rang ring sound start went"


def stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word.lower()))


def stems(text: str) -> set[str]:
    return set(map(stem, content_words(text)))


def rest_beside(name: str, text: str, is_a_sound: bool) -> str | None:
    """The text's other words, without those for coming or sounding. None if it is not meant."""
    if UNSPACED.search(name):
        return "" if name.casefold() in text.casefold() else None
    words, own = re.findall(r"[^\W_]+", text), content_words(name)
    # "The gate opened" is "the gate opening", but "a pen" is not "Penny".
    form = stem if is_a_sound or own[1:] or own[0].endswith("ing") else str.lower
    verbs = stems(f"happen time {_OF_A_SOUND if is_a_sound else _OF_A_SIGHT}")
    fillers = {w for w in map(str.lower, words) if w in _OF_ANY_NAME.split() or stem(w) in verbs}
    places = [n for n, word in enumerate(words) if content_words(word) and word not in _DETERMINERS]
    own = [each for each in own if each not in _DETERMINERS] or own
    for first in range(len(places) - len(own) + 1):
        run = places[first : first + len(own)]
        is_its_words = sorted(form(words[n]) for n in run) == sorted(map(form, own))
        if is_its_words and not _is_another(name, words[: run[0] + 1], fillers):
            return " ".join(
                words[n] for n in places if n not in run and words[n].lower() not in fillers
            )
    return None


def _is_another(name: str, words: list[str], fillers: set[str]) -> bool:
    """Whether the words that lead up to it make it another, as "a blue car" is beside "my car"."""
    *_, earlier, last = "", "", *(each.lower() for each in words[:-1])
    first = name.split()[0]
    owner = first.lower() if first.lower() in _OWNERS else None
    is_proper = first[0].isupper() and first.lower() not in _DETERMINERS
    if is_proper and words[-1][0].isupper():
        return False
    if last in _DETERMINERS:
        return bool(owner and last not in (owner, "the")) or (is_proper and last not in _OWNERS)
    is_described = bool(content_words(last)) and last not in fillers
    return is_described and earlier in ("", *_DETERMINERS) and not last.endswith("ing")
