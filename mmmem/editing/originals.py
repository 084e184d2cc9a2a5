"""Keeps what a memory writes out from replacing the files that it was made from."""

from pathlib import Path

from mmmem.errors import InputError
from mmmem.sources.library import Library
from mmmem.sources.media_file import MediaFile
from mmmem.store.store import Store


def check_is_no_source(store: Store, out: Path | None) -> None:
    if out is None or not out.is_file():
        return
    out = out.resolve()
    if any(_is_remembered(store, file) for file in [out, *_subtitled_by(out)]):
        raise InputError(f"{out} is a source of this memory; name another file")


def _subtitled_by(file: Path) -> list[Path]:
    library = Library()
    namesakes = (
        each for each in file.parent.iterdir() if file.name.lower().startswith(each.stem.lower())
    )
    return [each for each in namesakes if each.is_file() and file in library.subtitle_files(each)]


def _is_remembered(store: Store, file: Path) -> bool:
    """Also by its content, since a stream keeps the path of one copy only."""
    streams = store.streams
    return bool(
        streams.at_path(str(file)) or streams.with_fingerprint(MediaFile(file).fingerprint())
    )
