"""The folders that mmmem keeps its files in, and writes results to."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from mmmem.errors import InputError


def cache_folder() -> Path:
    """Holds only what can be made again: quantised models and the memories of bare files."""
    return Path(os.environ.get("MMMEM_CACHE") or user_cache_path("mmmem")).expanduser()


def bundled(folder: str) -> Path:
    """A data folder, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def prepare_folder(folder: str | Path) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot save to {folder} ({error.strerror}); name a folder") from None
    return Path(folder)
