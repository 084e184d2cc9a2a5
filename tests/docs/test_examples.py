"""The manual's examples, with the real encoder and mostly a stand-in for the video-LLM."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from mmmem.backends import models
from mmmem.backends.models import shared_video_llm
from mmmem.config.presets import load_settings
from mmmem.evaluation.cache import ResultCache
from scripts.make_sample_log import write_log
from tests.docs.pages import PAGES, blocks, commands
from tests.support import ROOT, SAMPLE, Blind, ColourEncoder, ScriptedLLM, flat


@pytest.fixture(scope="module")
def encoder():
    """Most examples begin with the same video."""
    with closing(ResultCache()) as cache:
        yield cache.models(load_settings(), "auto")["encoder"]


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch, encoder):
    monkeypatch.setattr(models, "shared_encoder", lambda *_: encoder)
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "shared_video_llm", lambda *_: ScriptedLLM())
    monkeypatch.setattr(models, "check_video_llm", lambda _: None)
    monkeypatch.setattr(models, "shared_screen_reader", Blind)


@pytest.fixture
def printed(capsys):
    def run(page, **given):
        for example in blocks(page, "python"):
            assert len(example.splitlines()) < 30
            exec(example, dict(given))
        return capsys.readouterr().out

    return run


def test_no_page_with_python_is_left_out():
    run = {"README", "python", "extending", "robots", "evaluation", "assistants"}
    run |= {"tutorial-model", "tutorial-robot"}
    with_a_server = {"http"}  # tests/live/test_server.py
    assert {page.stem for page in PAGES if blocks(page, "python")} == run | with_a_server


def test_the_readme(mmmem, printed):
    Path("videos").mkdir()
    for name in "holiday.mp4", "monday.mp4", "lecture.mp4", "videos/a.mp4":
        shutil.copy(SAMPLE, name)
    for arguments in commands("README.md"):
        if not {"serve", "watch", "mcp", "rollout", "lab.mem"} & {*arguments}:  # tested elsewhere
            mmmem(*arguments)
    assert Path("evidence/sheet.jpg").exists() and "## " in Path("lecture.md").read_text()
    assert printed("README.md", rgb=flat("red")) == ""


def test_the_tutorial_on_video_and_the_traced_question(mmmem):
    outputs = [mmmem(*arguments).out for arguments in commands("docs/tutorial-video.md")]
    assert outputs[2].startswith("I did not see that.")
    assert "[1] sample.mp4 at 00:1" in outputs[4] and outputs[6].startswith("From 00:10")
    for name in "inside.png", "found/sheet.jpg", "snowman.mp4", "chapters-pictures/01.jpg":
        assert Path(name).stat().st_size
    (traced,), (plan,) = commands("docs/concepts.md"), blocks("docs/concepts.md", "json")
    answer, plan = json.loads(mmmem(*traced, "--json").out), json.loads(plan)
    assert answer["plan"] | plan | {"confidence": 0} == answer["plan"] | {"confidence": 0}
    assert [10 <= each["time"] < 15 for each in answer["evidence"]] == [True]


def test_the_tutorial_on_models(capsys):
    exec("\n".join(blocks("docs/tutorial-model.md", "python")), {})
    found, read, own, trained, *results, padded, latent = capsys.readouterr().out.splitlines()
    assert found == "10.0 15.0 (640, 360)"
    assert read.startswith("torch.Size([1, 72, 768]) torch.Size([1, 4, 128])")
    assert (own, trained) == ("torch.Size([72, 384])", "torch.Size([2, 72, 768])")
    fifo, with_slots = (float(line.split(": ")[1]) for line in results)
    assert fifo < 0.2 and with_slots > 0.7
    assert padded == "tensor([38, 10])"
    assert latent == "20 torch.Size([8, 8, 64]) True"


def test_the_tutorial_on_robots(mmmem, monkeypatch):
    monkeypatch.setattr(models, "shared_proposer", lambda *_: None)  # it takes minutes
    write_log(Path("tour"))
    outputs = [mmmem(*arguments).out for arguments in commands("docs/tutorial-robot.md")]
    assert "poses in" in outputs[0] and Path("found/sheet.jpg").exists()
    assert "lab.pgm" in Path("lab.yaml").read_text()


def test_the_guide_to_teaching_and_tracking(mmmem):
    *taught, by_box, by_text, answer = (mmmem(*each).out for each in commands("docs/teaching.md"))
    assert taught[2].startswith("[1] sample.mp4 at 00:2") and taught[3].startswith("From 00:25")
    assert "[2] not 00:15-00:19" in taught[5] and taught[-1]
    assert all(each["box"] for each in json.loads(by_box)["track"]) and "in view" in by_text
    assert "The bus went out of sight" in answer and Path("masks/00000.png").exists()


def test_a_robots_own_loop(mmmem, printed, monkeypatch):
    """tests/embodied/test_agents.py has the rollout, and the real encoder."""
    monkeypatch.setattr(models, "shared_encoder", lambda *_: ColourEncoder())
    monkeypatch.setattr(models, "shared_proposer", lambda *_: None)
    printed("docs/tutorial-robot.md")
    printed("docs/robots.md")
    assert "poses in lab" in mmmem("info", "live.mem").out


def test_the_python_api(printed, sample_folder, monkeypatch):
    shutil.copytree(sample_folder, "sample.mem")  # spares the test the larger model
    monkeypatch.setattr(models, "shared_video_llm", shared_video_llm)
    output = printed("docs/python.md")
    assert output.startswith("sample.mp4 5")
    assert "yellow 1 [" in output
    assert output.endswith("torch.Size([72, 768]) 10\ntorch.Size([72, 32])\n")


def test_code_of_your_own(printed):
    lines = (line.split(": ") for line in printed("docs/extending.md").splitlines())
    figures = {name: float(figure) for name, figure in lines}
    assert [figures[name] for name in ("green at", "seconds")] == [1, 4]
    assert min(figures[name] for name in ("object lightest_pair", "kmeans")) > 0.08
    assert list(figures)[:3] == ["object lightest_pair", "neighbour_merge", "kmeans"]
    assert (figures["batched slots"], figures["learned slots"]) == (4, 4)


def test_an_evaluation_with_a_scorer(printed):
    assert 0 <= float(printed("docs/evaluation.md")) <= 2.5


def test_the_guide_for_assistants_and_their_skill(mmmem, printed):
    assert '"time":6.2' in printed("docs/assistants.md")
    for command, *arguments in commands("skills/mmmem/SKILL.md"):
        shorter = [re.sub(r"^(after|before)=.*", r"\1=7", each) for each in arguments[1:]]
        assert json.loads(mmmem(command, "assets/sample.mp4", *shorter).out)
    assert list(Path("seen").iterdir())
