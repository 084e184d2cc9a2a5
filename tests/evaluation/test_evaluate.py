import json

import pytest

import mmmem
from tests.support import ColourEncoder, ScriptedLLM

ROWS = [
    {"text": "blue", "start": 20, "end": 40},
    {"question": "What is lime?", "answer": "lime"},
    {"question": "What is blue?", "answer": "azure"},
]


@pytest.fixture
def run(tmp_path, colours):
    (labels := tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    given = {"encoder": ColourEncoder(), "overrides": {"words.enabled": False}}
    return lambda **options: mmmem.evaluate(labels, colours, "fast", ["last"], **given, **options)


def test_a_scorer_and_models_of_the_users_own(run):
    def lenient(prediction):
        if prediction["task"] == "question":
            return {"lenient": prediction["text"][8:-1] in prediction["reply"]}
        return None

    report = run(scorer=lenient, video_llm=ScriptedLLM())
    figures = {name: each["fast"]["mean"] for name, each in report["measures"].items()}
    assert (figures["recall at 1"], figures["accuracy"], figures["lenient"]) == (1, 0.5, 1)
    assert report["measures"]["lenient"]["last"]["difference"]["mean"] == -1
    assert (report["video_llm"], len(report["predictions"])) == ("scripted", 6)


def test_a_journal_is_scored_anew_and_not_taken_for_another_models(run, tmp_path):
    first, same, other = ScriptedLLM(), ScriptedLLM(), ScriptedLLM()
    other.name = "another"
    for model in first, other, same:
        report = run(video_llm=model, journal=tmp_path / "j.jsonl", scorer=lambda _: 0.25)
    assert len(first.prompts) == len(other.prompts) > 0 == len(same.prompts)
    assert report["measures"]["score"]["fast"]["mean"] == 0.25


def test_small_scores_are_kept_and_no_measure_is_overwritten(run):
    report = run(video_llm=ScriptedLLM(), scorer=lambda _: {"small": 3e-5, "none": None})
    assert report["measures"]["small"]["fast"]["mean"] == 3e-5 and "none" not in report["measures"]
    with pytest.raises(mmmem.MmmemError, match="another name"):
        run(video_llm=ScriptedLLM(), scorer=lambda _: {"accuracy": 7})
