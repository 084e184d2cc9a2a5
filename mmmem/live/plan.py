"""The plan of a watch: its sources, standing questions and webhooks, from flags or a YAML file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from mmmem.config.presets import read_yaml
from mmmem.errors import InputError
from mmmem.live.mqtt import MQTT_SCHEMES
from mmmem.sources.feeds import parse_address
from mmmem.sources.image_zones import Zones, as_polygon
from mmmem.sources.live import Address, checked_name, checked_url, expanded, split_name

MAX_SOURCES = 32


@dataclass(frozen=True)
class LiveSource:
    name: str
    address: Address
    zones: Zones = field(default_factory=Zones)
    listen: bool = False
    """Whether its speech is transcribed."""
    verify: bool = True
    """Whether the certificate of an encrypted address must be valid."""

    @classmethod
    def parse(cls, text: str, only: Sequence[str] = (), ignore: Sequence[str] = ()) -> "LiveSource":
        """Parses `ADDRESS` or `NAME=ADDRESS`. `only` and `ignore` are zones of its frames."""
        name, rest = split_name(text)
        address = parse_address(rest)
        name = address.default_name if name is None else checked_name(name)
        return cls(name, address, _zones(only, ignore))


@dataclass(frozen=True)
class StandingQuestion:
    question: str
    source: str | None = None
    confirm: bool = False
    """Whether the video-LLM must confirm a match before the alert fires."""


@dataclass(frozen=True)
class Plan:
    sources: Sequence[LiveSource] = ()
    questions: Sequence[StandingQuestion] = ()
    webhooks: Sequence[str] = field(default=(), repr=False)
    speed: float = 1
    """The playback speed of files and simulators. At any but 1, they wait and shed no frames."""
    loop: bool = False
    mqtt: str | None = field(default=None, repr=False)
    """The address of a broker that gets the alerts."""
    folder: Path | None = None
    """A folder of recordings, which is indexed and followed."""

    def __post_init__(self) -> None:
        if not self.speed > 0:
            raise InputError(f"the speed cannot be {self.speed}; give a number above 0, or inf")
        if len(self.sources) > MAX_SOURCES:
            raise InputError(f"there are {len(self.sources)} sources; give at most {MAX_SOURCES}")
        for name, count in Counter(source.name for source in self.sources).items():
            if count > 1:
                raise InputError(f"two sources are called {name!r}; name each, as in door=ADDRESS")
        for url in self.webhooks:
            checked_url(url, ("http", "https"))
        if self.mqtt:
            checked_url(self.mqtt, MQTT_SCHEMES)


def _shorthand_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda entry: entry if isinstance(entry, dict) else {key: entry})


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _SourceEntry(_Entry):
    address: str
    only: list[list[float]] = []
    ignore: list[list[float]] = []
    listen: bool = False
    verify: bool = True


class _QuestionEntry(_Entry):
    question: str
    source: str | None = None
    confirm: bool = False


class _File(_Entry):
    sources: dict[str, Annotated[_SourceEntry, _shorthand_for("address")]] = {}
    alerts: list[Annotated[_QuestionEntry, _shorthand_for("question")]] = []
    webhooks: list[str] = []
    mqtt: str | None = None


def read_plan(path: Path) -> Plan:
    sections = {name: content for name, content in read_yaml(path).items() if content is not None}
    try:
        file = _File.model_validate(sections)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        place = "a key" if "@" in place or "//" in place else place  # a URL may hold a password
        raise InputError(f"{path}, {place}: {problem['msg']}") from None
    sources = []
    for name, entry in file.sources.items():
        name, address = checked_name(name), parse_address(entry.address, path.parent)
        zones = _zones(entry.only, entry.ignore)
        sources.append(LiveSource(name, address, zones, entry.listen, entry.verify))
    questions = [StandingQuestion(**entry.model_dump()) for entry in file.alerts]
    webhooks = [expanded(url) for url in file.webhooks]
    return Plan(sources, questions, webhooks, mqtt=file.mqtt and expanded(file.mqtt))


def _zones(only: Sequence[Any], ignore: Sequence[Any]) -> Zones:
    return Zones(tuple(map(as_polygon, only)), tuple(map(as_polygon, ignore)))
