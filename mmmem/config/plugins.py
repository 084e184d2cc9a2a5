"""Finds plug-ins by name: a built-in file, `my_file.py:Name`, or an object of the caller's.

Code runs only if this process was given it in a preset or an override. A name that is only found in
a stored memory does not run, since a memory may come from anyone.
"""

import hashlib
import re
import runpy
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from mmmem.errors import InputError, first_line


class Kind(NamedTuple):
    """The folder that has a file for each built-in plug-in, and the members that any one needs."""

    folder: str
    needs: tuple[str, ...]


KINDS = {
    "encoder.backend": Kind("backends/image_text", ("identity", "encode_pictures", "encode_texts")),
    "abstract.policy": Kind("memory/policies", ("__call__",)),
    "latent.policy": Kind("memory/policies", ("__call__",)),
    "latent.method": Kind("memory/latent/methods", ("write", "read")),
    "agent.method": Kind("qa/agents/methods", ("look_again",)),
}
_IN_A_FILE = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
_given: dict[str, Any] = {}


@cache  # asked at every consolidation
def names_in(folder: str) -> list[str]:
    """Lists the public modules in one of mmmem's folders."""
    return sorted(file.stem for file in (Path(__file__).parents[1] / folder).glob("[!_]*.py"))


def module_in(folder: str, name: str) -> Any:
    return import_module(f"mmmem.{folder.replace('/', '.')}.{name}")


def built_in(setting: str) -> list[str]:
    return names_in(KINDS[setting].folder)


def admit(setting: str, value: Any, folder: Path) -> str:
    """Allows a plug-in to run, and returns its name for the settings. Paths start at `folder`."""
    if callable(value) or hasattr(value, KINDS[setting].needs[-1]):
        name = f"object {getattr(value, '__name__', type(value).__name__)}"
        value = _usable(setting, name, value)
        names = (f"{name} {number}" if number > 1 else name for number in count(1))
        return next(each for each in names if _given.setdefault(each, value) is value)
    found = _IN_A_FILE.fullmatch(str(value))
    if value in built_in(setting) or (str(value) in _given and not found):
        return str(value)
    if not found:
        raise InputError(
            f"{setting} cannot be {value!r}; choose from {', '.join(built_in(setting))}, "
            "or name your own as my_file.py:Name"
        )
    if not (file := (folder / Path(found["file"]).expanduser()).resolve()).is_file():
        raise InputError(f"{setting} names {file}, which does not exist; check the path")
    name = f"{file}:{found['name']}"
    _given[name] = _usable(setting, name, _run(file, found["name"], file.read_bytes()))
    return name


def find(setting: str, name: str) -> Any:
    if name in built_in(setting):
        module = module_in(KINDS[setting].folder, name)
        return getattr(module, name, module)
    return _given[trusted(setting, name)]


def trusted(setting: str, name: str) -> str:
    """Returns the admitted plug-in that may run for a stored name, even if its file has moved."""
    if name in built_in(setting):
        return name
    namesakes = (each for each in reversed(_given) if Path(each).name == Path(name).name)
    if (given := name if name in _given else next(namesakes, None)) is None:
        raise InputError(
            f"this memory was written with the code in {name}; "
            f"if you trust it, give it again as {setting}"
        )
    return given


def fingerprint(names: Iterable[str | None]) -> str:
    """Hashes the user's plug-in files among `names`, so that an edit is noticed."""
    files = (found["file"] for name in names if (found := _IN_A_FILE.fullmatch(name or "")))
    return "".join(hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files)


def _usable(setting: str, name: str, code: Any) -> Any:
    try:
        code = _instance(code) if isinstance(code, type) else code
    except Exception as error:
        cause = first_line(error)
        raise InputError(f"{name} cannot be made without arguments ({cause})") from error
    if missing := [each for each in KINDS[setting].needs if not hasattr(code, each)]:
        raise InputError(f"{name} cannot serve as {setting}; it has no {' or '.join(missing)}")
    return code


@cache
def _instance(kind: type) -> Any:
    return kind()


@cache
def _run(file: Path, name: str, _content: bytes) -> Any:
    """Runs the file and returns `name` from it. `_content` makes an edited file miss the cache."""
    try:
        defined = runpy.run_path(str(file))
    except Exception as error:
        raise InputError(f"{file} does not run ({first_line(error)}); mend it") from error
    if name not in defined:
        raise InputError(f"{file} defines no {name}; check the name")
    return defined[name]
