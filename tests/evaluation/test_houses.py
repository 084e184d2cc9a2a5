import pytest

from mmmem.errors import InputError
from mmmem.evaluation import cache, houses as runner
from mmmem.evaluation.houses import BASELINES
from mmmem.evaluation.methods import parse_methods
from mmmem.evaluation.report import as_markdown
from tests.support import ColourEncoder


def methods(*baselines, preset="robot"):
    return parse_methods([preset], baselines, {}, BASELINES, {})


def test_baselines_are_held_to_their_bytes_and_a_run_resumes(monkeypatch, tmp_path):
    encoder = ColourEncoder()
    monkeypatch.setattr(cache, "shared_encoder", lambda *_: encoder)
    run = runner.HouseRun(range(5, 6), methods("all"), ["questions"], episodes=2, share=0.25)
    records = run.predictions(tmp_path / "predictions.jsonl")
    report = run.report(records)
    sizes = {name: costs["mean_bytes"] for name, costs in report["costs"].items()}
    for name in "fifo", "uniform", "keyframes":
        assert 0.8 * sizes["keep-all"] / 4 < sizes[name] <= sizes["keep-all"] / 4
    assert sizes["no-memory"] == 0 < sizes["robot"] < sizes["keep-all"]
    assert report["measures"]["questions: success"]["oracle"]["mean"] == 1
    assert "questions: success (2)" in as_markdown(report)
    monkeypatch.setattr(runner, "HouseEnv", None)
    assert run.report(run.predictions(tmp_path / "predictions.jsonl")) == report


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"houses": range(999, 1001)}, "for training"),
        ({"tasks": ["fetch"]}, "choose from object"),
        ({"agent": "policy"}, "preset smt"),
        ({"agent": "policy", "tasks": ["image"]}, "in words"),
    ],
)
def test_a_plan_that_cannot_work_is_refused_at_once(plan, cause):
    with pytest.raises(InputError, match=cause):
        runner.HouseRun(**{"houses": range(1), "methods": methods()} | plan)
