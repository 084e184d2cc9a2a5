import json
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from mmmem.config.presets import load_settings
from mmmem.evaluation import cache
from mmmem.evaluation.dataset import load_dataset
from mmmem.evaluation.methods import parse_methods
from mmmem.evaluation.needle import needle_test
from mmmem.evaluation.report import as_markdown, make_report
from mmmem.evaluation.runner import Run
from mmmem.types import Passage
from tests.support import Blind, ColourEncoder, ScriptedLLM, write_video

ROWS = [
    {"text": "lime", "start": 10, "end": 15},
    {"text": "blue", "start": 0, "end": 5},
    {"text": "yellow", "absent": True},
    {"question": "Is it blue?", "answer": "blue", "start": 20, "end": 40, "kind": "colour"},
    {"question": "What is there now?", "answer": "lime", "asked_at": 19.5, "kind": "present"},
    {
        "question": "What is this video about?",
        "options": ["a hen", "a duck"],
        "answer": "B",
        "asked_at": 12,
    },
]


@pytest.fixture
def models(monkeypatch, tmp_path):
    encoder, video_llm = ColourEncoder(), ScriptedLLM()
    monkeypatch.setenv("MMMEM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "shared_encoder", lambda *_: encoder)
    monkeypatch.setattr(cache, "shared_video_llm", lambda *_: video_llm)
    monkeypatch.setattr(cache, "shared_screen_reader", Blind)
    return encoder, video_llm


def evaluate(folder, rows, videos, presets=(), baselines=("all",), name="predictions"):
    (folder / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    dataset = load_dataset([folder / "items.jsonl"], "mmmem", videos)
    run = Run(dataset, parse_methods(presets, baselines, {}))
    records, left_out = run.predictions(folder / f"{name}.jsonl")
    return records, make_report(run, records, left_out)


def test_figures_of_a_preset_and_the_baselines(models, colours, tmp_path):
    records, report = evaluate(tmp_path, ROWS, colours)
    means = {
        name: {m: each["mean"] for m, each in by.items()} for name, by in report["measures"].items()
    }
    assert (means["recall at 1"]["default"], means["recall at 1"]["last"]) == (0.5, 0)
    assert means["temporal IoU"]["default"] == 0.25
    assert (means["abstains when absent"]["default"], means["abstains when absent"]["top-k"]) == (
        1,
        0,
    )
    assert (means["accuracy: present"]["default"], means["accuracy: present"]["uniform"]) == (1, 0)
    assert report["measures"]["accuracy"]["oracle"]["items"] == 1
    assert report["measures"]["accuracy: present"]["uniform"]["difference"] == {
        "mean": -1,
        "low": -1,
        "high": -1,
    }
    shown = {
        r["method"]: [m["time"] for m in r["moments"]] for r in records if r["kind"] == "colour"
    }
    assert (shown["oracle"], shown["no-video"], len(shown["uniform"])) == ([23, 30, 36], [], 16)
    assert "recall at 5 (2)" in as_markdown(report)


def test_nothing_later_than_a_question_reaches_it(models, colours, tmp_path):
    records, _ = evaluate(tmp_path, ROWS, colours)
    streaming = [(r["asked_at"], m) for r in records if r["asked_at"] for m in r["moments"]]
    assert len(streaming) > 30
    assert all(
        moment["end"] <= asked_at and "blue" not in moment["text"] for asked_at, moment in streaming
    )


def test_a_run_resumes_and_another_reuses_its_encodings(models, colours, tmp_path):
    encoder, video_llm = models
    first, _ = evaluate(tmp_path, ROWS, colours)
    work = len(encoder.batches), len(video_llm.prompts)
    assert json.dumps(evaluate(tmp_path, ROWS, colours)[0]) == json.dumps(first)
    evaluate(tmp_path, ROWS[:3], colours, ["fast,abstract.slots=2"], name="other")
    assert (len(encoder.batches), len(video_llm.prompts)) == work


def test_on_screen_text_is_read_once_for_all_presets(models, colours, tmp_path, monkeypatch):
    reader = Mock(lines=Mock(return_value=["Chapter two"]))
    monkeypatch.setattr(cache, "shared_screen_reader", lambda: reader)
    rows = [{"text": "chapter", "start": 0, "end": 45}]
    first, _ = evaluate(tmp_path, rows, colours, baselines=())
    readings = reader.lines.call_count
    second, _ = evaluate(tmp_path, rows, colours, ["default,abstract.slots=2"], ())
    assert first[0]["moments"][0]["text"] == second[0]["moments"][0]["text"] == "Chapter two"
    assert reader.lines.call_count == readings


def test_a_sound_is_heard_once_for_each_language(models, monkeypatch):
    heard = [Passage(0.5, 2, "Grüß dich.", "speech", "de")]
    transcriber = Mock(transcribe=Mock(return_value=heard))
    monkeypatch.setattr(cache, "shared_transcriber", lambda *_: transcriber)
    with closing(cache.ResultCache()) as results:
        cached = cache.CachedTranscriber(results, "ears", "cpu")
        for level, language in (0, None), (0, None), (0, "de"), (1, None):
            assert cached.transcribe(np.full(160, level, "f4"), language, None) == heard
    assert transcriber.transcribe.call_count == 3


def test_missing_videos_are_reported_and_never_scored(models, colours, tmp_path):
    (tmp_path / "broken.mp4").touch()
    rows = [ROWS[0] | {"video": name} for name in ("colours", "gone.mp4", "gone.mp4", "broken.mp4")]
    _, report = evaluate(tmp_path, rows, tmp_path, baselines=())
    assert report["measures"]["recall at 1"]["default"] == {
        "items": 1,
        "mean": 1,
        "low": 1,
        "high": 1,
    }
    assert "3 items of 2 missing" in as_markdown(report)


def test_a_needle_is_found_at_each_length_and_depth_unless_it_is_not_the_one(
    models, colours, tmp_path
):
    clips = [
        write_video(tmp_path / f"{colour}.mp4", [(colour, 5)]) for colour in ("yellow", "cyan")
    ]
    trials = needle_test(colours, clips, "yellow", [30, 100], 3, 3, load_settings("fast"))
    assert [trial["hidden_at"] for trial in trials] == [0, 14, 27, 0, 48, 97]
    assert {trial["rank"] for trial in trials} == {1}
    assert needle_test(colours, clips, "cyan", [30], 1, 3, load_settings("fast"))[0]["rank"] is None
