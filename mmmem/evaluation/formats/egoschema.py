"""EgoSchema: `questions.json`, with `subset_answers.json` beside it."""

import re
from pathlib import Path

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, each_row, overall_accuracy
from mmmem.evaluation.replies import LETTER_ONLY, bare_options, guess, letter_at, trimmed
from mmmem.io.tables import Row, read_json, read_rows
from mmmem.qa.choice import lettered


def read(path: Path) -> list[Item | InputError]:
    beside = path.with_name("subset_answers.json")
    answers = read_json(beside) if beside.exists() else {}

    def item(row: Row) -> Item:
        uid, question, options = str(row["q_uid"]), str(row["question"]), bare_options(row)
        prompt = f"{question}\n{lettered(options)}\n{LETTER_ONLY}"
        answer = letter_at(row, answers.get(uid))
        return Item(uid, "question", uid, question, "", options, answer, prompt=prompt)

    return each_row(read_rows(path, ["q_uid"]), item)


def is_right(reply: str, item: Item) -> bool:
    """Takes the last mention of each marked letter, and then the earliest of those."""
    marks = re.finditer(r"(?=(\([A-E]\)|[A-E][ .]))", f"{trimmed(reply)} ")
    places = {mark[1]: mark.start() for mark in marks}
    letter = min(places, key=places.__getitem__).strip("(). ") if places else guess(item)
    return letter == item.answer


FORMAT = Format(read, is_right, overall_accuracy)
