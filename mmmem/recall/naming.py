"""The texts that a thing's picture is compared with. The rules know English only."""

import re

_COLOURS = "red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "black", "white"
_A_COLOUR = re.compile(rf"\b(?:{'|'.join(_COLOURS)})\b")
_LEAD_IN = re.compile(r"^(?:where (?:is|are) |find |go to )?(?:(?:the|an?|my|our|your) )?")
COMINGS = (
    r"(?:comes?|came)(?: in| by| back| here| into view)?|arrives?|arrived|appears?|appeared|"
    r"(?:shows?|turns?|showed|turned) up|visits?|visited|(?:is |are )?(?:here|there|in view)"
)
_COMING = re.compile(rf" (?:{COMINGS})$")
_REQUEST = re.compile(
    r"^(?:please )?(?:(?:tell|alert|notify|warn|let) (?:me|us) (?:know )?)?"
    r"(?:when(?:ever)?|if|as soon as) (?:there(?: is|'s| are) |you see )?"
)
_SOMEONE = re.compile(r"\b(?:some|any)(?:one|body)\b")
COMMON_SIGHTS = (
    "a person", "a child", "a crowd", "a hand", "a face", "a dog", "a cat", "a bird", "an animal",
    "a car", "a truck", "a bicycle", "a street", "a building", "a door", "a window", "a wall",
    "a floor", "an empty room", "a table", "a chair", "a box", "a bag", "a screen", "a sign",
    "a tree", "grass", "the sky", "water", "food", "a machine", "a shadow",
)  # fmt: skip
_SIGHTS = {_LEAD_IN.sub("", sight).removesuffix("s") for sight in COMMON_SIGHTS}
_PEOPLE = re.compile(r"people|(?:wo)?m[ae]n|humans?|(?:some|any)(?:one|body)")


def wording(text: str) -> str:
    """The form for which the threshold was chosen."""
    return "a " + (_LEAD_IN.sub("", text.lower()).rstrip("?.!") or text)


def is_a_common_sight(text: str) -> bool:
    noun = wording(text).removeprefix("a ")
    return bool(_PEOPLE.fullmatch(noun)) or noun.removesuffix("s") in _SIGHTS


def rivals(text: str) -> list[str]:
    """The same in each other colour. A blue mug resembles "a red mug", but "a blue mug" more."""
    named = _A_COLOUR.findall(text := wording(text))
    others = [colour for colour in _COLOURS if colour not in named]
    return [_A_COLOUR.sub(colour, text) for colour in others] if len(named) == 1 else []


def subject(text: str) -> str:
    """What a standing question or a question about visits looks for."""
    bare = _COMING.sub("", _REQUEST.sub("", text.lower()).rstrip("?.! ")) or text
    return _SOMEONE.sub("a person", re.sub(r"^(?:the|my|our) ", "a ", bare))
