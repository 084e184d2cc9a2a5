"""Every public function explains its arguments."""

import inspect
import re
from dataclasses import is_dataclass

import pytest

import mmmem
from mmmem import client, geometry
from mmmem.embodied import env, habitat, sb3, wrappers
from mmmem.live.watch import Watch
from mmmem.qa.chat import Chat
from mmmem.server.listener import Listener

PUBLIC = [
    *(getattr(mmmem, name) for name in mmmem.__all__),
    *(client.Client, geometry.looking, Chat, Watch, Listener, env.HouseEnv, habitat.HabitatEnv),
    *(wrappers.MemoryObservation, wrappers.VectorMemoryObservation, wrappers.GoalAsBytes),
    *(wrappers.MemoryBank, sb3.VecMemoryObservation),
]
# Gymnasium, stable-baselines3 and torch document these, and `Memory` makes `Chat` and `Tools`.
INHERITED = {"reset", "step", "step_wait", "observation", "render", "close", "extra_repr"}


def functions():
    for public in PUBLIC:
        if inspect.isfunction(public):
            yield public.__name__, public, public.__doc__
        elif inspect.isclass(public):
            for name, member in vars(public).items():
                function = getattr(member, "__func__", member)
                if not inspect.isfunction(function) or not function.__module__.startswith("mmmem"):
                    continue
                if name == "__init__" and not (
                    is_dataclass(public) or public in (Chat, mmmem.Tools)
                ):
                    yield public.__name__, function, f"{public.__doc__} {function.__doc__}"
                elif name[0] != "_" and not (name in INHERITED and public.__bases__ != (object,)):
                    yield f"{public.__name__}.{name}", function, function.__doc__


@pytest.mark.parametrize("described", [*functions()], ids=lambda described: described[0])
def test_the_docstring_names_every_argument(described):
    _, function, docstring = described
    assert docstring
    arguments = set(inspect.signature(function).parameters) - {"self", "cls"}
    assert {a for a in arguments if not re.search(rf"`\**{a}`|\b{a}:", docstring)} == set()
