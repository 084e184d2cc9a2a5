"""Sources other than plain recordings and images. Each file has two functions:

    recognises(named) -> bool
    as_source(named, options: LogOptions) -> Source

`named` is the `Path` of a file or a folder, or whatever other object `ingest` was given.
"""

from typing import Any

from mmmem.config import plugins

_FOLDER = "sources/formats"


def format_of(named: Any) -> Any:
    """Returns the module that recognises it, or None."""
    formats = (plugins.module_in(_FOLDER, name) for name in plugins.names_in(_FOLDER))
    return next((each for each in formats if each.recognises(named)), None)
