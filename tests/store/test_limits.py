"""Lowering, lifting and choosing limits, and many files under one."""

import pytest
from PIL import Image

from mmmem.errors import StoreError, UnconfirmedError
from tests.store.test_budget import SMALL, film, textured
from tests.support import ColourEncoder, found, write_subtitles, write_video


def write_clip(folder, colours, seed=0):
    folder.mkdir(parents=True)
    for time, colour in enumerate(colours):
        Image.fromarray(textured(colour, 1000 * seed + time)).save(folder / f"{time}.jpg")
    return folder


@pytest.fixture
def long(tmp_path):
    return write_clip(tmp_path / "long", ["red", "blue", "lime"] * 60)


@pytest.fixture
def full(open_toy, long, tmp_path):
    memory = open_toy(tmp_path / "m", "default", overrides=SMALL)
    memory.ingest(long)
    return memory


@pytest.mark.parametrize("limit", [{"storage.budget": "0.3MB"}, {"storage.max_keyframes": 50}])
def test_a_limit_that_would_thin_is_refused_and_changes_nothing(open_toy, full, colours, limit):
    before, lower = full.info(), open_toy(full.store.folder, None, overrides=SMALL | limit)
    for write in lambda: lower.ingest(colours), lambda: film(lower, ["red"]), lower.merge:
        with pytest.raises(UnconfirmedError, match=r"would remove \d+ of 180 keyframes"):
            write()
    assert open_toy(full.store.folder, None).info() == before


def test_a_budget_that_fits_needs_no_consent(open_toy, full, colours):
    info = open_toy(full.store.folder, None, budget="50MB").ingest(colours)
    assert (info.budget, len(info.streams)) == (50_000_000, 2)


def test_a_file_that_would_not_fit_is_refused_before_anything_is_thinned(open_toy, full, colours):
    full.pin(after=0, before=20)
    before = full.info()
    lower = open_toy(full.store.folder, None, budget="0.3MB", overrides=SMALL, shrink=True)
    with pytest.raises(StoreError, match="larger --budget"):
        lower.ingest(colours)
    assert full.info() == before


def test_lifting_a_budget_and_ingesting_again_restores_what_it_took(open_toy, full, long):
    folder = full.store.folder
    full.note("A fox.", 5), full.forget(after=30, before=40)
    whole, encoder = full.info(), ColourEncoder()
    pictures = [each.jpeg for each in full.search("blue", 99)]
    thinned = open_toy(folder, None, budget="0.3MB", overrides=SMALL, shrink=True, encoder=encoder)
    assert thinned.ingest(long).keyframes < 120
    assert (thinned.ingest(long).streams[0].thinned, encoder.batches) == (True, [])
    lifted = open_toy(folder, None, budget="none")
    info = lifted.ingest(long)
    assert (info.keyframes, info.captions, info.budget) == (whole.keyframes, whole.captions, None)
    assert [each.jpeg for each in lifted.search("blue", 99)] == pictures
    assert (info.passages, info.streams[0].forgotten) == ({"note": 1}, [(30, 40)])
    assert (info.streams[0].thinned, lifted.check()) == (False, [])


def test_the_words_that_a_budget_took_come_back(open_toy, colours, tmp_path):
    cues = [(n / 20, n / 20 + 0.04, f"The word is {chr(0x4E00 + n)}.") for n in range(800)]
    small = open_toy(tmp_path / "m", "default", budget="0.2MB", overrides=SMALL)
    assert small.ingest(write_subtitles(colours, *cues)).passages["subtitle"] < 800
    assert open_toy(tmp_path / "m", None, budget="none").ingest(colours).passages["subtitle"] == 800


def test_thirty_clips_fit_a_megabyte_with_their_captions(open_toy, tmp_path):
    for number in range(30):
        write_clip(tmp_path / f"clips/{number}", ["red", "blue", "lime"], number)
    memory = open_toy(preset="default", budget="1MB")
    info = memory.ingest(tmp_path / "clips")
    assert (len(info.streams), info.keyframes, info.captions, info.bytes <= 1e6) == (
        30,
        90,
        90,
        True,
    )
    assert memory.tokens("0").mask.sum() == 6
    assert memory.recent("0")[-1].frame.time == 2
    assert memory.check() == []


@pytest.mark.parametrize("name", ["2026-04-26/{}/door/{:02}.00.mp4", "clip-{}-{}.mp4"])
def test_a_budget_does_not_cap_the_number_of_files(open_toy, tmp_path, name):
    for number in range(120):
        path = tmp_path / "nvr" / name.format(17 + number // 60, number % 60)
        write_video(path, [("yellow" if number == 7 else "blue", 2)], title=str(number))
    encoder = ColourEncoder()
    memory = open_toy(tmp_path / "m", budget="0.2MB", overrides=SMALL, encoder=encoder)
    info = memory.ingest(tmp_path / "nvr")
    assert (info.bytes <= 200_000, 10 < len(info.streams) < 120) == (True, True)
    assert len(found(memory, "yellow")) == 1  # those that show nothing new went first
    encoder.batches.clear()
    assert (memory.ingest(tmp_path / "nvr").streams, encoder.batches) == (info.streams, [])
    assert (
        len(open_toy(tmp_path / "m", None, budget="none").ingest(tmp_path / "nvr").streams) == 120
    )


def test_the_limit_for_cameras_thins_no_file(open_toy, long, tmp_path):
    memory = open_toy(overrides=SMALL | {"storage.live_budget": "0.3MB"})
    whole = memory.ingest(long)
    film(memory, ["red", "blue"] * 200)
    info = memory.info()
    assert [each.thinned for each in info.streams] == [False, True]
    assert 150_000 < info.bytes - whole.bytes < 350_000
