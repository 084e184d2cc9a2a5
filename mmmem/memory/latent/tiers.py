"""The state of a latent method in one stream: named lists of slots, and an archive."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmmem.config.settings import LatentSettings
from mmmem.errors import InputError
from mmmem.memory.policies import NamedPolicy
from mmmem.memory.slots import Slot

if TYPE_CHECKING:
    from mmmem.backends.protocols import LatentLLM


class Tiers(dict[str, list[Slot]]):
    """A new name gives an empty tier."""

    def __init__(self, settings: LatentSettings, model: "LatentLLM | None") -> None:
        self.settings, self._model = settings, model
        self.archived: list[Slot] = []

    @property
    def model(self) -> "LatentLLM":
        if self._model is None:
            raise InputError(f"{self.settings.method} needs a video-LLM; give one as model=")
        return self._model

    def __missing__(self, name: str) -> list[Slot]:
        return self.setdefault(name, [])

    def consolidate(self, slots: Sequence[Slot], size: int) -> list[Slot]:
        """By `latent.policy`."""
        return NamedPolicy(self.settings.policy, "latent.policy")(slots, size)

    def closed_segment(self, frame: Slot) -> list[Slot]:
        """Adds to the tier `waiting`, and returns what that held if it had no more room."""
        closed = self.pop("waiting") if len(self["waiting"]) >= self.settings.segment else []
        self["waiting"] = [frame] if closed else [*self["waiting"], frame]
        return closed

    def archive(self, slot: Slot) -> None:
        """Sets a slot aside until a question retrieves it. Slots must come in time order."""
        self.archived.append(slot)

    def last_archived(self, count: int) -> list[Slot]:
        return self.archived[-count:]
