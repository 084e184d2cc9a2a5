"""What applies to a whole memory: its settings, models, erasure count and consolidated slots."""

import json
from dataclasses import asdict
from typing import Any, Literal, cast

from mmmem.backends.protocols import EncoderIdentity
from mmmem.config.settings import Settings, StorageSettings, is_served
from mmmem.errors import stored_content
from mmmem.memory.slots import Slot, slots_from_tensors, slots_to_tensors
from mmmem.store.compression import pack, unpack
from mmmem.store.database import Database

Listing = Literal["standing_questions", "alerts"]


class Meta:
    def __init__(self, database: Database) -> None:
        self._database = database

    @stored_content("the settings")
    def settings(self) -> dict[str, Any] | None:
        stored = self._get("settings")
        return _without_server(json.loads(stored)) if stored else None

    def set_settings(self, settings: Settings) -> None:
        self._set("settings", json.dumps(_without_server(settings.model_dump(mode="json"))))

    def set_settings_but_limits(self, settings: Settings) -> None:
        self.set_settings(settings.model_copy(update={"storage": self.limits()}))

    def limits(self) -> StorageSettings:
        return StorageSettings(**(self.settings() or {})["storage"])

    def set_limits(self, limits: StorageSettings) -> None:
        """Unlike other settings, limits persist once they have been given."""
        settings = self.settings() or {}
        if settings.get("storage") != limits.model_dump():
            self._set("settings", json.dumps(settings | {"storage": limits.model_dump()}))

    @stored_content("the name of the encoder")
    def encoder(self) -> EncoderIdentity | None:
        """Returns None until the first embedding is stored."""
        stored = self._get("encoder")
        return EncoderIdentity(**json.loads(stored)) if stored else None

    def set_encoder(self, identity: EncoderIdentity) -> None:
        self._set("encoder", json.dumps(asdict(identity)))

    def note_first_embeddings(self, identity: EncoderIdentity, settings: Settings) -> None:
        """The first write of an embedding fixes the memory's encoder and settings."""
        if self.encoder() is None:
            self.set_encoder(identity)
            self.set_settings_but_limits(settings)

    def latent_model(self) -> str | None:
        """The name and revision of the video-LLM whose tokens are stored, if any are."""
        return cast(str | None, self._get("latent_model"))

    def set_latent_model(self, model: str) -> None:
        self._set("latent_model", model)

    def sentence_model(self) -> str | None:
        """The name of the model that embedded the passages, if there are any."""
        return cast(str | None, self._get("sentence_model"))

    def set_sentence_model(self, model: str) -> None:
        self._set("sentence_model", model)

    def sound_model(self) -> str | None:
        """The name of the model that embedded the sounds, if there are any."""
        return cast(str | None, self._get("sound_model"))

    def set_sound_model(self, model: str) -> None:
        self._set("sound_model", model)

    def erasures(self) -> int:
        """Counts deletions and rewrites. Anything that was read at a lower count is stale."""
        return int(self._get("erasures") or 0)

    def is_scrubbed(self) -> bool:
        return int(self._get("scrubbed") or 0) == self.erasures()

    def count_erasure(self) -> None:
        self._set("erasures", self.erasures() + 1)

    def count_rewrite(self) -> None:
        """Makes other programs reload, as an erasure does, but leaves nothing to scrub."""
        was_scrubbed = self.is_scrubbed()
        self.count_erasure()
        if was_scrubbed:
            self.set_scrubbed(self.erasures())

    def set_scrubbed(self, erasures: int) -> None:
        self._set("scrubbed", erasures)

    def consolidated_slots(self) -> list[Slot]:
        """The long-term slots of all streams that have ended, consolidated together."""
        stored = self._get("abstract")
        with stored_content("the abstract tier"):
            return slots_from_tensors(unpack(stored)) if stored else []

    def is_consolidated(self) -> bool:
        return not self._database.value("SELECT value = '' FROM meta WHERE name = 'abstract'")

    def discard_consolidated_slots(self) -> None:
        self._set("abstract", "")

    def set_consolidated_slots(self, slots: list[Slot]) -> None:
        self._set("abstract", pack(slots_to_tensors(slots), final=True))

    def listed(self, name: Listing) -> list[dict[str, Any]]:
        return list(json.loads(self._get(name) or "[]"))

    def set_listed(self, name: Listing, entries: list[dict[str, Any]]) -> None:
        self._set(name, json.dumps(entries, separators=(",", ":")))

    def _get(self, name: str) -> Any:
        return self._database.value("SELECT value FROM meta WHERE name = ?", name)

    def _set(self, name: str, value: str | bytes | int) -> None:
        self._database.run("INSERT OR REPLACE INTO meta VALUES (?, ?)", name, value)


def _without_server(settings: dict[str, Any]) -> dict[str, Any]:
    """A memory may come from anyone, so it must not decide where frames and an API key are sent."""
    if is_served(settings["video_llm"].get("model", "")):
        del settings["video_llm"]["model"]
    return settings
