from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from mmmem import Pose
from mmmem.errors import InputError
from tests.room import look_around, turning
from tests.support import ColourEncoder, flat


def test_a_frame_is_searchable_at_once_and_nothing_touches_the_disk(
    open_toy, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    memory = open_toy()
    memory.observe(flat("red"), 0)
    memory.observe(flat("blue"), 12.5, source="camera")
    (moment,) = memory.search("blue")
    assert (moment.source, moment.time) == ("camera", 12.5)
    assert not list(tmp_path.iterdir())


def test_streams_interleave_and_go_on_after_reopening(open_toy, tmp_path):
    with open_toy(tmp_path / "robot") as memory:
        for time in range(3):
            memory.observe(flat("red"), time, "head")
            memory.observe(flat("blue"), time, "wrist")
    memory = open_toy(tmp_path / "robot")
    memory.observe(flat("red"), 3600, "head")
    streams = [(each.name, each.seconds, each.frames_encoded) for each in memory.info().streams]
    assert streams == [("head", 3600, 1), ("wrist", 2, 1)]


def test_a_refused_frame_loses_nothing(open_toy):
    memory = open_toy()
    memory.observe(flat("red"), 5, pose=Pose((0, 0, 0), world="odom"))
    memory.observe(flat("lime"), 6)
    for wrong in {"time": 6}, {"time": float("nan")}, {"time": 7, "pose": Pose((0, 0, 0))}:
        with pytest.raises(InputError):
            memory.observe(flat("blue"), **wrong)
    assert memory.info().frames_seen == 2


def test_a_stream_goes_on_after_its_encoder_failed(open_toy, monkeypatch):
    encoder = ColourEncoder()
    memory = open_toy(encoder=encoder)
    memory.observe(flat("red"), 0)
    memory.observe(flat("blue"), 1)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(encoder, "encode_pictures", None)
        memory.flush()
    memory.observe(flat("blue"), 2)
    assert memory.search("blue")[0].time == 2


def test_without_times_the_clock_gives_them(open_toy):
    memory = open_toy()
    memory.observe(flat("red"))
    memory.observe(flat("blue"))
    at = datetime.fromisoformat(memory.search("blue")[0].at)
    assert abs(datetime.now().astimezone() - at) < timedelta(minutes=5)


def test_tokens_cover_every_stream_at_one_size(open_toy, colours):
    memory = open_toy(overrides={"spatial.frames": 2, "abstract.slots": 5})
    empty = memory.tokens()
    memory.ingest(colours)
    memory.observe(flat("yellow"), 7, pose=Pose((1, 2, 3)))
    tokens = memory.tokens()
    assert empty.features.shape == tokens.features.shape == (7, 9)
    assert tokens.features[tokens.mask].argmax(dim=1).tolist() == [3, 0, 1, 2, 0, 3]
    assert tokens.pose[0].tolist() == [1, 2, 3, 0, 0, 0, 1]
    assert memory.tokens("colours.mp4").time[:2].tolist() == pytest.approx([39, 44.8])


def test_the_fifo_has_pictures_and_grids_before_and_after_reopening(open_toy, tmp_path):
    with open_toy(tmp_path / "robot", overrides={"spatial.frames": 2}) as memory:
        for time, colour in enumerate(["red", "lime", "blue", "#0000fc"]):
            memory.observe(flat(colour), time)
        before = memory.recent()
    for fifo in before, open_toy(tmp_path / "robot").recent():
        assert [each.frame.time for each in fifo] == [1, 3]
        assert [int(each.grid[0, 0].argmax()) for each in fifo] == [1, 2]
        assert np.allclose(fifo[-1].frame.picture, flat("#0000fc"), atol=1)


def test_poses_in_a_world_without_a_name_add_no_map(open_toy):
    memory = open_toy(preset="robot")
    look_around(memory, {"red": (2, 0)}, poses=[replace(pose, world="") for pose in turning()])
    assert (memory.info().things, memory.store.worlds.tiles("")) == (0, {})


def test_a_setting_that_a_stored_stream_ignores_is_named(open_toy, colours, tmp_path, caplog):
    for time, overrides in enumerate([{}, {}, {"abstract.policy": "kmeans"}]):
        assert "keeps its own" not in caplog.text
        with open_toy(tmp_path / "m", overrides=overrides) as memory:
            memory.observe(flat("red"), time)
            memory.ingest(colours)
    assert caplog.text.count("keeps its own abstract.policy;") == 2


def test_a_robots_recording_without_poses_is_named(open_toy, colours, caplog):
    open_toy(preset="robot").ingest(colours)
    assert "colours.mp4 has no poses" in caplog.text
