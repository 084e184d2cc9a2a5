import json
import os
from pathlib import Path

import pytest

from mmmem.store import cache
from tests.support import COLOURS, bytes_of, cached_toy, run_python, write_subtitles, write_video

pytestmark = pytest.mark.usefixtures("own_cache")


def test_a_growing_file_has_one_memory_which_forgets_after_it_is_deleted(
    toy_command, own_cache, tmp_path
):
    video = write_video(tmp_path / "door.ts", [(colour, 10) for colour in COLOURS[:4]])
    whole = write_subtitles(video, (1, 2, "The password is xylophone.")).read_bytes()
    for part in range(1, 5):
        video.write_bytes(whole[: len(whole) * part // 4 // 188 * 188])
        found = toy_command("search", video, "yellow").out
    assert (len(cache.memories()), "door.ts at 00:30" in found) == (1, True)
    (half := tmp_path / "half.ts").write_bytes(whole[: len(whole) // 4 // 188 * 188])
    assert toy_command("search", half, "yellow").out == ""
    toy_command("search", video, "red", "--set", "sampling.fps=2")
    video.unlink()
    toy_command("forget", video, "--source", "door.ts")
    assert b"xylophon" not in bytes_of(own_cache)


def test_a_memory_that_holds_other_footage_does_not_answer_for_a_file(colours, tmp_path):
    with cached_toy(colours) as memory:
        memory.ingest(write_video(tmp_path / "other.mp4", [("yellow", 2)]))
    with cached_toy(colours) as memory:
        assert memory.search("yellow") == []


def test_the_bound_takes_the_oldest_but_nothing_edited_or_open(toy_command, monkeypatch, tmp_path):
    videos = [write_video(tmp_path / f"{colour}.mp4", [(colour, 2)]) for colour in COLOURS[:6]]
    toy_command("note", videos[0], "A fox.")
    with cached_toy(videos[1]):
        for age, folder in enumerate(cache.memories()):
            for file in folder.iterdir():
                os.utime(file, (age, age))
        monkeypatch.setenv("MMMEM_CACHE_SIZE", "1kB")
        for video in videos[2:]:
            toy_command("search", video, "red")
        entries = json.loads(toy_command("cache", "--json").out)["entries"]
    assert {each["sources"][0] for each in entries} == {str(videos[n]) for n in (0, 1, 5)}


def test_clearing_asks_before_it_takes_notes_and_spares_other_files(toy_command, talk, own_cache):
    toy_command("note", talk, "A fox.")
    (own_cache / "memories/holiday").mkdir()
    for name in "values.txt", "memories/holiday/beach.jpg":
        (own_cache / name).write_text("mine")
    assert "colours.mp4 (edited" in toy_command("cache").out
    assert "--yes" in toy_command("cache", "--clear", status=1).err
    assert b"xylophon" in bytes_of(own_cache)
    assert "holds 0.0 of 10,000 MB" in toy_command("cache", "--clear", "--yes").out
    assert bytes_of(own_cache) == b"minemine"


def test_a_temporary_folder_that_a_kill_left_goes_and_one_in_use_stays():
    killed = run_python(
        "-c",
        "import os; from mmmem.store.cache import temporary_folder\n"
        "with temporary_folder() as folder: print(folder, flush=True); os._exit(0)",
    )
    assert (left := Path(killed.stdout.strip())).is_dir()
    with cache.temporary_folder() as first, cache.temporary_folder():
        assert (first.exists(), left.exists()) == (True, False)
    assert not first.exists()


def test_forgetting_a_bare_file_reaches_every_recording_that_had_its_path(
    toy_command, own_cache, tmp_path
):
    for day, colour in enumerate(COLOURS[:2], 1):
        video = write_video(
            tmp_path / "a.mp4", [(colour, 3)], creation_time=f"2026-05-0{day}T10:00:00Z"
        )
        toy_command("search", write_subtitles(video, (1, 2, "The password is xylophone.")), colour)
    assert toy_command("forget", video, "--source", "a.mp4").out.count("Forgotten") == 2
    assert b"xylophon" not in bytes_of(own_cache)
