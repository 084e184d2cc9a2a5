"""The command line, with the real models."""

import json
import shutil

import pytest

from mmmem.memory.hierarchy import Hierarchy
from tests.support import SAMPLE, SMALL_LLM, run_python, write_video

MOMENT_FIELDS = {"source", "start", "end", "time", "at", "score", "text"}


def test_help_loads_nothing_heavy():
    result = run_python("-X", "importtime", "-m", "mmmem", "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "ingest" in result.stdout
    assert not imported & {"torch", "numpy", "transformers", "av", "pydantic"}


def test_a_second_question_ingests_nothing_whatever_the_file_is_called(
    mmmem, monkeypatch, tmp_path
):
    quick = "--model", SMALL_LLM, "--set=sampling.fps=0.4", "--set=words.screen=false"
    output = mmmem("ask", SAMPLE, "What colour was the boat?", *quick, "--save", "out")
    assert "red" in output.out.splitlines()[0].lower()
    assert "[1] sample.mp4 at 00:0" in output.out
    assert (tmp_path / "out/sheet.jpg").exists()

    monkeypatch.delattr(Hierarchy, "write")
    shutil.copy(SAMPLE, "holiday.mp4")
    question = "What colour is the bus?", "--option", "pink", "--option", "yellow"
    answer = json.loads(mmmem("ask", "holiday.mp4", *question, *quick, "--json").out)
    assert (answer["answer"], answer["choice"], answer["abstained"]) == ("yellow", 1, False)
    assert answer["evidence"][0]["source"] == "holiday.mp4"
    info = json.loads(mmmem("info", "holiday.mp4", *quick, "--json").out)
    assert (info["events"], info["captions"]) == (6, 2)


def test_ingest_then_search(mmmem, tmp_path):
    arguments = "--memory", "m", "--preset", "fast", "--start", "2026-05-01T12:00Z", "--json"
    info = json.loads(mmmem("ingest", SAMPLE, *arguments).out)
    assert (info["seconds"], info["frames_seen"], info["captions"]) == (30, 31, 0)
    assert 6 <= info["frames_encoded"] < 31
    assert json.loads(mmmem("info", "m", "--json").out) == info
    (moment,) = json.loads(mmmem("search", "m", "a snowman", "-k", 1, "--save", "s", "--json").out)[
        "moments"
    ]
    assert moment.keys() >= MOMENT_FIELDS
    assert moment["at"].startswith("2026-05-01T12:00:2")
    (example,) = tmp_path.glob("s/01_*.jpg")
    assert "(00:20-00:25" in mmmem("search", "m", "--image", example).out.splitlines()[0]
    sheet = (tmp_path / "s/sheet.jpg").read_bytes()
    assert "Nothing was recorded" in mmmem("search", "m", "a bus", "--after", 99, "--save", "s").err
    assert (tmp_path / "s/sheet.jpg").read_bytes() == sheet
    assert json.loads(mmmem("search", "m", "a snowman", "--before", "0:09", "--json").out) == {
        "moments": []
    }


def test_a_batch_goes_on_past_a_bad_file(mmmem, tmp_path):
    (tmp_path / "empty.mp4").touch()
    write_video(tmp_path / "\x1b[2Jred.mp4", [("red", 1)])
    output = mmmem("ingest", ".", "--memory", "m", "--preset", "fast", status=1)
    assert output.err == "mmmem: empty.mp4 is empty; copy or record it again\n"
    assert "?[2Jred.mp4" in output.out


def test_ctrl_c_says_how_to_go_on(mmmem, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Hierarchy, "write", interrupt)
    output = mmmem("ingest", SAMPLE, "--memory", "m", "--preset", "fast", status=130)
    assert "same command" in output.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ingest", "missing.mp4", "--memory", "m"], "missing.mp4 does not exist"),
        (["ingest", "folder/notes.txt", "--memory", "m"], "not a video"),
        (["ingest", SAMPLE, "--memory", "folder"], "not a memory"),
        (["ingest", SAMPLE, "--memory", "m", "--model", "folder"], "no safetensors"),
        (["ingest", SAMPLE, "--memory", "m", "--model", "no such/model!"], "cannot get the model"),
        (["ingest", SAMPLE, "--memory", "m", "--set", "gate.frame_chang=1"], "gate.frame_change"),
        (["ingest", SAMPLE, "--memory", "m", "--device", "tpu"], "no device 'tpu'"),
        (["ingest", SAMPLE, "--start", "Tuesday"], "not a date"),
        (["ask", "missing.mp4", "Why?"], "missing.mp4 does not exist"),
        (["ingest", SAMPLE, "home.mem"], "write --memory home.mem"),
        (["ask", "Where is it?", SAMPLE], "folder first"),
        (["ask", "folder", "Why?"], "folder is not a memory"),
        (["ask", SAMPLE, " "], "question is empty"),
        (["search", SAMPLE], "nothing to search for"),
        (["search", SAMPLE, "--image", "folder/notes.txt"], "cannot read the image"),
        (["search", SAMPLE, "boat", "--after", "soon"], "not a time"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(mmmem, tmp_path, arguments, cause):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/notes.txt").write_text("words")
    output = mmmem(*arguments, status=1)
    (line,) = output.err.splitlines()
    assert cause in line
    assert not output.out
    assert sorted(entry.name for entry in tmp_path.rglob("*")) == ["folder", "notes.txt"]


def test_a_wrong_flag_gets_one_line(mmmem):
    (line,) = mmmem("search", "m", "boat", "--jsno", status=2).err.splitlines()
    assert "--json" in line and line.endswith("see mmmem search --help")
    assert "in quotes" in mmmem("ask", "m", "what", "is", "it", status=2).err


def test_help_and_presets(mmmem):
    assert mmmem("help", "ask").out == mmmem("ask", "-h").out != mmmem("help").out
    assert "fast" in mmmem("presets").out.split()
    assert "fps: 1  # frames" in mmmem("presets", "Default").out


def test_another_encoder_is_refused_without_a_download(mmmem, sample_folder):
    output = mmmem("search", sample_folder, "boat", "--set", "encoder.model=other/one", status=1)
    assert "embeddings come from the encoder google/siglip2" in output.err


def test_batches(mmmem, sample_folder, tmp_path):
    (tmp_path / "asked.csv").write_text("Question;A;B\nWhat colour is the bus?;pink;yellow\n")
    (tmp_path / "sought.txt").write_text("a snowman\na school bus\n")
    answered = mmmem("ask", sample_folder, "--questions", "asked.csv", "--out", "answers.jsonl").out
    assert json.loads(answered)["answer"] == "yellow"
    assert (tmp_path / "answers.jsonl").read_text() == answered
    found = mmmem("search", sample_folder, "--queries", "sought.txt").out.splitlines()
    assert [json.loads(line)["moments"][0]["start"] for line in found] == [20, 10]


def test_eval_and_needle(mmmem, tmp_path):
    rows = [
        {"text": "a snowman", "start": 20, "end": 25},
        {"question": "What colour is the bus?", "options": ["pink", "yellow"], "answer": 1},
    ]
    (tmp_path / "items.json").write_text(json.dumps(rows))
    flags = "--preset", "fast", "--baseline", "no-video", "--model", SMALL_LLM, "--json"
    sparse = "--set", "sampling.fps=0.4"
    report = json.loads(mmmem("eval", "items.json", "--videos", SAMPLE, *flags, *sparse).out)
    assert [report["measures"][name]["fast"]["mean"] for name in ("recall at 1", "accuracy")] == [
        1,
        1,
    ]
    costs = report["costs"]
    assert costs["fast"]["median_prompt_tokens"] > costs["no-video"]["median_prompt_tokens"] + 64

    screen = write_video(tmp_path / "screen.mp4", [("lime", 3)])
    flags = "--preset", "fast", "--length", 30, "--depths", 2, "--budget", "1MB"
    output = mmmem("needle", SAMPLE, screen, "a plain green screen", *flags).out
    assert output.count("rank 1") == 2
    assert {file.name for file in (tmp_path / "results").glob("*.png")} == {
        "measures.png",
        "recall-by-bytes.png",
        "needle.png",
    }
