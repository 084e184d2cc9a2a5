"""Each benchmark's layout, with rows that are made up here."""

import json

import pytest
from pyarrow import Table, parquet

from mmmem.errors import InputError
from mmmem.evaluation.dataset import load_dataset
from mmmem.evaluation.formats import find_format
from mmmem.evaluation.formats.qvhighlights import average_precision
from mmmem.evaluation.items import Item
from mmmem.evaluation.replay import Replay
from mmmem.evaluation.replies import contains
from mmmem.evaluation.subtitles import SubtitledVideo
from tests.support import toy_memory, write_video

ASKED, OPTIONS = "Which bird?", ("a hen", "a duck", "an owl", "a jay")
LETTERED = [f"{letter}. {option}" for letter, option in zip("ABCD", OPTIONS, strict=True)]
FILES = {
    "egoschema": [
        {"q_uid": "v", "question": ASKED} | {f"option {n}": o for n, o in enumerate(OPTIONS)}
    ],
    "video-mme": [
        {
            "videoID": "v",
            "video_id": "001",
            "question_id": "001-1",
            "duration": "short",
            "question": ASKED,
            "options": LETTERED,
            "answer": "B",
        }
    ],
    "mlvu": [
        {
            "video": "v.mp4",
            "question": ASKED,
            "candidates": OPTIONS,
            "answer": "a duck",
            "question_type": "plotQA",
        }
    ],
    "longvideobench": [
        {
            "id": "v_0",
            "video_path": "v.mp4",
            "question": ASKED,
            "candidates": OPTIONS,
            "correct_choice": 1,
            "duration_group": 60,
        }
    ],
    "next-qa": f"video,question,answer,qid,type,a0,a1,a2,a3\nv,{ASKED},1,6,CH,{','.join(OPTIONS)}",
    "streamingbench": [
        {
            "video_path": "./videos/v.mp4",
            "questions": [
                {
                    "task_type": "Counting",
                    "question": ASKED,
                    "time_stamp": "00:01:05",
                    "answer": "B",
                    "options": LETTERED,
                }
            ],
        }
    ],
    "ovo-bench": [
        {
            "id": 0,
            "task": "EPM",
            "video": "Ego4D/v.mp4",
            "realtime": 65,
            "question": ASKED,
            "answer": "a duck",
            "options": OPTIONS,
            "gt": 1,
        }
    ],
}


def items_of(tmp_path, name, content):
    (tmp_path / "v.mp4").touch()
    (tmp_path / "subset_answers.json").write_text('{"v": 1}')
    (tmp_path / "rows").write_text(content if isinstance(content, str) else json.dumps(content))
    return load_dataset([tmp_path / "rows"], name, tmp_path).by_video[tmp_path / "v.mp4"]


@pytest.mark.parametrize("name", FILES)
def test_a_choice_is_read_asked_and_judged(tmp_path, name):
    (item,), rules = items_of(tmp_path, name, FILES[name]), find_format(name)
    assert (item.text, item.options, item.answer) == (ASKED, OPTIONS, "B")
    assert item.asked_at == (65 if name in ("streamingbench", "ovo-bench") else None)
    assert ("(B) a duck" if name == "mlvu" else "B. a duck") in item.prompt
    assert [rules.is_right(reply, item) for reply in ("B", "B. a duck", "C")] == [True, True, False]


@pytest.mark.parametrize("name", [*FILES, "qvhighlights", "mmmem"])
def test_another_benchmarks_file_is_refused(tmp_path, name):
    with pytest.raises(InputError):
        items_of(tmp_path, name, FILES["ovo-bench" if name != "ovo-bench" else "mlvu"] + [{"x": 1}])


def test_video_mme_is_read_as_it_is_published(tmp_path):
    parquet.write_table(Table.from_pylist(FILES["video-mme"]), tmp_path / "test.parquet")
    (item,) = find_format("video-mme").read(tmp_path / "test.parquet")
    assert (item.video, item.options, item.answer) == ("v", OPTIONS, "B")
    (tmp_path / "test.parquet").write_text("not a table")
    with pytest.raises(InputError, match="cannot read"):
        find_format("video-mme").read(tmp_path / "test.parquet")


def test_ovo_asks_forward_questions_at_each_time(tmp_path):
    probes = [{"realtime": 3, "count": 0}, {"realtime": 9, "count": 12}]
    row = {"id": 7, "task": "REC", "video": "v.mp4", "activity": "jump", "test_info": probes}
    items = items_of(tmp_path, "ovo-bench", [row])
    assert [(item.asked_at, item.answer) for item in items] == [(3, "0"), (9, "12")]
    assert [find_format("ovo-bench").is_right("12 times", item) for item in items] == [False, True]


@pytest.mark.parametrize(
    ("name", "reply", "letter"),
    [
        ("video-mme", "Answer: B", "B"),
        ("video-mme", "Clearly the answer is (C), not the others", "C"),
        ("longvideobench", "Answer: B", "A"),
        ("egoschema", "D. A jay", "D"),
        ("next-qa", "it looks very much like an owl to me", "C"),
    ],
)
def test_each_benchmark_reads_a_reply_in_its_own_way(name, reply, letter):
    assert find_format(name).is_right(reply, Item("", "question", None, ASKED, "", OPTIONS, letter))


def test_some_benchmarks_average_tasks_and_not_questions():
    records = [
        {"kind": kind, "right": kind != "OCR"} for kind in ("EPM", "EPM", "EPM", "OCR", "ACR")
    ]
    assert find_format("video-mme").aggregate(records)["overall"] == 80
    assert find_format("mlvu").aggregate(records)["M-Avg"] == pytest.approx(200 / 3)
    assert find_format("ovo-bench").aggregate(records)["overall"] == 75


def test_moment_retrieval(tmp_path):
    row = {"qid": 1, "query": "a hen", "vid": "v", "relevant_windows": [[0, 10], [20, 30]]}
    (item,) = items_of(tmp_path, "qvhighlights", json.dumps(row))
    assert average_precision([(0, 10), (1, 10), (22, 30)], item.windows, 0.5) == pytest.approx(
        5 / 6
    )
    assert average_precision([], item.windows, 0.5) == 0
    record = {"windows": item.windows, "iou": 0.6, "moments": [{"start": 0, "end": 6}]}
    figures = find_format("qvhighlights").aggregate([record])
    assert figures == {"R1@0.5": 100, "R1@0.7": 0, "mAP@0.5": 50, "mAP@0.75": 0, "mAP": 15}


@pytest.mark.parametrize(
    ("reply", "expected", "is_right"),
    [
        ("It is grey.", "gray", True),
        ("Four ounces.", "4 oz", True),
        ("With tongs", "tong", True),
        ("14 oz", "4 oz", False),
        ("It is bored.", "red", False),
        ("At 1:30.", "1:30", True),
    ],
)
def test_an_open_reply_is_right_in_any_spelling(reply, expected, is_right):
    assert contains(reply, expected) == is_right


def test_an_open_question_may_have_several_right_answers(tmp_path):
    (tmp_path / "open.jsonl").write_text('{"question": "Where?", "any_of": ["lap", "legs"]}')
    (item,) = find_format("mmmem").read(tmp_path / "open.jsonl")
    assert (item.answer, item.also_right) == ("lap", ("legs",))


def test_a_published_files_bad_rows_are_counted(tmp_path):
    (row,) = FILES["mlvu"]
    rows = [*[row] * 3, row | {"answer": "a cat"}, row | {"candidates": ["a duck", ""]}]
    assert len(items_of(tmp_path, "mlvu", rows)) == 3
    first, second = load_dataset([tmp_path / "rows"], "mlvu", tmp_path).bad_rows
    assert ("entry 4: the answer" in first, "entry 5: an option is empty" in second) == (True, True)


def test_a_sixth_option_can_be_right():
    item = Item("", "question", None, ASKED, "", (*OPTIONS, "a tit", "a wren"), "F")
    assert find_format("mlvu").is_right("(F) a wren", item)


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("video-mme", "v.srt", "1\n00:00:02,000 --> 00:00:04,000\n<font>A duck.</font>\n"),
        ("longvideobench", "x_en.json", [{"timestamp": [102.0, 104.0], "text": " A duck."}]),
        (
            "longvideobench",
            "x_en.json",
            [
                {"start": "00:00:02.000", "end": "00:00:04.000", "line": "Before this clip."},
                {"start": "00:01:42.000", "end": "00:01:44.000", "line": "A duck."},
            ],
        ),
    ],
)
def test_a_benchmarks_subtitles_reach_the_memory(tmp_path, name, file, content):
    row = FILES[name][0] | {"subtitle_path": "x_en.json", "starting_timestamp_for_subtitles": 100}
    (tmp_path / "rows").write_text(json.dumps([row]))
    (folder := tmp_path / "subtitles").mkdir()
    (folder / file).write_text(content if isinstance(content, str) else json.dumps(content))
    video = write_video(tmp_path / "v.mp4", [("red", 9)])
    subtitles = load_dataset([tmp_path / "rows"], name, tmp_path, folder).subtitles[video]
    with toy_memory(preset="default", overrides={"captions.enabled": False}) as memory:
        Replay(SubtitledVideo(video, subtitles), memory).play_until(99)
        assert [(each.start, each.text) for each in memory.texts()] == [(2, "A duck.")]
