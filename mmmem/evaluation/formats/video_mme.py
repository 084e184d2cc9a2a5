"""Video-MME: its Parquet file, or those rows as JSON."""

from pathlib import Path

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, each_row, overall_and_by_kind
from mmmem.evaluation.replies import LETTER_ONLY, bare_options, checked_letter, is_explicitly_right
from mmmem.io.tables import Row, read_rows
from mmmem.qa.choice import lettered

_INSTRUCTION = (
    "Select the best answer to the following multiple-choice question based on the video and the "
    "subtitles. Respond with only the letter (A, B, C, or D) of the correct option."
)


def read(path: Path) -> list[Item | InputError]:
    return each_row(read_rows(path, ["videoid"]), _item)


def _item(row: Row) -> Item:
    return Item(
        id=str(row["question_id"]),
        task="question",
        video=str(row["videoid"]),
        text=str(row["question"]),
        kind=str(row["duration"]),
        options=(options := bare_options(row)),
        answer=checked_letter(row),
        prompt=f"{_INSTRUCTION}\n{row['question']}\n{lettered(options)}\n\n{LETTER_ONLY}",
    )


FORMAT = Format(read, is_explicitly_right, overall_and_by_kind)
