"""Treats the captions as a document to retrieve from, as in DrVideo.

The entries most like the question are retrieved, and their frames are described again with the
question in view. Each round adds more.
"""

from dataclasses import replace

from mmmem.io.images import from_jpeg
from mmmem.qa.agents.documents import all_captions, as_evidence, nearest
from mmmem.qa.evidence import Evidence, Inquiry

_TOKENS = 32


def look_again(inquiry: Inquiry, known: Evidence | None, wanted: str) -> Evidence | None:
    count, earlier = inquiry.settings.agent.frames, known.moments if known else []
    seen = {each.keyframe for each in earlier}
    found = nearest(inquiry, all_captions(inquiry), wanted, count + len(earlier))
    if not (fresh := [each for each in found if each.keyframe not in seen][:count]):
        return None
    images = [from_jpeg(each.jpeg) for each in fresh]
    details = inquiry.models.video_llm.describe(images, inquiry.question, _TOKENS)
    added = (replace(m, text=f"{m.text} {more}") for m, more in zip(fresh, details, strict=True))
    return as_evidence([*earlier, *added])
