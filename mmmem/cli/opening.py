"""The flags with which a command opens its target, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mmmem.cli import options

if TYPE_CHECKING:
    from mmmem.api import Memory


@dataclass
class Opening:
    target: options.Target
    preset: options.Preset = None
    config: options.Config = None
    assignments: options.Set = None
    model: options.Model = None
    device: options.Device = "auto"

    def set(self, key: str, value: object | None) -> None:
        """For a flag that stands for a setting."""
        if value is not None:
            self.assignments = [*(self.assignments or ()), f"{key}={value}"]

    def arguments(self) -> dict[str, Any]:
        chosen = options.chosen_settings(self.preset, self.config, self.assignments, self.model)
        return chosen | {"device": self.device}

    def memory(self, will_ask: bool = False) -> "Memory":
        arguments = self.arguments()  # a mistake should not have to wait for the import of torch

        from mmmem.targets import open_target

        return open_target(self.target, will_ask=will_ask, **arguments)


def opens_target(command: Callable[..., None]) -> Callable[..., None]:
    """The command's first argument, an `Opening`, becomes its target and those flags."""
    target, *flags = inspect.signature(Opening).parameters.values()
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        command(Opening(**{each.name: given.pop(each.name) for each in (target, *flags)}), **given)

    parameters = [target, *own, *flags]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags
