"""NExT-QA's multiple-choice task: `val.csv` or `test.csv`."""

import re
from pathlib import Path

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, each_row, overall_and_by_kind
from mmmem.evaluation.replies import bare_options, guess, letter_at, trimmed
from mmmem.io.tables import Row, read_rows
from mmmem.qa.choice import LETTERS, lettered

_KINDS = {"C": "causal", "T": "temporal", "D": "descriptive"}


def read(path: Path) -> list[Item | InputError]:
    return each_row(read_rows(path, ["qid"]), _item)


def _item(row: Row) -> Item:
    return Item(
        id=f"{row['video']}_{row['qid']}",
        task="question",
        video=str(row["video"]),
        text=str(row["question"]),
        kind=_KINDS.get(str(row["type"])[0], ""),
        options=(options := bare_options(row)),
        answer=letter_at(row, row["answer"]),
        prompt=f"{row['question']}\n{lettered(options)}",
    )


def is_right(reply: str, item: Item) -> bool:
    return _letter(f" {trimmed(reply)} ", item) == item.answer


def _letter(text: str, item: Item) -> str:
    for form, standalone in (r"\(([A-E])\)", "({})"), ("([A-E]) ", " {} "), (r"([A-E])\.", " {} "):
        if letters := sorted(set(re.findall(form, text))):
            return str(max(letters, key=lambda letter: text.rfind(standalone.format(letter))))
    places = [text.lower().rfind(option.lower()) for option in item.options]
    is_named = len(text.split()) > 5 and max(places) >= 0
    return LETTERS[places.index(max(places))] if is_named else guess(item)


FORMAT = Format(read, is_right, overall_and_by_kind)
