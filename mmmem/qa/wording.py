"""What an English request is about: its subject, and the detector's label for it."""

import re
from collections.abc import Collection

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

_OTHER_NAMES = {
    "person": "people persons visitor guest human someone somebody anyone anybody pedestrian",
    "airplane": "plane aeroplane",
    "bicycle": "bike",
    "cell phone": "phone mobile",
    "couch": "sofa",
    "cup": "mug",
    "dining table": "table",
    "knife": "knives",
    "motorcycle": "motorbike",
    "mouse": "mice",
    "potted plant": "plant",
    "refrigerator": "fridge",
    "sports ball": "ball",
    "truck": "lorry lorries",
    "tv": "television",
}


def subject(text: str) -> str:
    """What a standing question or a question about visits looks for."""
    bare = _COMING.sub("", _REQUEST.sub("", text.lower()).rstrip("?.! ")) or text
    return _SOMEONE.sub("a person", re.sub(r"^(?:the|my|our) ", "a ", bare))


def label_named(noun: str, labels: Collection[str]) -> str | None:
    """The detector's label for an English noun, singular or plural."""
    noun = re.sub(r"^(?:the|an?|my|our|any) ", "", noun.strip().lower())
    forms = {noun, noun.removesuffix("s"), noun.removesuffix("es")}
    names = ((label, {label, *_OTHER_NAMES.get(label, "").split()}) for label in labels)
    return next((label for label, its_names in names if forms & its_names), None)
