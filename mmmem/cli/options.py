"""The arguments and flags that commands share. Related flags reach a command as one dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmmem.errors import InputError
from mmmem.io.terminal import busy

if TYPE_CHECKING:
    from mmmem.api import Memory
    from mmmem.config.settings import Settings

Target = Annotated[
    str, Argument(metavar="TARGET", help="A memory's folder, a recording, or its web address.")
]
Text = Annotated[str | None, Argument(metavar="TEXT", help="What to look for.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
After = Annotated[
    str | None, Option(metavar="T", help="Only from this time on: 90, 1:30 or 2026-05-01T14:30.")
]
Before = Annotated[str | None, Option(metavar="T", help="Only up to this time.")]
Sources = Annotated[
    list[str] | None,
    Option("--source", metavar="NAME", help="Only this stream or camera; repeatable."),
]
Save = Annotated[
    Path | None, Option(metavar="DIR", help="Write the frames and a contact sheet here.")
]
Out = Annotated[
    Path | None, Option(metavar="FILE", help="Also add a batch's results to this JSON lines file.")
]
Results = Annotated[Path, Option("--out", metavar="DIR", help="Where results and plots go.")]
Budget = Annotated[
    str | None,
    Option(metavar="SIZE", help="Hold the memory under this size, such as 50MB; none lifts it."),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Remove what must go without asking.")]
Preset = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="default, fast, live, robot, or a paper's, such as rekv. A memory remembers its own.",
    ),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="A preset of your own, in YAML.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting of `mmmem presets default`; repeatable.",
    ),
]
Model = Annotated[
    str | None,
    Option(metavar="NAME", help="The video-LLM: a Hugging Face name, a folder, or NAME@URL."),
]
Rounds = Annotated[
    int | None, Option(metavar="N", help="Look again while unsure, and answer up to N times.")
]
Agent = Annotated[str, Option(metavar="NAME", help="retrieval, or policy (the trained network).")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]


def chosen_format(name: str | None, out: Path | None, known: tuple[str, ...]) -> str:
    """Returns the format that the flag names, or else the file's suffix, or else `known[0]`."""
    name = (name or (out.suffix[1:] if out else "") or known[0]).lower()
    if name not in known:
        raise InputError(f"there is no format {name!r}; choose from {', '.join(known)}")
    return name


@dataclass(kw_only=True)
class Filters:
    after: After = None
    before: Before = None
    source: Sources = None

    def __post_init__(self) -> None:
        from mmmem.retrieval.query import filter_query

        filter_query(self.after, self.before)  # reports a bad time before any slow work

    def arguments(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(kw_only=True)
class Overriding:
    assignments: Set = None
    model: Model = None
    device: Device = "auto"

    def set(self, key: str, value: object | None) -> None:
        """Overrides the setting `key` with a flag's value, if the flag was given."""
        if value is not None:
            self.assignments = [*(self.assignments or ()), f"{key}={value}"]

    def overrides(self) -> dict[str, Any]:
        from mmmem.config.presets import parse_assignments, with_shorthands

        return with_shorthands(parse_assignments(self.assignments or ()), model=self.model)


@dataclass(kw_only=True)
class Configuring(Overriding):
    preset: Preset = None
    config: Config = None

    def settings(self) -> "Settings":
        from mmmem.config.presets import load_settings

        return load_settings(self.preset, self.config, self.overrides())

    def arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments for `Memory`."""
        self.settings()  # reports a bad setting before torch is imported
        named = {"preset": self.preset, "config": self.config, "device": self.device}
        return named | {"overrides": self.overrides()}


@dataclass(kw_only=True)
class Writing(Configuring):
    budget: Budget = None

    def overrides(self) -> dict[str, Any]:
        from mmmem.config.presets import with_shorthands

        return with_shorthands(super().overrides(), budget=self.budget)


@dataclass(kw_only=True)
class Opening(Configuring):
    target: Target

    @property
    def path(self) -> Path:
        """For an address, it is the downloaded file."""
        from mmmem.sources.addresses import download, is_address

        return download(self.target) if is_address(self.target) else Path(self.target).expanduser()

    def memory(self, will_ask: bool = False) -> "Memory":
        arguments = self.arguments()
        with busy(f"Opening {(path := self.path).name}"):
            from mmmem.api import open_target

            return open_target(path, will_ask=will_ask, **arguments)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command so that typer sees the fields of each dataclass argument as flags."""
    own = _parameters(command)
    groups = {each: _parameters(each.annotation) for each in own if is_dataclass(each.annotation)}
    fields = [field for group in groups.values() for field in group]
    required = [field for field in fields if field.default is field.empty]
    in_order = dict.fromkeys([*required, *(each for each in own if each not in groups), *fields])
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in in_order]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        for group, flags in groups.items():
            given[group.name] = group.annotation(**{f.name: given.pop(f.name) for f in flags})
        command(**given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


def _parameters(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())
