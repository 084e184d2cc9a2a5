"""Latent methods, one for each file. A file, a class or an object will do if it has these two."""

from typing import Protocol, cast

from mmmem.config import plugins
from mmmem.memory.latent.question import Question
from mmmem.memory.latent.tiers import Tiers
from mmmem.memory.slots import Slot


class LatentMethod(Protocol):
    def write(self, tiers: Tiers, frames: list[Slot]) -> None:
        """Takes the next frames, each with its token grid. All state goes into `tiers`."""

    def read(self, tiers: Tiers, question: Question) -> list[Slot]:
        """What the model gets. Past `latent.tokens`, the least attended slots are left out."""


def named_method(name: str) -> LatentMethod:
    return cast(LatentMethod, plugins.find("latent.method", name))
