"""Sources other than plain recordings and images. Each file has two functions:

    recognises(named) -> bool
    as_source(named, options: LogOptions) -> Source | list[Source]

`named` is the `Path` of a file or a folder, or whatever other object `ingest` was given.
"""

from typing import Any

from mmmem.config import plugins
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.source import Source

_FOLDER = "sources/formats"


def sources_of(kind: Any, named: Any, options: LogOptions) -> list[Source]:
    found = kind.as_source(named, options)
    return found if isinstance(found, list) else [found]


def format_of(named: Any) -> Any:
    """Returns the module that recognises it, or None."""
    formats = (plugins.module_in(_FOLDER, name) for name in plugins.names_in(_FOLDER))
    return next((each for each in formats if each.recognises(named)), None)
