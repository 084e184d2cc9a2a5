import logging
import re

import pytest

from mmmem.sources.video_file import VideoFile
from tests.support import COLOURS, ColourEncoder, found, write_video

BIG = {"archive.big_seconds": 60, "archive.sketch_seconds": 10}


@pytest.fixture
def videos(tmp_path):
    scenes = [[(colour, 15) for colour in COLOURS[first : first + 4]] for first in (0, 4)]
    return [write_video(tmp_path / f"{n}.mp4", each) for n, each in enumerate(scenes)]


@pytest.fixture
def interrupted(open_toy, videos, tmp_path, monkeypatch):
    """Both are sketched, and the first is ingested up to 32 s."""

    def frames(self, *arguments):
        for frame in whole(self, *arguments):
            if type(self) is VideoFile and frame.time > 33:
                raise KeyboardInterrupt
            yield frame

    whole, memory = VideoFile.frames, open_toy(tmp_path / "m", "default", overrides=BIG)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VideoFile, "frames", frames)
        memory.ingest(*videos)
    return memory


def test_every_file_is_searchable_before_any_is_done(interrupted, caplog):
    caplog.set_level(logging.INFO)
    assert [found(interrupted, each)[0][:2] for each in ("lime", "yellow", "magenta")] == [
        ("0.mp4", 15),
        ("0.mp4", 51),
        ("1.mp4", 21),
    ]
    assert "covered 26% of the footage" in caplog.text
    assert interrupted.ask("What is white?").answer == "Something white."
    assert interrupted.ask("What is happening now?", source="1.mp4").evidence[0].jpeg
    assert interrupted.check() == []


def test_the_sketch_leaves_no_trace(interrupted, videos, open_toy):
    interrupted.ask("What is white?")
    plain = open_toy(preset="default")
    infos = [memory.ingest(*videos) for memory in (interrupted, plain)]
    assert (
        len({(each.keyframes, each.captions, each.covered, repr(each.streams)) for each in infos})
        == 1
    )
    assert [found(interrupted, each) for each in COLOURS] == [
        found(plain, each) for each in COLOURS
    ]


def test_a_sketched_span_can_be_forgotten(interrupted, videos):
    interrupted.forget(source="1.mp4", after=15, before=30)
    assert found(interrupted, "magenta") == []
    interrupted.ingest(*videos)
    assert (found(interrupted, "magenta"), len(found(interrupted, "white"))) == ([], 1)


def test_the_cost_is_told_once(open_toy, videos, caplog):
    caplog.set_level(logging.INFO)
    memory = open_toy(overrides=BIG, encoder=(encoder := ColourEncoder()))
    memory.ingest(*videos)
    encoded = sum(encoder.batches)
    memory.ingest(*videos)
    assert len(re.findall(r"02:00 of footage will take about \d+ min and \d+ MB", caplog.text)) == 1
    assert sum(encoder.batches) == encoded


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi", "a.flv"])
def test_sparse_frames_have_the_times_of_the_full_pass(videos, ffmpeg, tmp_path, name):
    ffmpeg("-i", videos[0], "-g", 10, "-sc_threshold", 0, "-c:v", "libx264", tmp_path / name)
    frames = list(VideoFile(tmp_path / name).sparse_frames(19, 64))
    assert [frame.time for frame in frames] == pytest.approx([0, 20, 40], abs=0.5)
    keys = ColourEncoder().encode_pictures([frame.picture for frame in frames])[0]
    assert keys.argmax(axis=1).tolist() == [0, 1, 2]


def test_the_trial_spares_what_was_forgotten(interrupted, videos):
    interrupted.forget(source="1.mp4", after=15, before=30)
    interrupted.models.video_llm.prompts.clear()
    interrupted.ingest(*videos)
    shown = [prompt[0] for prompt in interrupted.models.video_llm.prompts]
    assert not ColourEncoder().encode_pictures(shown)[0][:, COLOURS.index("magenta")].any()


def test_the_smallest_budget_takes_every_file(open_toy, videos):
    budget = open_toy().settings.smallest_budget()
    info = open_toy(overrides=BIG, budget=budget).ingest(*videos)
    assert ([stream.complete for stream in info.streams], info.bytes <= budget) == (
        [True, True],
        True,
    )
