"""Which slots reach the model, and what a user's own method may do."""

from dataclasses import replace

import pytest
import torch

from mmmem.errors import InputError
from mmmem.qa.answer import find_evidence
from mmmem.types import Query
from tests.support import flat, write_video


def evidence(memory, text, **filters):
    memory.flush()
    return find_evidence(memory.store, Query(text, **filters), (), memory.models, memory.settings)


@pytest.mark.parametrize("preset", ["videollamb", "videostreaming", "moviechat", "mc-vit"])
def test_frames_that_wait_for_their_segment_are_read(open_latent, tmp_path, preset):
    memory = open_latent(None, preset)
    memory.ingest(write_video(tmp_path / "v.mp4", [("red", 5), ("lime", 5), ("blue", 4)]))
    found = evidence(memory, "red")
    assert (found.moments[0].tier, found.moments[0].time < 5) == ("latent", True)


def test_a_still_picture_is_read_long_after_it_was_written(open_latent, tmp_path):
    memory = open_latent(None, "streammem")
    memory.ingest(write_video(tmp_path / "v.mp4", [("red", 10), ("blue", 60)]))
    assert len(evidence(memory, "blue", after=40).clip.blocks) == 1


def test_a_slot_that_only_touches_a_filter_is_left_out(open_latent, colours):
    memory = open_latent(None, "moviechat")
    memory.ingest(colours)
    assert all(piece.time < 10 for piece in evidence(memory, "lime", before=10).clip.pieces)


@pytest.mark.parametrize("preset", ["ma-lmm", "rekv"])
def test_slots_after_forgetting_hold_no_trace(open_latent, tmp_path, preset):
    def read(secret):
        memory = open_latent(None, preset)
        scenes = [("red", 4), (secret, 4), ("blue", 4)]
        memory.ingest(write_video(tmp_path / f"{secret}.mp4", scenes))
        memory.forget(after=3.5, before=7.5)
        clip = evidence(memory, "blue").clip
        return [each.tokens for each in clip.pieces] + [b.keys_and_values for b in clip.blocks]

    these, those = read("lime"), read("white")
    assert len(these) == len(those) > 0
    assert all(map(torch.equal, these, those))


def test_each_stream_is_read_as_it_was_written(open_latent, tmp_path, caplog):
    for preset, colour in ("fast", "red"), ("ma-lmm", "blue"):
        memory = open_latent(tmp_path / "m", preset)
        memory.ingest(write_video(tmp_path / f"{colour}.mp4", [(colour, 3)]))
    assert evidence(memory, "blue").clip
    assert "shown images" not in caplog.text
    # Options spare it the check of its subject, which random weights would fail.
    assert memory.ask("red", ["a", "b"]).evidence[0].tier == "episodic"
    assert "shown images" in caplog.text


def test_frames_of_two_sizes_are_not_paired(open_latent):
    memory = open_latent(None, "ma-lmm")
    for second, width in enumerate([64, 64, 96, 96, 64]):
        memory.observe(flat("red", 64, width), second)
    assert len(evidence(memory, "red").clip.pieces) == 4


class Projecting:
    def __init__(self):
        self.scale = torch.nn.Parameter(torch.ones(1))

    def write(self, tiers, frames):
        tiers.setdefault("all", []).extend(replace(f, mean=f.mean * self.scale) for f in frames)
        if tiers.pop("odd", None) in (None, []):
            tiers["odd"] = frames

    def read(self, tiers, question):
        return [slot for slots in tiers.values() for slot in slots]


def test_tiers_are_an_ordinary_dict_and_a_method_may_have_weights(open_latent):
    memory = open_latent(None, "ma-lmm", latent={"method": Projecting, "frame_side": None})
    for second in range(4):
        memory.observe(flat("red"), second)
        memory.flush()
    assert [piece.time for piece in evidence(memory, "red").clip.pieces] == [0, 1, 2, 3]


def test_mistakes_in_a_method_are_named(open_latent):
    class Keyless(Projecting):
        def read(self, tiers, question):
            return [replace(slot, key=None) for slot in tiers["all"]]

    with pytest.raises(InputError, match="no write or read"):
        open_latent(None, "ma-lmm", latent={"method": lambda: None})
    memory = open_latent(None, "ma-lmm", latent={"method": Keyless})
    memory.observe(flat("red"), 0)
    with pytest.raises(InputError, match="needs a `key`"):
        memory.ask("red")
