"""Where a live source is. An address may hold a password, so only `shown` is ever printed."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from mmmem.errors import InputError

MAX_NAME_CHARACTERS = 200
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True)
class Address:
    kind: str
    """The name of its file in `feeds/`."""
    target: str = field(repr=False)
    """A URL, a path, or the number of a camera or house."""
    shown: str
    default_name: str


def split_name(text: str) -> tuple[str | None, str]:
    """`door=rtsp://…` has a name. A URL's query, or a file that is called so, has none."""
    named = re.fullmatch(r"([^=:/\\@]+)=(.+)", text)
    return (named[1], named[2]) if named and not os.path.exists(text) else (None, text)  # noqa: PTH110


def checked_name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME_CHARACTERS and name.isprintable() and name.strip()):
        raise InputError(f"a source's name takes 1 to {MAX_NAME_CHARACTERS} printable characters")
    return name


def number_in(text: str, word: str) -> str | None:
    """3 in `word:3`, and 0 in `word`."""
    found = re.fullmatch(rf"{word}(?::(\d{{1,6}}))?", text)
    return found and str(int(found[1] or 0))


def checked_url(url: str, schemes: tuple[str, ...]) -> tuple[str, str]:
    """The URL, and its scheme and host. Cameras also take passwords in the path and the query."""
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in schemes:
        raise InputError(f"an address must begin with one of {':// '.join(schemes)}://")
    if re.search(r"[/?#].*@", rest):
        raise InputError(
            "an address has / ? or # before an @; in a password write them as %2F %3F %23, "
            "and after the host write @ as %40"
        )
    try:
        parts = urlsplit(f"{scheme}://{rest.rpartition('@')[2]}")
        is_valid = parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"an address has no valid host and port; write {scheme}://host:port/path")
    return f"{scheme}://{rest}", f"{scheme}://{parts.netloc}"


def expanded(text: str) -> str:
    """With the environment's value for each `${NAME}`, escaped where it is part of a login."""

    def value(variable: re.Match[str]) -> str:
        if (found := os.environ.get(variable[1])) is None:
            raise InputError(f"the environment has no {variable[1]}; set it")
        return quote(found, safe="") if "@" in text[variable.end() :] else found

    return _VARIABLE.sub(value, text)
