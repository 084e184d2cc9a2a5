"""Video-MME without subtitles: its Parquet file, or those rows as JSON."""

from pathlib import Path

from mmmem.evaluation.items import Format, Item, overall_and_by_kind
from mmmem.evaluation.replies import LETTER_ONLY, bare_options, is_explicitly_right, lettered
from mmmem.io.tables import read_rows

_INSTRUCTION = (
    "Select the best answer to the following multiple-choice question based on the video and the "
    "subtitles. Respond with only the letter (A, B, C, or D) of the correct option."
)


def read(path: Path) -> list[Item]:
    return [
        Item(
            id=str(row["question_id"]),
            task="question",
            video=str(row["videoid"]),
            text=str(row["question"]),
            kind=str(row["duration"]),
            options=(options := bare_options(row)),
            answer=str(row["answer"]),
            prompt=f"{_INSTRUCTION}\n{row['question']}\n{lettered(options)}\n\n{LETTER_ONLY}",
        )
        for row in read_rows(path, ["videoid"])
    ]


FORMAT = Format(read, is_explicitly_right, overall_and_by_kind)
