"""Flags that go together, declared once. A command takes each group as one argument."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any

from mmmem.cli import options
from mmmem.io.terminal import busy

if TYPE_CHECKING:
    from mmmem.api import Memory
    from mmmem.config.settings import Settings


@dataclass(kw_only=True)
class Filters:
    after: options.After = None
    before: options.Before = None
    source: options.Sources = None

    def __post_init__(self) -> None:
        from mmmem.retrieval.query import filter_query

        filter_query(self.after, self.before)  # a mistake should not have to wait for an ingest

    def arguments(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(kw_only=True)
class Overriding:
    assignments: options.Set = None
    model: options.Model = None
    device: options.Device = "auto"

    def set(self, key: str, value: object | None) -> None:
        """For a flag that stands for a setting."""
        if value is not None:
            self.assignments = [*(self.assignments or ()), f"{key}={value}"]

    def overrides(self) -> dict[str, Any]:
        from mmmem.config.presets import parse_assignments, with_shorthands

        return with_shorthands(parse_assignments(self.assignments or ()), model=self.model)


@dataclass(kw_only=True)
class Configuring(Overriding):
    preset: options.Preset = None
    config: options.Config = None

    def settings(self) -> "Settings":
        from mmmem.config.presets import load_settings

        return load_settings(self.preset, self.config, self.overrides())

    def arguments(self) -> dict[str, Any]:
        """Those of `Memory`. A mistake should not have to wait for the import of torch."""
        self.settings()
        named = {"preset": self.preset, "config": self.config, "device": self.device}
        return named | {"overrides": self.overrides()}


@dataclass(kw_only=True)
class Writing(Configuring):
    budget: options.Budget = None

    def overrides(self) -> dict[str, Any]:
        from mmmem.config.presets import with_shorthands

        return with_shorthands(super().overrides(), budget=self.budget)


@dataclass(kw_only=True)
class Opening(Configuring):
    target: options.Target

    def memory(self, will_ask: bool = False) -> "Memory":
        arguments = self.arguments()
        with busy(f"Opening {self.target.name}"):
            from mmmem.api import open_target

            return open_target(self.target, will_ask=will_ask, **arguments)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """What typer sees: in place of each group its fields, with the optional ones last."""
    own = list(inspect.signature(command).parameters.values())
    groups = {each: _fields(each.annotation) for each in own if is_dataclass(each.annotation)}
    fields = [field for group in groups.values() for field in group]
    required = [field for field in fields if field.default is field.empty]
    in_order = dict.fromkeys([*required, *(each for each in own if each not in groups), *fields])
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in in_order]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        for group, its in groups.items():
            given[group.name] = group.annotation(**{f.name: given.pop(f.name) for f in its})
        command(**given)

    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


def _fields(group: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(group).parameters.values())
