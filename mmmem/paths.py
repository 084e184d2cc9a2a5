"""Where mmmem keeps its own files."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Holds only what can be made again: quantised models and the memories of bare files."""
    return Path(os.environ.get("MMMEM_CACHE") or user_cache_path("mmmem")).expanduser()


def bundled(folder: str) -> Path:
    """A data folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
