"""Resolves a model's name to a local checkpoint, downloading only what is missing, and loads it."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from mmmem.errors import ModelError, explained, first_line
from mmmem.io.terminal import busy

# The Hub's client reads this once, on import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Weights come as safetensors only: the other formats are pickles.
_FILE_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]
_IN_SUBFOLDERS = ["*/*"]
# While transformers builds a model, it changes torch's default dtype for the whole process. Two
# loads that overlap would leave it changed, and code that runs beside one must name its dtypes.
_ONE_LOAD_AT_A_TIME = Lock()


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    commit: str | None

    @cached_property
    def revision(self) -> str:
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        for weights in sorted(self.folder.glob("*.safetensors")):
            with weights.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def config(self, file: str) -> dict[str, Any]:
        with loading(self.name):
            return dict(json.loads((self.folder / file).read_bytes()))

    def image_processing(self) -> dict[str, Any]:
        """The image processor's config, which transformers 5 nests inside the processor's."""
        if (self.folder / "preprocessor_config.json").exists():
            return self.config("preprocessor_config.json")
        return dict(self.config("processor_config.json").get("image_processor", {}))

    def chat_template(self) -> str:
        """Transformers 5 saves it as a file of its own, and earlier versions inside JSON."""
        if (own := self.folder / "chat_template.jinja").exists():
            return own.read_text("utf-8")
        return str(self.config("chat_template.json")["chat_template"])


def fetch(name: str, revision: str | None = None) -> Checkpoint:
    if checkpoint := at_hand(name, revision):
        return checkpoint
    if not Path(name).expanduser().is_dir():
        folder = _download(name, revision)
        if any(folder.glob("*.safetensors")):
            return Checkpoint(name, folder, folder.name)
    raise ModelError(f"{name} has no safetensors weights; convert them or choose another model")


def at_hand(name: str, revision: str | None = None) -> Checkpoint | None:
    """The checkpoint, if it is a folder or has been downloaded."""
    folder, commit = Path(name).expanduser(), None
    if not folder.is_dir():
        try:
            folder = _snapshot(name, revision, local_files_only=True)
        except (OSError, ValueError):
            return None
        commit = folder.name
    return Checkpoint(name, folder, commit) if any(folder.glob("*.safetensors")) else None


def _snapshot(name: str, revision: str | None, **options: Any) -> Path:
    from huggingface_hub import snapshot_download

    options |= {"allow_patterns": _FILE_PATTERNS, "ignore_patterns": _IN_SUBFOLDERS}
    return Path(str(snapshot_download(name, revision=revision, **options)))


def _download(name: str, revision: str | None) -> Path:
    try:
        with busy(f"Downloading {name}"):
            return _snapshot(name, revision, tqdm_class=_download_bar())
    except Exception as error:  # the Hub client lets its HTTP library's errors through
        raise ModelError(
            f"cannot get the model {name} ({first_line(error)}); "
            "check the name and the network, or give a folder that holds it"
        ) from error


def _download_bar() -> Any:
    from huggingface_hub.utils.tqdm import tqdm

    class DownloadBar(tqdm):
        """Shows only the one of the Hub's three bars that knows the total, and so the time left."""

        def __init__(self, *args: Any, **options: Any) -> None:
            shown = options.get("name") == "huggingface_hub.snapshot_download"
            layout = "|{bar}| {n_fmt}B/{total_fmt}B, {remaining} left"
            ours = {"disable": None if shown else True, "leave": False, "bar_format": layout}
            super().__init__(*args, **options | ours)  # type: ignore[no-untyped-call]

    return DownloadBar


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns any error into a `ModelError`: libraries raise all kinds for an unexpected folder."""
    message = "cannot load the model {} ({}); check its name and kind"
    with explained(lambda error: ModelError(message.format(name, first_line(error)))):
        yield


def pretrained(kind: Any, checkpoint: Checkpoint, dtype: Any) -> Any:
    """Loads a transformers model of class `kind`, and fails if any of its weights is missing."""
    from transformers import CONFIG_MAPPING

    config = checkpoint.config("config.json")
    if "auto_map" in config and config.get("model_type") not in CONFIG_MAPPING:
        raise ModelError(
            f"{checkpoint.name} brings code of its own, which mmmem never runs; "
            "choose its version for transformers, whose name often ends in -HF"
        )
    with _ONE_LOAD_AT_A_TIME, loading(checkpoint.name), quiet_transformers():
        model, report = kind.from_pretrained(
            checkpoint.folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # by default it may download compiled kernels, and run them
            output_loading_info=True,
        )
    if report["missing_keys"]:
        lack = f"lacks weights that {kind.__name__} needs"
        raise ModelError(f"{checkpoint.name} {lack}; choose another")
    return model


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hides progress bars and warnings, such as the long one on loading one tower of two."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
