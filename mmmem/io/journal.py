"""An append-only file of results as JSON lines, from which long work can resume."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import Timeout

from mmmem.errors import InputError
from mmmem.io.paths import cache_part, file_lock

_KEY = re.compile(r"[0-9a-f]{20}")
_LINE_START = b'{"key": "00000000000000000000"'


def digest(*inputs: Any) -> str:
    """Returns a short hash of everything that a result depends on."""
    return hashlib.sha256(json.dumps(inputs, default=str, sort_keys=True).encode()).hexdigest()[:20]


class Journal:
    def __init__(self, file: BinaryIO, records: dict[str, dict[str, Any]]) -> None:
        self._file = file
        self.records = records

    def add(self, key: str, result: dict[str, Any]) -> None:
        self.records[key] = {"key": key} | result
        self._file.write(json.dumps(self.records[key]).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    lock = file_lock(cache_part("locks") / digest(path.resolve()), timeout=0)
    try:
        held = lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing {path}; wait for it, or stop it") from None
    with held:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            yield Journal(file, _whole_records(file, path))


def _whole_records(file: BinaryIO, path: Path) -> dict[str, dict[str, Any]]:
    """Reads the records, and truncates a last line that a killed process left unfinished."""
    file.seek(0)
    *lines, unfinished = file.read().split(b"\n")
    try:
        records = {record["key"]: record for record in map(json.loads, filter(bytes.strip, lines))}
        start = unfinished[: len(_LINE_START)] + _LINE_START[len(unfinished) :]
        ours = all(map(_KEY.fullmatch, [*records, json.loads(start + b"}")["key"]]))
    except (ValueError, KeyError, TypeError, RecursionError):
        ours = False
    if not ours:
        raise InputError(f"{path} holds something other than mmmem's results; name a new file")
    file.truncate(file.tell() - len(unfinished))
    return records
