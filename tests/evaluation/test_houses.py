import numpy as np
import pytest

from mmmem import Pose
from mmmem.embodied.env import HouseEnv
from mmmem.errors import InputError
from mmmem.evaluation import cache, houses as runner
from mmmem.evaluation.house_questions import _drifting
from mmmem.evaluation.houses import BASELINES
from mmmem.evaluation.methods import parse_methods
from mmmem.evaluation.report import as_markdown
from mmmem.geometry import apart
from tests.support import ColourEncoder


def methods(*baselines, preset="robot"):
    return parse_methods([preset], baselines, {"objects.proposer": None}, BASELINES, {})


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


def test_drift_adds_up_over_a_tour():
    with HouseEnv("object", 5) as env:
        env.reset(seed=0)
        tour = list(env.tour())
    believed = list(_drifting(tour, np.random.default_rng(0)))
    errors = [apart(pose, Pose.of(view["pose"])) for pose, view in zip(believed, tour, strict=True)]
    assert errors[0] == (0, pytest.approx(0, abs=1e-3))
    assert errors[-1][0] > 0.3 and 20 < errors[-1][1] < 70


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
