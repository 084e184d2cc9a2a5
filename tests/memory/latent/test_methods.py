from contextlib import closing

import pytest
import torch

from mmmem import Memory
from mmmem.errors import InputError, ModelError
from mmmem.io.images import from_jpeg, to_jpeg
from mmmem.qa.answer import find_evidence
from mmmem.store.database import connect
from mmmem.store.tiers.states import States
from mmmem.types import Clip, Query
from tests.support import COLOURS, SAMPLE, SMALL_LLM, flat, write_video
from tests.tiny_llms import save_tiny

PRESETS = [
    "flash-vstream",
    "moviechat",
    "ma-lmm",
    "mc-vit",
    "videostreaming",
    "videollamb",
    "rekv",
    "streammem",
]
SMALL = {"tokens": 150, "slots": 4, "segment": 4, "per_segment": 2, "frame_side": 4, "slot_side": 2}


def clip_for(memory, question):
    return find_evidence(memory.store, Query(question), (), memory.models, memory.settings).clip


def tokens_in(clip):
    grids = sum(piece.tokens.shape[:2].numel() for piece in clip.pieces)
    return grids + sum(len(block.positions) for block in clip.blocks)


def latent_rows(folder):
    with closing(connect(folder / "memory.sqlite")) as connection:
        return [sorted(connection.execute(f"SELECT * FROM latent_{t}")) for t in ("slots", "tiers")]


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_answers_with_evidence_within_its_tokens(
    open_latent, colours, tmp_path, preset
):
    open_latent(tmp_path / "m", preset).ingest(colours)
    memory = open_latent(tmp_path / "m", None)
    assert 0 < tokens_in(clip_for(memory, "lime")) <= memory.settings.latent.tokens
    answer = memory.ask("What is lime?", ["lime fruit", "lime stone"])
    assert answer.choice in (0, 1)
    assert 10 <= answer.evidence[0].time < 20
    assert answer.evidence[0].tier == "latent"
    assert memory.info().latent_bytes > 0


def test_the_same_slots_are_laid_out_alike_for_every_question(open_latent, colours, tmp_path):
    memory = open_latent(tmp_path / "m", "flash-vstream")
    memory.ingest(colours)
    red, blue = (clip_for(memory, text).pieces for text in ("red", "blue"))
    assert all(torch.equal(one.tokens, other.tokens) for one, other in zip(red, blue, strict=True))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_resumed_ingest_writes_the_same_slots(
    open_latent, colours, tmp_path, monkeypatch, preset
):
    small = {"latent": SMALL, "sampling.fps": 1, "gate.frame_change": 0}
    open_latent(tmp_path / "unbroken", preset, **small).ingest(colours)
    calls, save_state = iter(range(99)), States.save

    def failing(*given):
        if next(calls) == 1:
            raise KeyboardInterrupt
        save_state(*given)

    monkeypatch.setattr(States, "save", failing)
    with pytest.raises(KeyboardInterrupt):
        open_latent(tmp_path / "broken", preset, **small).ingest(colours)
    open_latent(tmp_path / "broken", preset, **small).ingest(colours)
    assert latent_rows(tmp_path / "broken") == latent_rows(tmp_path / "unbroken")


@pytest.mark.parametrize("preset", ["flash-vstream", "moviechat", "ma-lmm", "mc-vit", "streammem"])
def test_state_and_tokens_do_not_grow(open_latent, preset):
    memory, sizes = open_latent(None, preset, latent=SMALL | {"gist_slots": 3}), []
    for second in range(192):
        memory.observe(flat(COLOURS[second // 3 % 8]), second)
        if second in (63, 191):
            sizes.append((tokens_in(clip_for(memory, "red")), memory.info().latent_bytes))
    assert sizes[1][0] == sizes[0][0]
    assert sizes[1][1] < 1.3 * sizes[0][1]


@pytest.mark.parametrize("preset", ["videostreaming", "videollamb", "rekv"])
def test_an_archive_gives_what_is_asked_and_yields_to_a_budget(open_latent, tmp_path, preset):
    video = write_video(tmp_path / "v.mp4", [(colour, 16) for colour in COLOURS])
    memory = open_latent(tmp_path / "m", preset, latent={"retrieved": 1, "recent": 0})
    before = memory.ingest(video)
    for number, colour in enumerate(COLOURS[:6]):
        (moment,) = memory.ask(colour, ["a", "b"]).evidence
        assert moment.time // 16 == number
    for number in range(12):
        memory.ingest(write_video(tmp_path / f"{number}.mp4", [("red", 90 + number)]))
        if memory.info().bytes > 1_100_000:
            break
    memory.close()
    with Memory(tmp_path / "m", budget="1MB", shrink=True) as limited:
        limited.apply_limits()
        assert limited.info().bytes <= 1e6
        assert limited.info().keyframes >= before.keyframes


@pytest.mark.parametrize(("precision", "tolerance"), [("half", 0.01), ("int8", 0.2)])
@pytest.mark.parametrize("preset", ["rekv", "streammem"])
def test_stored_kv_reads_as_one_pass_does(open_latent, preset, precision, tolerance):
    memory = open_latent(None, preset, latent={"kv_precision": precision, "segment": 2})
    pictures = [flat(colour, 64, 96) for colour in COLOURS]
    for second, picture in enumerate(pictures):
        memory.observe(picture, second)
        if second % 2:
            memory.flush()
    model, stored = memory.models.latent_llm(), clip_for(memory, "red")
    groups = [[0], [1], [2, 3], [4, 5], [6, 7]]
    at_once, _ = model.prefill(
        [], [model.visual_tokens([as_stored(pictures[n]) for n in g], g) for g in groups]
    )
    ours, plain = (model._next_logits([clip], ["?"]) for clip in (stored, Clip([], 8, at_once)))
    assert torch.allclose(ours, plain, atol=tolerance)


def as_stored(picture):
    return from_jpeg(to_jpeg(picture, 80))


@pytest.mark.parametrize("preset", ["fast", "ma-lmm"])
def test_attention_gives_the_model_the_attended_slots(open_latent, colours, preset):
    memory = open_latent(None, preset, answer={"read": "attention", "attention_tokens": 64})
    memory.ingest(colours)
    (piece,) = clip_for(memory, "blue").pieces
    assert 20 <= piece.time <= 40
    assert memory.ask("blue", ["a", "b"], read="pictures").evidence[0].tier == "episodic"
    assert all(each.time <= 15 for each in memory.ask("blue", ["a", "b"], before=15).evidence)


def test_slots_weigh_the_seconds_between_frames(open_latent, colours):
    memory = open_latent(None, "ma-lmm")
    memory.ingest(colours)
    (stream,) = memory.store.streams.all()
    slots = [memory.store.latent.get(n) for n in memory.store.latent.tiers(stream)["slots"]]
    assert sum(slot.weight for slot in slots) == pytest.approx(45, abs=1)


def test_of_several_streams_the_one_that_matches_is_read(open_latent, tmp_path):
    memory = open_latent(None, "ma-lmm")
    memory.ingest(*(write_video(tmp_path / f"{c}.mp4", [(c, 4)]) for c in ("red", "cyan", "blue")))
    assert {moment.source for moment in memory.ask("cyan", ["a", "b"]).evidence} == {"cyan.mp4"}


def test_presets_share_values(open_latent, tmp_path, monkeypatch):
    video = write_video(tmp_path / "v.mp4", [("teal", 3), ("olive", 3)])
    first = open_latent(tmp_path / "first", "ma-lmm")
    first.ingest(video)
    monkeypatch.setattr(first.models.latent_llm()._layout, "encode", None)
    assert open_latent(tmp_path / "second", "moviechat").ingest(video).latent_bytes > 0


def test_tokens_are_tied_to_their_model(open_latent, open_toy, colours, tmp_path):
    open_latent(tmp_path / "m", "ma-lmm").ingest(colours)
    other = open_latent(
        tmp_path / "m", None, video_llm={"model": save_tiny("qwen2_5_vl", tmp_path / "o")}
    )
    with pytest.raises(ModelError, match="--read pictures"):
        other.ask("red")
    assert other.ask("red", ["a", "b"], read="pictures").evidence
    with pytest.raises(ModelError, match="no adapter"):
        open_toy(None, "ma-lmm").ingest(colours)
    with pytest.raises(InputError, match=r"answer\.read"):
        other.ask("red", read="tea leaves")


def test_the_picture_of_the_inside(open_latent, colours, tmp_path):
    memory = open_latent(None, "videollamb")
    with pytest.raises(InputError, match="no frames"):
        memory.plot(tmp_path / "inside.svg")
    memory.ingest(colours, name="$a_$.mp4")
    memory.plot(tmp_path / "inside.svg", "lime for $5 or $_")
    drawn = (tmp_path / "inside.svg").read_text()
    assert all(words in drawn for words in ("Events (4)", "Latent archive", "lime for $5"))


@pytest.mark.parametrize("preset", ["flash-vstream", "rekv"])
def test_the_real_models_see_the_sample(preset, tmp_path):
    # In a folder, so that the two share their visual tokens.
    with Memory(
        tmp_path, preset=preset, model=SMALL_LLM, overrides={"sampling.fps": 0.18}
    ) as memory:
        memory.ingest(SAMPLE)
        assert (
            memory.ask("What colour is the bus?", ["pink", "yellow"], read="attention").choice == 1
        )
        assert "rocket" in memory.ask("What is shown in the last frame?").answer.lower()
