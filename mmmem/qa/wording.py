"""Reads the texts that get no plan: searches in steps, and requests to watch for something."""

import logging
import re
from collections.abc import Collection

from mmmem.backends.models import Models
from mmmem.backends.protocols import SentenceEncoder
from mmmem.config.settings import Settings
from mmmem.errors import ModelError
from mmmem.retrieval.names import Taught, taught_in
from mmmem.retrieval.presence import Sought
from mmmem.store.store import Store
from mmmem.store.tiers.texts import content_words

log = logging.getLogger(__name__)

_COMING = re.compile(
    r" (?:(?:comes?|came)(?: in| by| back| here| into view)?|arrives?|arrived|appears?|appeared|"
    r"(?:shows?|turns?|showed|turned) up|visits?|visited|(?:is |are )?(?:here|there|in view))$"
)
_REQUEST = re.compile(
    r"^(?:please )?(?:(?:tell|alert|notify|warn|let) (?:me|us) (?:know )?)?"
    r"(?:when(?:ever)?|if|as soon as) (?:there(?: is|'s| are) |you see )?"
)
_ABSENCE = re.compile(
    r"^(?:no ?(?:one|body)|nothing|(?:there(?: is|'s| are) )?no(?= (?!\w+ signs?\b)))\b"
    r"|\b(?:is|are|does|do|has|have)(?: not|n't| no longer)\b"
    r"|^(?:some|any)(?:one|body) le(?:aves|ft)\b"
    r"| (?:has left|(?:goes|went) away|disappear(?:s|ed)|vanishe[sd]|(?:is|are) (?:gone|missing))$"
)
# Only after "when" is this surely a verb, and no foliage.
_LEAVING = re.compile(r"\b(?:when(?:ever)?|if|as soon as) (?:the|my|our|an?) (?:\w+ ){1,2}leaves$")
# A display or a van may "say" something too, and that is seen.
_SPOKEN = re.compile(
    r'^["\u201c\u201e](?P<quoted>.+)["\u201c\u201d]$|\b(?:(?:(?:some|any)(?:one|body)|s?he|they|i|'
    r"people|person|(?:wo)?man|child|kid|baby|voice|speaker|visitor) says?|shouts?|mentions?|"
    r"(?:talks?|speaks?) (?:about|of)|(?:calls?|asks?) for|you hear)[ :]+(?P<words>\S.*)",
    re.IGNORECASE,
)
_SOMEONE = re.compile(r"\b(?:some|any)(?:one|body)\b")
_DEFINITE = re.compile(r"^(?:the|my|our|his|her|their|that|this|any) ")
_SAME_NOUN, _WORDS_OF_A_LABEL = 0.85, 3
_THEN = "then|followed by|dann|danach|luego|puis|ensuite|poi|depois|daarna|potem|затем|потом"
STEP_BREAK = re.compile(
    rf"\s*(?:[;,]?\s*\b(?:(?:and|und|y|et|e|en) )?(?:{_THEN})\b|-*>|\u2192|;|\u7136\u540e)\s*",
    re.IGNORECASE,
)
_MAX_STEPS = 6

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


def steps_in(text: str) -> list[str]:
    """The parts of "A, then B", or none if the text names one thing."""
    steps = [each for each in STEP_BREAK.split(text) if content_words(each)]
    return steps if 1 < len(steps) <= _MAX_STEPS else []


def indefinite(subject: str) -> str:
    """Words an English subject as a caption would, which is what the models know best."""
    return _SOMEONE.sub("a person", _DEFINITE.sub("a ", subject.lower()))


def watched_for(request: str) -> str:
    """What a standing question or `visits` looks for, as in "Tell me when the van comes".

    The planner may drop a word of a subject, and an alert would then watch for something else.
    """
    return indefinite(_COMING.sub("", _REQUEST.sub("", request.lower()).rstrip("?.! ")) or request)


def asks_for_absence(request: str) -> bool:
    """As "the door is not shut" does. An encoder would match it when the door is shut."""
    text = re.sub(r'"[^"]*"', "quoted", request.lower().replace("\u2019", "'")).rstrip("?.! ")
    wordings = _REQUEST.sub("", text), text[max(0, text.find("there")) :]
    is_absence = any(map(_ABSENCE.search, wordings)) or bool(_LEAVING.search(text))
    return is_absence and not listened_for(request)


def listened_for(request: str) -> str | None:
    """The words of a standing question about speech, as in "someone says help", or in quotes."""
    found = _SPOKEN.search(request)
    return (found["quoted"] or found["words"]).strip(" \"'.!?\u201c\u201d") if found else None


def taught_for(store: Store, request: str) -> Taught | None:
    """The taught name that a request is about. "Someone says Rex" is about speech."""
    taught = taught_in(store, watched_for(request)) or taught_in(store, request)
    return taught if taught and (taught.is_a_sound or not listened_for(request)) else None


def sought_by(request: str, models: Models, settings: Settings) -> Sought:
    """Loads the detector if it knows the thing. Where that fails, the encoder decides alone."""
    text, label = watched_for(request), None
    try:
        if len(text.split()) <= _WORDS_OF_A_LABEL:
            label = label_named(text, models.object_labels)
        _ = label and models.detector
    except ModelError as error:
        log.warning("The detector is left out: %s", error)
        label = None
    return Sought(text, label, models, settings)


def label_meant(noun: str, labels: Collection[str], encoder: SentenceEncoder) -> str | None:
    """The detector's label for a noun in any language."""
    if label := label_named(noun, labels):
        return label
    names = [(label, name) for label in labels for name in (label, f"{label}s")]
    names += [("person", name) for name in ("people", "someone") if "person" in labels]
    if len(noun.split()) > 2 or not names:
        return None
    cosines = encoder.encode_texts([name for _, name in names]) @ encoder.encode_texts([noun])[0]
    return names[cosines.argmax()][0] if cosines.max() >= _SAME_NOUN else None


def label_named(noun: str, labels: Collection[str]) -> str | None:
    """The detector's label for an English noun, singular or plural."""
    noun = re.sub(r"^(?:the|an?|my|our|any) ", "", noun.strip().lower())
    forms = {noun, noun.removesuffix("s"), noun.removesuffix("es")}
    names = ((label, {label, *_OTHER_NAMES.get(label, "").split()}) for label in labels)
    return next((label for label, its_names in names if forms & its_names), None)
