"""Readers of annotation files, one data set per file.

A benchmark's instruction to the model is quoted exactly, since scores depend on it. Prompts and
parsing follow lmms-eval 0.7 where it has the benchmark, and else the benchmark's own repository.
"""

from importlib import import_module
from pkgutil import iter_modules

from mmmem.errors import InputError
from mmmem.evaluation.items import Format


def format_names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in iter_modules(__path__))


def find_format(name: str) -> Format:
    if name.lower() not in format_names():
        raise InputError(f"there is no format {name!r}; choose from {', '.join(format_names())}")
    found: Format = import_module(f"{__name__}.{name.lower().replace('-', '_')}").FORMAT
    return found
