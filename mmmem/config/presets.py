"""Settings come in layers: `default.yaml`, then a preset or the user's file, then overrides."""

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from mmmem.config import plugins
from mmmem.config.settings import Settings
from mmmem.errors import InputError, nearest
from mmmem.io.paths import bundled
from mmmem.io.tables import read_text

Overrides = Mapping[str, Any]
"""Values by dotted key, such as `{"sampling.fps": 2}`."""

MAX_FILE_BYTES = 100_000
_MODELS = (
    "encoder.model",
    "video_llm.model",
    "words.speech_model",
    "words.sentence_model",
    "objects.detector",
    "track.model",
    "sounds.model",
    "answer.reranker",
    "answer.reader",
)


def preset_names() -> list[str]:
    return sorted(path.stem for path in bundled("configs").glob("*.yaml"))


def preset_file(name: str) -> Path:
    if (name := name.lower()) not in preset_names():
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(preset_names())}")
    return bundled("configs") / f"{name}.yaml"


def with_shorthands(
    overrides: Overrides | None, model: str | None = None, budget: str | int | None = None
) -> dict[str, Any]:
    """Adds `model` and `budget`, which have flags and arguments of their own, to the overrides."""
    named: dict[str, Any] = {} if model is None else {"video_llm.model": model}
    if budget is not None:
        named["storage.budget"] = None if str(budget).lower() == "none" else budget
    return {**(overrides or {}), **named}


def load_settings(
    preset: str | None = None,
    config: str | Path | None = None,
    overrides: Overrides | None = None,
    remembered: Overrides | None = None,
) -> Settings:
    """Returns validated settings: the defaults, then a preset or a file, then overrides.

    Args:
        preset: The name of a built-in preset.
        config: A YAML file of settings, in place of a preset.
        overrides: Values by dotted key, such as `{"sampling.fps": 2}`.
        remembered: A memory's own settings, which apply unless a preset or a file is named.
    """
    if preset is not None and config is not None:
        raise InputError("a preset and a config file were both given; give one of them")
    if preset is not None:
        config = preset_file(preset)
    values = dict(_defaults())
    chosen = remembered if config is None else {"name": Path(config).stem} | read_yaml(Path(config))
    # Naming a preset must not lift a memory's limits.
    limits = _dotted({"storage": (remembered or {}).get("storage")})
    given = {k: v for k, v in _dotted(chosen or {}).items() if v is not None or k not in limits}
    if config is not None:
        given = _with_code_admitted(given, Path(config).parent)
    on_top = _with_code_admitted(_dotted(overrides or {}), Path())
    if "storage.budget" in on_top:  # the user's choice takes the place of the cameras' default
        on_top.setdefault("storage.live_budget", None)
    for key, value in (limits | given | on_top).items():
        if key not in values:
            raise InputError(f"unknown setting {key!r}; did you mean {_meant(key, values)!r}?")
        values[key] = value
    for key in _MODELS:
        # A memory remembers these, and is opened again from other folders.
        if isinstance(values[key], str | Path) and values[key] and os.path.isdir(values[key]):  # noqa: PTH112
            values[key] = str(Path(values[key]).resolve())
    if re.search(r"://(?:[^/]*@|.*[?#])", str(values["video_llm.model"])):
        raise InputError("a server's URL must hold no secret; put its key in MMMEM_API_KEY")
    settings = _validated(values)
    storage, floor = settings.storage, settings.smallest_budget()
    if any(budget and budget < floor for budget in (storage.budget, storage.live_budget)):
        raise InputError(
            f"the budget is below this preset's floor of {floor / 1e6:g} MB; "
            "raise it, or lower abstract.slots"
        )
    return settings


@cache
def _defaults() -> dict[str, Any]:
    return _dotted(read_yaml(preset_file("default")))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parses `KEY=VALUE` texts into overrides. Values stay text until they are validated."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"{assignment!r} has no value; write KEY=VALUE, as in sampling.fps=2")
        overrides[key] = None if value == "null" else value
    return overrides


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_FILE_BYTES).expandtabs(2)  # YAML forbids tabs for indenting
    try:
        if _expanded_size(yaml.compose(text, yaml.SafeLoader), {}) > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES // 1000} KB"
            raise InputError(f"{path} is over {limit} with its aliases; shorten it")
        content = yaml.safe_load(text)
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        # Its whole message would quote the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{path} is not valid YAML{place}; check it") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} has no sections; write sections of keys, as in default.yaml")
    return content or {}


def _expanded_size(node: yaml.Node | None, known: dict[int, int]) -> int:
    """Estimates the number of characters in a YAML node with its aliases written out."""
    if not isinstance(node, yaml.CollectionNode):
        return len(node.value) if node else 0
    if id(node) not in known:
        parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        known[id(node)] = 1 + sum(max(1, _expanded_size(part, known)) for part in parts)
    return known[id(node)]


def _with_code_admitted(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    named = (key for key in plugins.KINDS if values.get(key) is not None)
    return values | {key: plugins.admit(key, values[key], folder) for key in named}


def _dotted(sections: Overrides) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for section, content in sections.items():
        if isinstance(content, Mapping):
            values |= {f"{section}.{key}".lower(): value for key, value in content.items()}
        elif content is not None or "." in str(section):  # a section may be left empty
            values[str(section).lower()] = content
    return values


def _meant(key: str, valid: Iterable[str]) -> str:
    same_ending = [name for name in valid if name.endswith(f".{key}")]
    return same_ending[0] if same_ending else nearest(key, valid)


def _validated(values: Overrides) -> Settings:
    sections: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (sections.setdefault(section, {}) if section else sections)[name] = value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        problem = error.errors()[0]
        key, given = ".".join(map(str, problem["loc"])), reprlib.repr(problem["input"])
        raise InputError(f"{key} cannot be {given}: {problem['msg']}") from None
