"""The manual's examples, with the real encoder and simulator, and a stand-in for the video-LLM."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from mmmem import Memory
from mmmem.backends import shared
from tests.docs.pages import PAGES, blocks, commands
from tests.support import ROOT, SAMPLE, Blind, ScriptedLLM, flat


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shared, "shared_video_llm", lambda *_: ScriptedLLM())
    monkeypatch.setattr(shared, "check_video_llm", lambda _: None)
    monkeypatch.setattr(shared, "shared_screen_reader", Blind)


@pytest.fixture
def printed(capsys):
    def run(page, **given):
        for example in blocks(page, "python"):
            assert len(example.splitlines()) < 30
            exec(example, dict(given))
        return capsys.readouterr().out

    return run


def test_no_page_with_python_is_left_out():
    run = {"README", "python", "extending", "robots", "simulators"}
    with_a_server = {"http"}  # tests/live/test_server.py
    assert {page.stem for page in PAGES if blocks(page, "python")} == run | with_a_server


def test_the_readme(mmmem, printed):
    Path("videos").mkdir()
    for name in "holiday.mp4", "monday.mp4", "lecture.mp4", "videos/a.mp4":
        shutil.copy(SAMPLE, name)
    for arguments in commands("README.md"):
        if arguments[0] not in ("chat", "watch", "rollout"):  # they wait, or run further down
            mmmem(*arguments)
    assert Path("evidence/sheet.jpg").exists() and "## " in Path("lecture.md").read_text()
    assert printed("README.md", rgb=flat("red")) == ""


def test_the_guide_to_video(mmmem):
    outputs = [mmmem(*arguments).out for arguments in commands("docs/video.md")]
    assert "[1] sample.mp4 at 00:1" in outputs[4]
    for name in "inside.png", "found/sheet.jpg", "snowman.mp4", "chapters-pictures/01.jpg":
        assert Path(name).stat().st_size


def test_the_guide_to_robots(mmmem, printed, monkeypatch):
    rollout, locate = (mmmem(*arguments).out for arguments in commands("docs/robots.md")[:2])
    assert rollout.startswith("success 1.00") and locate.startswith("At ")
    finished = {file: file.read_bytes() for file in Path("rollouts").rglob("*") if file.is_file()}
    with monkeypatch.context() as patch:
        patch.setattr(Memory, "observe", Mock(side_effect=KeyboardInterrupt))
        assert mmmem("rollout", status=130).err.endswith("mmmem: interrupted\n")
    assert {file: file.read_bytes() for file in finished} == finished
    assert " is at (" in printed("docs/robots.md")
    assert printed("docs/simulators.md") == ""


def test_the_python_api(printed):
    output = printed("docs/python.md")
    assert output.startswith("sample.mp4 5")
    assert output.endswith("torch.Size([72, 768]) 10\ntorch.Size([72, 32])\n")


def test_code_of_your_own(printed):
    lines = (line.split(": ") for line in printed("docs/extending.md").splitlines())
    figures = {name: float(figure) for name, figure in lines}
    assert [figures[name] for name in ("rows", "green at", "seconds")] == [72, 1, 4]
    assert min(figures[name] for name in ("object lightest_pair", "kmeans")) > 0.08
    assert figures["right"] > 0.9
