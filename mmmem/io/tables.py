"""Text files and tables, however an editor or a spreadsheet saved them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet

from mmmem.config.extras import needing
from mmmem.errors import InputError, first_line
from mmmem.io.times import check_is_no_date, parse_when

# A table has too few accented letters to tell more code pages apart.
_TABLE_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_SEPARATORS = ",;\t|"
_TITLE_ROWS, _DEEPEST = 20, 32
_TOTAL = re.compile(r"(?:grand |sub ?)?(?:total[se]?|sum|summe|gesamt\w*):?", re.I)
_OPTION_COLUMN = re.compile(r"(?:option|choice)_?(?:\d+|[a-z])|a\d|[a-h]")


def as_text(content: bytes, encodings: Iterable[str] | None = None) -> str:
    """Decodes text in the detected one of `encodings`, or by default of any still in use."""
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
    decoded = as_text(content, _TABLE_ENCODINGS)
    if "\0" in decoded:
        raise InputError(f"{path} is not text; save it as plain text in UTF-8")
    # What is pasted from a chat or a page comes between Markdown's fences.
    return re.sub(r"(?m)^```\w*$", "", io.StringIO(decoded, newline=None).read())


@dataclass(frozen=True)
class Row:
    """A table's row. Column names are in lower case with underscores; empty cells are left out."""

    cells: dict[str, Any]
    where: str

    def __getitem__(self, name: str) -> Any:
        if name not in self.cells:
            raise self.error(f"there is no {name!r}; add it")
        return self.cells[name]

    def get(self, *names: str) -> Any:
        """The first of these cells that is filled, or None."""
        return next((self.cells[name] for name in names if name in self.cells), None)

    def error(self, problem: object) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def when(self, name: str) -> Any:
        cell = self.get(name)
        if not isinstance(cell, str | int | float | None):
            raise self.error(f"{name} cannot be {cell!r}; give seconds")
        if isinstance(cell, str):  # a decimal comma, unless it could part thousands
            cell = re.sub(r"(?<=\d),(?=(\d{1,2}|\d{4,})$)", ".", cell)
        try:
            return None if cell is None else parse_when(cell)
        except InputError as error:
            raise self.error(error) from None

    def check_are_no_dates(self, *names: str) -> None:
        """A spreadsheet saves a date as a bare number when its cell has lost its format."""
        for cell in map(self.get, names):
            try:
                check_is_no_date(cell.replace(",", ".") if isinstance(cell, str) else None, False)
            except InputError as error:
                raise self.error(error) from None

    def seconds(self, name: str) -> float | None:
        time = self.when(name)
        if not isinstance(time, float | None):
            raise self.error(f"{name} is a date; give seconds from the start of the video")
        return time

    def needed_seconds(self, name: str) -> float:
        if (seconds := self.seconds(name)) is None:
            raise self.error(f"there is no {name!r}; add it")
        return seconds

    def options(self) -> list[str]:
        """Reads answer options from a list, a cell with `|` between them, or a column for each."""
        listed = self.get("options", "choices", "candidates")
        if listed is None:
            columns = filter(_OPTION_COLUMN.fullmatch, self.cells)
            listed = [self.cells[name] for name in sorted(columns, key=lambda c: (len(c), c))]
        elif isinstance(listed, str):
            listed = _json(listed, self.where) if listed.startswith("[") else listed.split("|")
        if not isinstance(listed, list):
            raise self.error("the options must be a list")
        return [str(option).strip() for option in listed]


def as_row(cells: Any, where: str) -> Row:
    if not isinstance(cells, dict):
        raise InputError(f"{where}: expected an object with named fields")
    if _is_too_deep(cells):
        raise InputError(f"{where}: its values are nested over {_DEEPEST} deep; flatten them")
    stripped = {_name(k): v.strip() if isinstance(v, str) else v for k, v in cells.items()}
    return Row({name: cell for name, cell in stripped.items() if cell not in ("", None)}, where)


def read_rows(path: Path, columns: Collection[str]) -> list[Row]:
    """The header must name one of `columns`. A `.txt` file without one is the first column."""
    is_parquet = path.suffix.lower() == ".parquet"
    text = "" if is_parquet else read_text(path)
    if is_parquet or text.lstrip().startswith("["):
        entries = enumerate(_parquet(path) if is_parquet else _json(text, str(path)), 1)
        rows = [as_row(entry, f"{path}, entry {number}") for number, entry in entries]
    elif text.lstrip().startswith("{"):
        rows = [as_row(_json(line, where), where) for line, where in _lines(text, path)]
    elif (table := _table(text, path, columns)) is not None:
        rows = table
    elif path.suffix.lower() == ".txt":
        rows = [as_row({next(iter(columns)): line}, where) for line, where in _lines(text, path)]
    else:
        raise InputError(f"{path} has no column {' or '.join(map(repr, columns))}; add a header")
    if not (rows := [row for row in rows if row.cells]):
        raise InputError(f"{path} has no rows; add some")
    return rows


def read_json(path: Path) -> Any:
    return _json(read_text(path), str(path))


def _json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid JSON ({error})") from None


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        lists = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [e for own in lists for e in own if isinstance(e, dict | list)]):
            return False
    return True


def _parquet(path: Path) -> Any:
    with needing("parquet", f"reading {path.name}"):
        import pyarrow.parquet

    try:
        return pyarrow.parquet.read_table(path).to_pylist()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} ({first_line(error)}); check the file") from None


def _lines(text: str, path: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield line, f"{path}, line {number}"


def _table(text: str, path: Path, columns: Collection[str]) -> list[Row] | None:
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            titles = (list(map(_name, cells)) for cells in islice(reader, _TITLE_ROWS))
            header = next((names for names in titles if set(names) & set(columns)), None)
            if header:
                rows = [_zipped(header, row, f"{path}, line {reader.line_num}") for row in reader]
                return _without_totals([row for row in rows if row.cells])
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotes") from None
    return None


def _without_totals(rows: list[Row]) -> list[Row]:
    """Drops a spreadsheet's last rows if they hold only a word such as "Total" and sums."""
    while rows[1:]:
        texts = [cell for cell in rows[-1].cells.values() if re.search(r"[^\W\d_]", cell)]
        if len(texts) != 1 or not _TOTAL.fullmatch(texts[0]):
            break
        rows.pop()
    return rows


def _zipped(header: list[str], cells: list[str], where: str) -> Row:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{where}: more cells than columns; put quotes around texts with commas")
    return as_row(dict(zip(header, cells, strict=False)), where)


def _name(column: str) -> str:
    return re.sub(r"[\s-]+", "_", column.strip().lower())
