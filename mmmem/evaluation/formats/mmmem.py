"""mmmem's own rows: searches have a `text`, and questions a `question`."""

from pathlib import Path
from typing import Any

from mmmem.evaluation.items import Format, Item
from mmmem.evaluation.replies import letter_at
from mmmem.io.tables import Row, read_rows
from mmmem.qa.batch import QUERY_COLUMNS, QUESTION_COLUMNS
from mmmem.qa.choice import LETTERS
from mmmem.types import TimeRange


def read(path: Path) -> list[Item]:
    rows = read_rows(path, [*QUERY_COLUMNS, *QUESTION_COLUMNS])
    listed_as_absent = path.suffix.lower() == ".txt"
    return [_item(row, f"{path.stem}:{n}", listed_as_absent) for n, row in enumerate(rows, 1)]


def _item(row: Row, place: str, absent: bool) -> Item:
    question, windows, options = row.get(*QUESTION_COLUMNS), _windows(row), row.options()
    absent = absent or str(row.get("absent")).lower() in ("true", "yes", "1")
    if question is None and not (windows or absent):
        raise row.error("a search needs `start` and `end`, or `absent`; add them")
    first, *others = _any_of(row) or [None]
    return Item(
        id=str(row.cells.get("id", place)),
        task="search" if question is None else "question",
        video=row.get("video") and str(row["video"]),
        text=str(row.get(*QUESTION_COLUMNS, *QUERY_COLUMNS) or ""),
        kind=str(row.get("kind") or ""),
        options=tuple(options),
        answer=None if question is None or absent else first or _answer(row, options),
        also_right=tuple(others),
        windows=windows,
        absent=absent,
        asked_at=row.seconds("asked_at"),
    )


def _any_of(row: Row) -> list[Any]:
    listed = row.get("any_of") or []
    return list(map(str, listed)) if isinstance(listed, list) else str(listed).split("|")


def _answer(row: Row, options: list[str]) -> str | None:
    answer = row["answer"]
    if not options:
        return str(answer)
    if isinstance(answer, str) and answer in options:
        index = options.index(answer)
        if answer.isdecimal() and index != int(answer) < len(options):
            raise row.error(f"the answer {answer} is both an option and an index; give its letter")
        return LETTERS[index]
    if str(answer).upper() in list(LETTERS[: len(options)]):
        return str(answer).upper()
    return letter_at(row, answer)


def _windows(row: Row) -> tuple[TimeRange, ...]:
    start, end = row.seconds("start"), row.seconds("end")
    listed = row.get("windows") or ([] if start is None and end is None else [(start, end)])
    try:
        windows = tuple((float(first), float(last)) for first, last in listed)
    except (TypeError, ValueError):
        raise row.error("a span needs a start and an end in seconds; add both") from None
    if not all(first <= last for first, last in windows):
        raise row.error("a span ends before it starts; swap the two")
    return windows


FORMAT = Format(read)
