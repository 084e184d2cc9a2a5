"""OVO-Bench: `ovo_bench_new.json`, with the source videos."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, Record, accuracy_by_kind, each_row
from mmmem.evaluation.replies import bare_options, letter_at
from mmmem.io.tables import Row, as_row, read_rows
from mmmem.qa.choice import lettered

_MODES = {
    "backward": ["EPM", "ASI", "HLD"],
    "real-time": ["OCR", "ACR", "ATR", "STU", "FPD", "OJR"],
    "forward": ["REC", "SSR", "CRR"],
}
_NO_MORE = "Do not include any additional text or explanation in your response.\n"
_YES_OR_NO = f"Answer only with “Yes” or “No”.\n{_NO_MORE}"
_CHOICE = (
    "\nQuestion: {}\nOptions:\n{};\n\nRespond only with the letter corresponding to your chosen "
    f"option (e.g., A, B, C). \n{_NO_MORE}"
)
_FORWARD = {
    "REC": "\nYou're watching a video in which people may perform a certain type of action "
    "repetively. \nThe person performing this kind of action are referred to as 'they' in the "
    "following statement.\nYou're task is to count how many times have different people in the "
    "video perform this kind of action in total.\nOne complete motion counts as one. \n"
    "Now, answer the following question: {}\nProvide your answer as a single number "
    f"(e.g., 0, 1, 2, 3…) indicating the total count.\n{_NO_MORE}",
    "SSR": "\nYou're watching a tutorial video which contain a sequential of steps. \n"
    "The following is one step from the whole procedures: \n{}\nYour task is to determine if the "
    f"man or woman in the video is currently performing this step.\n{_YES_OR_NO}",
    "CRR": "\nYou're responsible of answering questions based on the video content. \n"
    "The following question are relevant to the latest frames, i.e. the end of the video.\n{}\n"
    "Decide whether existing visual content, especially latest frames, i.e. frames that near the "
    f"end of the video, provide enough information for answering the question.\n{_YES_OR_NO}",
}


def read(path: Path) -> list[Item | InputError]:
    rows = read_rows(path, ["task"])
    return each_row(rows, lambda row: (_forward if row["task"] in _FORWARD else _choice)(row))


def _choice(row: Row) -> Item:
    options = bare_options(row)
    return Item(
        id=str(row["id"]),
        task="question",
        video=str(row["video"]),
        text=str(row["question"]),
        kind=str(row["task"]),
        options=options,
        answer=letter_at(row, row["gt"]),
        asked_at=row.needed_seconds("realtime"),
        prompt=_CHOICE.format(row["question"], lettered(options, between="; ")),
    )


def _forward(row: Row) -> Iterator[Item]:
    """A forward task asks one question at several times, which gives an item for each."""
    task = row["task"]
    for number, cells in enumerate(row["test_info"]):
        probe = as_row(cells, f"{row.where}, test {number + 1}")
        if task == "REC":
            text, answer = f"How many times did they {row['activity']}?", str(probe["count"])
        else:
            text = str(probe["step"] if task == "SSR" else row["question"])
            answer = "Yes" if probe["type"] else "No"
        yield Item(
            id=f"{row['id']}_{number}",
            task="question",
            video=str(row["video"]),
            text=text if task == "REC" else f"Right now: {text}",
            kind=task,
            answer=answer,
            asked_at=probe.needed_seconds("realtime"),
            prompt=_FORWARD[task].format(text),
        )


def is_right(reply: str, item: Item) -> bool:
    """Any reply that contains the answer passes, as the benchmark has it."""
    if item.kind == "REC":
        return "".join(re.findall(r"\d", reply)) == item.answer
    return str(item.answer) in reply or reply == str(item.answer)[0]


def aggregate(records: Sequence[Record]) -> dict[str, float]:
    by_task = accuracy_by_kind(records)
    by_mode = {}
    for mode, tasks in _MODES.items():
        if scores := [by_task[task] for task in tasks if task in by_task]:
            by_mode[mode] = fmean(scores)
    return {"overall": fmean(by_mode.values())} | by_mode | by_task


FORMAT = Format(read, is_right, aggregate, reply_tokens=128)
