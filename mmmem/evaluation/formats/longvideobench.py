"""LongVideoBench: `lvb_val.json`."""

import re
from pathlib import Path

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, each_row, overall_and_by_kind
from mmmem.evaluation.replies import LETTER_ONLY, bare_options, guess, letter_at
from mmmem.io.tables import Row, read_rows
from mmmem.qa.choice import lettered


def read(path: Path) -> list[Item | InputError]:
    return each_row(read_rows(path, ["video_path"]), _item)


def _item(row: Row) -> Item:
    return Item(
        id=str(row["id"]),
        task="question",
        video=str(row["video_path"]),
        text=str(row["question"]),
        kind=f"{row['duration_group']} s",
        options=(options := bare_options(row)),
        answer=letter_at(row, row.get("correct_choice")),
        prompt=f"{row['question']}\n{lettered(options)}\n{LETTER_ONLY}\n",
        subtitles=row.get("subtitle_path"),
        subtitles_start=row.seconds("starting_timestamp_for_subtitles") or 0,
    )


def is_right(reply: str, item: Item) -> bool:
    """The first capital from A to E, even inside a word, as the benchmark has it."""
    first = re.search("[A-E]", re.sub("Best (?:answer|option):", "", reply))
    return (first[0] if first else guess(item)) == item.answer


FORMAT = Format(read, is_right, overall_and_by_kind, reply_tokens=32)
