"""Keeps what a memory writes out from replacing the files that it was made from."""

from pathlib import Path

from mmmem.errors import InputError
from mmmem.sources.subtitles import subtitle_files
from mmmem.store.store import Store


def check_is_no_source(store: Store, out: Path | None) -> None:
    if out is None:
        return
    out = out.resolve()
    recordings = (Path(stream.path) for stream in store.streams.all() if stream.path)
    for recording in (each for each in recordings if each.parent == out.parent):
        if out == recording or out in subtitle_files(recording):
            raise InputError(f"{out} is a source of this memory; name another file")
