import shutil

import pytest

from mmmem.errors import InputError, StoreError
from mmmem.types import Passage
from tests.room import look_around
from tests.support import (
    COLOURS,
    WiderEncoder,
    add_passages,
    bytes_of,
    flat,
    found,
    write_subtitles,
    write_video,
)


def folder_of(memory):
    return memory.store.folder


def test_a_merged_memory_is_what_one_ingest_makes(heard, talk, open_toy, tmp_path):
    video = write_video(tmp_path / "other.mp4", [("yellow", 5), ("cyan", 5)])
    (other := open_toy(tmp_path / "other", "default")).ingest(video)
    (direct := open_toy(preset="default")).ingest(video, talk)
    merged = open_toy(tmp_path / "all", "default")
    info = merged.merge(folder_of(other), folder_of(heard))
    assert (info.streams, info.passages) == (direct.info().streams, {"subtitle": 5})
    for text in "cyan", "blue", "xylophone", "a car":
        assert found(merged, text) == found(direct, text) != []
    spans = [[slot.spans for slot in m.store.meta.consolidated_slots()] for m in (merged, direct)]
    assert spans[0] == spans[1]
    assert merged.merge(folder_of(heard), folder_of(merged)) == info == merged.ingest(talk)
    assert merged.check() == []


def test_of_a_known_file_only_notes_and_pins_are_added(heard, talk, open_toy, tmp_path):
    (other := open_toy(tmp_path / "other", "default")).ingest(talk)
    other.note("A fox.", 5), other.note("A secret.", 25), other.pin(after=1, before=2)
    heard.forget(after=20, before=30)
    for _ in range(2):
        info = heard.merge(folder_of(other))
    assert [each.text for each in heard.texts() if each.origin == "note"] == ["A fox."]
    assert ([each.pinned for each in info.streams], found(heard, "xylophone")) == ([[(1, 2)]], [])


def test_cameras_keep_apart_and_go_on(open_toy, tmp_path):
    first, second = open_toy(tmp_path / "a"), open_toy(tmp_path / "b")
    first.observe(flat("red"), 0), second.observe(flat("blue"), 0)
    for _ in range(2):
        assert [s.name for s in first.merge(tmp_path / "b").streams] == ["camera", "camera (2)"]
    first.observe(flat("lime"), 1, "camera (2)")
    assert first.tokens("camera (2)").features.any(dim=0).nonzero().flatten().tolist() == [1, 2]


def test_worlds_of_one_name_stay_two(open_toy, tmp_path):
    first, second = (open_toy(tmp_path / name, "robot") for name in "ab")
    look_around(first, {"red": (2, 0)}), look_around(second, {"blue": (2, 0)}, start=50)
    first.merge(tmp_path / "b")
    worlds = [
        first.locate(c, source=s).seen_from.world
        for c, s in (("red", "head"), ("blue", "head (2)"))
    ]
    assert (worlds, first.map("head (2)") is not None) == (["world", "world (2)"], True)


def test_the_budget_of_the_target_holds(open_toy, tmp_path):
    video = write_video(tmp_path / "long.mp4", [(colour, 1) for colour in COLOURS * 4])
    open_toy(tmp_path / "a").ingest(video)
    small = open_toy(tmp_path / "b", overrides={"storage.max_keyframes": 10})
    assert small.merge(tmp_path / "a").keyframes == 10


def test_what_cannot_be_merged_changes_nothing(heard, open_toy, colours, tmp_path):
    open_toy(tmp_path / "wider", encoder=WiderEncoder()).ingest(colours)
    target = open_toy()
    with pytest.raises(InputError, match="reindex"):
        target.merge(folder_of(heard), tmp_path / "wider")
    with pytest.raises(StoreError, match="does not exist"):
        target.merge(folder_of(heard), tmp_path / "missing")
    assert target.info().streams == []


def test_merging_again_does_not_undo_forgetting(open_toy, tmp_path):
    camera, home = open_toy(tmp_path / "a"), open_toy(tmp_path / "b")
    for second, colour in enumerate(COLOURS[:4]):
        camera.observe(flat(colour), second)
    camera.flush()
    home.merge(tmp_path / "a")
    home.forget(after=1, before=2)
    for second in 4, 5:
        assert (len(home.merge(tmp_path / "a").streams), found(home, "lime")) == (1, [])
        camera.observe(flat("cyan"), second), camera.flush()


def test_a_file_is_still_the_same_after_it_has_grown(open_toy, tmp_path):
    video = write_video(tmp_path / "door.ts", [(colour, 10) for colour in COLOURS[:4]])
    whole, memory = video.read_bytes(), open_toy(tmp_path / "m")
    video.write_bytes(whole[: len(whole) // 2 // 188 * 188])
    memory.ingest(video), memory.backup(tmp_path / "old")
    video.write_bytes(whole)
    memory.ingest(video), memory.forget(after=0, before=10)
    assert (len(memory.merge(tmp_path / "old").streams), found(memory, "red")) == (1, [])


@pytest.mark.parametrize("order", [("thinned", "full"), ("full", "thinned")])
def test_the_richer_copy_is_kept(open_toy, tmp_path, order):
    video = write_video(tmp_path / "long.mp4", [(colour, 1) for colour in COLOURS * 4])
    full = open_toy(tmp_path / "full").ingest(video)
    thinned = open_toy(tmp_path / "thinned", "default", overrides={"storage.max_keyframes": 10})
    thinned.ingest(write_subtitles(video, (1, 2, "Hello."))), thinned.note("A fox.", 3)
    merged = open_toy(preset="default")
    info = merged.merge(*(tmp_path / name for name in order))
    assert (info.keyframes, info.passages) == (full.keyframes, {"note": 1, "subtitle": 1})
    assert (len(info.streams), info.streams[0].thinned, merged.check()) == (1, False, [])


def test_the_richer_copy_does_not_bring_back_what_was_forgotten(heard, talk, open_toy, tmp_path):
    poor = open_toy(tmp_path / "poor")
    poor.ingest(talk), poor.forget(after=20, before=39.5)
    assert poor.merge(folder_of(heard)).passages == {"subtitle": 4}
    assert (found(poor, "blue"), found(poor, "lime")[0][3]) == ([], "Something lime.")
    assert b"xylophon" not in bytes_of(tmp_path / "poor")


def test_two_cameras_of_one_name_never_replace_each_other(open_toy, tmp_path):
    first, second = open_toy(tmp_path / "a"), open_toy(tmp_path / "b")
    for memory, colours in (first, COLOURS[:3]), (second, COLOURS[3:]):
        for time, colour in enumerate(colours):
            memory.observe(flat(colour), time)
        memory.flush()
    first.forget(after=1, before=2)
    assert (len(first.merge(tmp_path / "b").streams), len(found(first, "red"))) == (2, 1)


def test_subtitles_and_a_transcript_of_them_are_not_both_kept(heard, talk, open_toy, tmp_path):
    (other := open_toy(tmp_path / "other", "default")).ingest(shutil.copy(talk, tmp_path / "b.mp4"))
    said = [(Passage(2, 4, "The spare key is under the flowerpot.", "speech"), None)]
    add_passages(other.store, other.store.streams.all()[0], said, "test", other.models)
    assert (
        heard.merge(tmp_path / "other").passages
        == other.merge(folder_of(heard)).passages
        == {"subtitle": 5}
    )


def test_a_merged_file_is_still_known_as_what_it_was_before_it_grew(open_toy, tmp_path):
    video = write_video(tmp_path / "door.ts", [(colour, 10) for colour in COLOURS[:4]])
    whole, memory, merged = video.read_bytes(), open_toy(tmp_path / "m"), open_toy()
    video.write_bytes(whole[: len(whole) // 2 // 188 * 188])
    memory.ingest(video), memory.backup(tmp_path / "old")
    video.write_bytes(whole)
    memory.ingest(video)
    merged.merge(tmp_path / "m"), merged.forget(after=0, before=10)
    assert (len(merged.merge(tmp_path / "old").streams), found(merged, "red")) == (1, [])
