"""The kinds of live source. Each file has a `KIND`, which is a `mmmem.sources.live.Kind`."""

import re
from pathlib import Path

from mmmem.config import plugins
from mmmem.errors import InputError
from mmmem.sources.live import Address, Kind, expanded

_FOLDER = "sources/feeds"
_ASKED_LAST = "network", "file"  # they accept any URL and any path


def kind_of(address: Address) -> Kind:
    return _named(address.kind)


def parse_address(text: str, folder: Path = Path()) -> Address:
    """Finds the kind of feed that accepts `text`. Paths are relative to `folder`."""
    text = expanded(text.strip())
    names = [name for name in plugins.names_in(_FOLDER) if name not in _ASKED_LAST]
    for name in *names, *_ASKED_LAST:
        if address := _named(name).parse(text, folder):
            return address
    mistyped_url = "@" in text or re.match(r"\w{3,}:", text)
    raise InputError(
        f"{'that source' if mistyped_url else text} is no file; give a video, an rtsp:// or "
        "http:// address, webcam, browser or sim"
    )


def _named(name: str) -> Kind:
    kind: Kind = plugins.module_in(_FOLDER, name).KIND
    return kind
