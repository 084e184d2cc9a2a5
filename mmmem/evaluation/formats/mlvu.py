"""MLVU's multiple-choice tasks: one JSON file for each."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, Record, accuracy_by_kind, each_row
from mmmem.evaluation.replies import bare_options, is_explicitly_right
from mmmem.io.tables import Row, read_rows
from mmmem.qa.choice import LETTERS, lettered

_INSTRUCTION = "Only give the best option.\nBest option: ("


def read(path: Path) -> list[Item | InputError]:
    rows = read_rows(path, ["candidates"])
    if not any(row.get("candidates") for row in rows) and rows[0].get("question_type"):
        raise InputError(f"{path} has open questions, which a large model must judge; leave it out")

    def item(numbered: tuple[int, Row]) -> Item:
        number, row = numbered
        question, options, answer = str(row["question"]), bare_options(row), str(row["answer"])
        if answer not in options:
            raise row.error(f"the answer {answer!r} is none of the candidates")
        return Item(
            id=f"{path.stem}:{number}",
            task="question",
            video=f"{path.stem}/{row['video']}",
            text=question,
            kind=str(row["question_type"]),
            options=options,
            answer=LETTERS[options.index(answer)],
            prompt=f"{question}\n{lettered(options, '({}) {}')}\n\n{_INSTRUCTION}",
        )

    return each_row(enumerate(rows), item)


def aggregate(records: Sequence[Record]) -> dict[str, float]:
    by_task = accuracy_by_kind(records)
    return {"M-Avg": fmean(by_task.values())} | by_task


FORMAT = Format(read, is_explicitly_right, aggregate)
