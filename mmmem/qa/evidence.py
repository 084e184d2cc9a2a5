"""A question with what it is asked of, and what the memory has found for it."""

from collections.abc import Sequence
from typing import NamedTuple

from mmmem.backends.models import Models
from mmmem.backends.protocols import Clip, Prompt
from mmmem.qa.prompt import show
from mmmem.settings import AnswerSettings, Settings
from mmmem.store.store import Store
from mmmem.values import Moment, Query, Step


class Inquiry(NamedTuple):
    question: str
    """As it was asked. The query's text lacks the words that became filters."""
    options: Sequence[str]
    query: Query
    store: Store
    models: Models
    settings: Settings

    @property
    def text(self) -> str:
        return self.query.text or ""


class Evidence(NamedTuple):
    moments: list[Moment]
    proven: int | None = None
    """The option that is settled already, by the memory itself or by an agent."""
    told: str | None = None
    """Likewise, the answer to an open question."""
    clip: Clip | None = None
    """What the model reads in place of the moments' pictures."""
    document: str | None = None
    """The same, for an agent that reads only text."""
    trace: Sequence[Step] = ()

    def shown(self, settings: AnswerSettings) -> Prompt:
        if self.document is not None:
            return [self.document]
        return [self.clip] if self.clip else show(self.moments, settings)
