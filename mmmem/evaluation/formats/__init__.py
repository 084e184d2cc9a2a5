"""Readers of annotation files, one data set per file.

A benchmark's instruction to the model is quoted exactly, since scores depend on it. Prompts and
parsing follow lmms-eval 0.7 where it has the benchmark, and else the benchmark's own repository.
"""

from mmmem.config import plugins
from mmmem.errors import InputError
from mmmem.evaluation.items import Format

_FOLDER = "evaluation/formats"


def format_names() -> list[str]:
    return [name.replace("_", "-") for name in plugins.names_in(_FOLDER)]


def find_format(name: str) -> Format:
    if name.lower() not in format_names():
        raise InputError(f"there is no format {name!r}; choose from {', '.join(format_names())}")
    found: Format = plugins.module_in(_FOLDER, name.lower().replace("-", "_")).FORMAT
    return found
