"""A text file's content, however an editor or a spreadsheet saved it."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

import chardet

from mmmem.errors import InputError

# A table's few accents are too little to tell more code pages apart by.
_OF_TABLES = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"


def as_text(content: bytes, encodings: Iterable[str] | None = None) -> str:
    """Without `encodings`, it may be in any that is still in use."""
    encoding = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        max_bytes=len(content) or 1,
        prefer_superset=True,
        include_encodings=encodings,
    )["encoding"]
    return content.decode(encoding or "utf-8", "replace")  # control codes make it look binary


def read_text(path: Path, most_bytes: int = 100_000_000) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from None
    if len(content) > most_bytes:
        raise InputError(f"{path} is over {most_bytes / 10**6:g} MB; shorten or split it")
    decoded = as_text(content, _OF_TABLES)
    if "\0" in decoded:
        raise InputError(f"{path} is not text; save it as plain text in UTF-8")
    # What is pasted from a chat or a page comes between Markdown's fences.
    return re.sub(r"(?m)^```\w*$", "", io.StringIO(decoded, newline=None).read())
