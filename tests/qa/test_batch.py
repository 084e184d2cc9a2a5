import json

import pytest

from mmmem.errors import InputError
from mmmem.qa.batch import QUERY_COLUMNS, QUESTION_COLUMNS, ask_all, read_requests, search_all
from tests.support import ScriptedLLM

ROWS = [
    {"question": "Is the café red, or not?", "options": ["a hen", "a duck"], "after": 12.5},
    {"question": "What is blue?"},
]
CSV = """question,option_a,option_b,after
"Is the café red, or not?",a hen,a duck,12.5
What is blue?,,,
"""
SAVED = {
    "json lines": "\n\n".join(map(json.dumps, ROWS)).encode(),
    "json list": json.dumps(ROWS, indent=1, ensure_ascii=False).encode("utf-8-sig"),
    "csv": CSV.encode(),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "european": (
        "sep=;\nMy questions;;\n\n Question ;Options;AFTER\n"
        "Is the café red, or not?;a hen | a duck;12,5\n;;\nWhat is blue?\n"
    ).encode("utf-8-sig"),
    "unicode text": (
        "question\tA\tB\tafter\nIs the café red, or not?\ta hen\ta duck\t0:12.5\nWhat is blue?\n"
    ).encode("utf-16"),
}


def read(tmp_path, content, name="questions.csv", columns=QUESTION_COLUMNS):
    (tmp_path / name).write_bytes(content)
    return read_requests(tmp_path / name, columns, {})


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(tmp_path, form):
    assert [
        (each.id, each.text, each.options, each.filters) for each in read(tmp_path, SAVED[form])
    ] == [
        (1, "Is the café red, or not?", ["a hen", "a duck"], {"after": 12.5}),
        (2, "What is blue?", [], {}),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no column"),
        (b"question\n", "no rows"),
        (b"title,year\na,1", "no column 'question'"),
        (b"question,id\nWhy, though?,1", "line 2: more cells"),
        (b"question,id\nWhy?,1\n,2", "line 3: the question is empty"),
        (b'question,after\nWhy?,"1,234"', "line 2: '1,234' is not a time"),
        (b'{"question": "Why?"}\n{"question"', "line 2: not valid JSON"),
        (b"PK\x03\x04\x00\x00\x81\x8d\x00", "not text"),
    ],
)
def test_a_bad_file_names_the_line(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("out", [None, "answers.jsonl"])
def test_an_interrupted_batch_resumes(open_toy, colours, tmp_path, out):
    video_llm, out = ScriptedLLM(), out and tmp_path / out
    memory = open_toy(video_llm=video_llm)
    memory.ingest(colours)
    requests = read(tmp_path, b"What is red?\nWhat is lime?\nWhat is blue?", "questions.txt")
    interrupted = ask_all(memory, requests, out)
    next(interrupted)
    interrupted.close()
    if out:
        out.write_bytes(out.read_bytes() + b'{"key": "0123abc')
    results = list(ask_all(memory, requests, out))
    assert [each["answer"] for each in results] == [
        f"Something {c}." for c in ("red", "lime", "blue")
    ]
    assert len(video_llm.prompts) == 3
    assert not out or list(map(json.loads, out.read_text().splitlines())) == results


def test_results_are_not_reused_after_the_memory_has_grown(open_toy, colours, tmp_path):
    memory, out = open_toy(), tmp_path / "out.jsonl"
    requests = read(tmp_path, b"id,query\nx,blue", columns=QUERY_COLUMNS)
    assert [each["moments"] for each in search_all(memory, requests, 5, False, out)] == [[]]
    memory.ingest(colours)
    (result,) = search_all(memory, requests, 5, False, out)
    assert (result["id"], result["moments"][0]["start"]) == ("x", 20)


def test_results_are_not_reused_after_a_note_or_forgetting(heard, tmp_path):
    requests = read(tmp_path, b"query\nferry\nblue", columns=QUERY_COLUMNS)

    def found():
        return [bool(each["moments"]) for each in search_all(heard, requests, 5, False, None)]

    assert found() == [False, True]
    heard.note("Grandmother arrives by ferry.", 5)
    assert found() == [True, True]
    heard.forget(after=15, before=40)
    assert found() == [True, False]


def test_another_file_is_never_overwritten(open_toy, tmp_path):
    requests = read(tmp_path, b"question\nWhy?")
    with pytest.raises(InputError, match="name a new file"):
        list(ask_all(open_toy(), requests, tmp_path / "questions.csv"))
    assert (tmp_path / "questions.csv").read_bytes() == b"question\nWhy?"


def test_a_date_that_a_spreadsheet_saved_as_a_number_is_refused(tmp_path):
    with pytest.raises(
        InputError, match=r"line 2: 46143\.5 could be seconds or the date 2026-05-01"
    ):
        read(tmp_path, b"question;after\nWhat is red?;46143,5\n", "questions.csv")


def test_deep_nesting_is_refused(tmp_path):
    row = b'{"question": "Why?", "id": ' + b"[" * 900 + b"]" * 900 + b"}"
    with pytest.raises(InputError, match=r"nested over 32 deep|not valid JSON"):
        read(tmp_path, row, "questions.jsonl")


def test_a_row_of_totals_is_no_question(tmp_path):
    content = b"question,after\nWhat is red?,1\nTotal cost?,2\n,\nTotal,3\n"
    assert [each.text for each in read(tmp_path, content, "q.csv")] == [
        "What is red?",
        "Total cost?",
    ]
