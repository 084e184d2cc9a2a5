import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

from mmmem import Memory
from mmmem.errors import InputError, StoreError
from mmmem.io.images import from_jpeg, to_jpeg
from mmmem.store.budget import surpluses
from mmmem.store.database import FILE_NAME
from mmmem.types import Passage
from tests.support import add_passages, flat

BUDGET = 240_000
SMALL = {"gate.frame_change": 0, "abstract.slots": 4, "spatial.frames": 2}


def textured(colour, seed):
    """About 12 KB as a keyframe."""
    noise = np.random.default_rng(seed).integers(-60, 60, (18, 32, 3))
    coarse = (flat(colour, 18, 32) + noise).clip(0, 255).astype(np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((640, 360)))


def film(memory, colours, source="camera", start=0):
    for time, colour in enumerate(colours, start):
        memory.observe(textured(colour, time), time, source)
    memory.flush()


def kept(memory, source):
    return int(
        (memory.store.keyframes.table().stream == memory.store.streams.named(source).id).sum()
    )


def test_the_bound_holds_at_every_commit_and_a_brief_scene_survives(open_toy, tmp_path):
    memory = open_toy(tmp_path / "m", budget=BUDGET, overrides=SMALL)
    for start in range(0, 320, 16):
        film(
            memory,
            [
                "yellow" if time == 21 else ["red", "blue"][time // 40 % 2]
                for time in range(start, start + 16)
            ],
            start=start,
        )
        assert memory.info().bytes <= BUDGET
        assert (tmp_path / "m" / FILE_NAME).stat().st_size <= BUDGET
    assert memory.info().keyframes < 120
    assert [(each.start, each.end) for each in memory.search("yellow")] == [(21, 22)]
    assert (40, 80) in [(each.start, each.end) for each in memory.search("blue")]
    assert all(memory.search("blue", after=time, before=time + 1) for time in range(40, 80))
    assert memory.store.database.run("PRAGMA integrity_check") == [("ok",)]


def test_picture_quality_goes_before_any_keyframe_and_the_present_stays_sharp(open_toy):
    memory = open_toy(budget=BUDGET, overrides=SMALL)
    film(memory, ["red"] * 20 + ["blue"])
    assert memory.info().keyframes == 21
    assert from_jpeg(memory.search("red")[0].jpeg).shape[1] < 640
    assert from_jpeg(memory.search("blue")[0].jpeg).shape[1] == 640


def test_pictures_of_on_screen_text_lose_quality_before_any_keyframe_goes(open_toy):
    memory = open_toy(preset="default", budget=BUDGET, overrides=SMALL)
    film(memory, ["red", "blue"] * 25)
    keyframes = memory.info().keyframes
    signs = [
        (Passage(n + 0.5, n + 1, f"Platform {n}", "screen"), to_jpeg(textured("lime", n), 85))
        for n in range(5)
    ]
    add_passages(memory.store, memory.store.streams.named("camera"), signs, "test", memory.models)
    assert (memory.info().keyframes, keyframes) == (50, 50)
    sign = memory.search("Platform 0")[0]
    assert (sign.text, sign.keyframe) == ("Platform 0", None)
    assert from_jpeg(sign.jpeg).shape[1] < 640


def test_a_camera_does_not_evict_an_archive(open_toy):
    memory = open_toy(budget=BUDGET, overrides=SMALL)
    film(memory, ["lime"] * 3, "archive")
    before = memory.search("lime")
    film(memory, ["red", "blue"] * 100)
    assert (memory.search("lime"), kept(memory, "archive")) == (before, 3)
    assert kept(memory, "camera") < 200


@pytest.mark.parametrize("asked", [False, True])
def test_the_old_goes_first_unless_it_was_used_and_its_caption_goes_with_it(open_toy, asked):
    memory = open_toy(preset="default", overrides=SMALL | {"storage.max_keyframes": 5})
    film(memory, ["white", "yellow", "red", "blue", "lime"])
    memory.caption()
    if asked:
        memory.search("yellow")
    film(memory, ["cyan"], start=5)
    assert (bool(memory.search("yellow")), bool(memory.search("red"))) == (asked, not asked)
    assert (memory.info().keyframes, memory.info().captions) == (5, 4)


def test_a_budget_given_later_applies_and_outlives_a_preset(open_toy, tmp_path, colours):
    with open_toy(tmp_path / "m", overrides=SMALL) as memory:
        film(memory, ["red"] * 80)
        assert memory.info().bytes > 900_000
    opened_before = open_toy(tmp_path / "m")
    (tmp_path / "m/values").mkdir()
    (tmp_path / "m/values/old").write_bytes(bytes(500_000))
    assert (
        500_000
        < open_toy(tmp_path / "m", budget="0.6MB", shrink=True).ingest(colours).bytes
        <= 600_000
    )
    assert sum(file.stat().st_size for file in (tmp_path / "m").rglob("*")) < 800_000
    opened_before.ingest(colours)
    assert open_toy(tmp_path / "m", "default").info().budget == 600_000


def test_a_budget_below_the_floor_names_it(tmp_path):
    with pytest.raises(InputError, match=r"floor of 0\.5 MB"):
        Memory.open(tmp_path / "m", budget="100kB")


def test_an_archive_of_short_clips_fits_a_small_budget(open_toy, tmp_path):
    memory = open_toy(budget="1MB", overrides={"gate.frame_change": 0})
    for number in range(12):
        folder = tmp_path / str(number)
        folder.mkdir()
        for time in range(12):
            Image.fromarray(textured("red", 12 * number + time)).save(folder / f"{time}.bmp")
        info = memory.ingest(folder)
    assert (info.keyframes, info.bytes <= 1e6) == (144, True)
    assert memory.tokens("0").mask.any()


def test_too_many_streams_are_refused_and_lose_nothing(open_toy):
    memory = open_toy(budget=BUDGET, overrides=SMALL)
    with pytest.raises(StoreError, match="larger --budget"):
        for number in range(200):
            film(memory, ["red"], f"camera {number}")
    assert len(memory.info().streams) == number
    assert memory.info().bytes <= BUDGET


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=8), st.floats(0.01, 1))
def test_shares_are_fair(sizes, part):
    used, excess = dict(enumerate(sizes)), part * sum(sizes)
    given_up = surpluses(used, excess)
    left = [size - given_up.get(stream, 0) for stream, size in used.items()]
    assert sum(given_up.values()) == pytest.approx(excess)
    assert all(left[stream] == pytest.approx(max(left), abs=1e-6) for stream in given_up)


def test_room_is_made_ahead_of_need_while_another_handle_writes(open_toy, tmp_path):
    writer = open_toy(tmp_path / "m", budget="5MB", overrides={"gate.frame_change": 0})
    keeper, random = open_toy(tmp_path / "m").store, np.random.default_rng(0)
    sizes = []
    for time in range(400):
        writer.observe(random.integers(0, 255, (120, 160, 3), np.uint8), time)
        writer.flush()
        sizes.append(keeper.database.used_bytes())
        keeper.budget.make_room()
        assert keeper.database.used_bytes() <= min(sizes[-1], 0.985 * 5e6)
    assert max(sizes) > 0.985 * 5e6
    assert writer.info().keyframes == 400  # the pictures have paid for it


def test_the_index_of_words_counts_before_the_commit_writes_it(open_toy, colours):
    memory = open_toy(budget="500KB")
    stream = memory.store.streams.named(memory.ingest(colours).streams[0].name)
    for number in range(60):
        text = " ".join(f"w{number}x{word}" for word in range(600))
        add_passages(
            memory.store, stream, [(Passage(1, 2, text, "speech"), None)], "", memory.models
        )
        assert memory.info().bytes <= 500_000
