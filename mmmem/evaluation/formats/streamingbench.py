"""StreamingBench's multiple-choice questions, such as `questions_real.json`."""

from pathlib import Path

from mmmem.errors import InputError
from mmmem.evaluation.items import Format, Item, each_row, overall_and_by_kind
from mmmem.evaluation.replies import bare_options, checked_letter
from mmmem.io.tables import Row, as_row, read_rows
from mmmem.qa.choice import lettered

_INSTRUCTION = (
    "You are an advanced video question-answering AI assistant. You have been provided with some "
    "frames from the video and a multiple-choice question related to the video. Your task is to "
    "carefully analyze the video and provide the best answer to question, choosing from the four "
    "options provided. Respond with only the letter (A, B, C, or D) of the correct option."
)


def read(path: Path) -> list[Item | InputError]:
    def item(named: tuple[str, Row, Row]) -> Item:
        name, video, row = named
        options = bare_options(row)
        asked = f"Question: {row['question']}\n\nOptions:\n{lettered(options)}"
        return Item(
            id=name,
            task="question",
            video=str(video["video_path"]),
            text=str(row["question"]),
            kind=str(row["task_type"]),
            options=options,
            answer=checked_letter(row),
            asked_at=row.needed_seconds("time_stamp"),
            prompt=f"{_INSTRUCTION}\n\n{asked}\n\nThe best option is:",
        )

    questions = (
        (f"{path.stem}:{place}.{n}", video, as_row(cells, f"{video.where}, question {n + 1}"))
        for place, video in enumerate(read_rows(path, ["video_path"]))
        for n, cells in enumerate(video["questions"])
    )
    return each_row(questions, item)


FORMAT = Format(read, lambda reply, item: reply[:1] == item.answer, overall_and_by_kind)
