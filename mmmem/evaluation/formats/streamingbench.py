"""StreamingBench's multiple-choice questions, such as `questions_real.json`."""

from pathlib import Path

from mmmem.evaluation.items import Format, Item, overall_and_by_kind
from mmmem.evaluation.replies import bare_options, lettered
from mmmem.io.tables import as_row, read_rows

_INSTRUCTION = (
    "You are an advanced video question-answering AI assistant. You have been provided with some "
    "frames from the video and a multiple-choice question related to the video. Your task is to "
    "carefully analyze the video and provide the best answer to question, choosing from the four "
    "options provided. Respond with only the letter (A, B, C, or D) of the correct option."
)


def read(path: Path) -> list[Item]:
    items = []
    for place, video in enumerate(read_rows(path, ["video_path"])):
        for number, cells in enumerate(video["questions"]):
            row = as_row(cells, f"{video.where}, question {number + 1}")
            options = bare_options(row)
            asked = f"Question: {row['question']}\n\nOptions:\n{lettered(options)}"
            item = Item(
                id=f"{path.stem}:{place}.{number}",
                task="question",
                video=str(video["video_path"]),
                text=str(row["question"]),
                kind=str(row["task_type"]),
                options=options,
                answer=str(row["answer"]),
                asked_at=row.needed_seconds("time_stamp"),
                prompt=f"{_INSTRUCTION}\n\n{asked}\n\nThe best option is:",
            )
            items.append(item)
    return items


FORMAT = Format(read, lambda reply, item: reply[:1] == item.answer, overall_and_by_kind)
