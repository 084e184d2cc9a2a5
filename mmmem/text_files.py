"""A text file's content, however an editor or a spreadsheet saved it."""

import io
from pathlib import Path

from charset_normalizer import from_bytes

from mmmem.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path, most_bytes: int = 100_000_000) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from None
    if len(content) > most_bytes:
        raise InputError(f"{path} is over {most_bytes / 10**6:g} MB; shorten or split it")
    decoded = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not text; save it as plain text in UTF-8")
    return io.StringIO(str(decoded), newline=None).read()
