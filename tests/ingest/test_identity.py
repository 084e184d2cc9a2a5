import os
import shutil

import pytest

from mmmem.errors import SourceError
from mmmem.sources import fingerprints
from mmmem.sources.video_file import VideoFile
from tests.support import COLOURS, ColourEncoder, found, write_subtitles, write_video


def test_a_known_file_is_not_read_whole_even_after_a_move(tmp_path, monkeypatch):
    reads, read = [], fingerprints.of_first_bytes
    monkeypatch.setattr(
        fingerprints, "of_first_bytes", lambda *given: reads.append(1) or read(*given)
    )
    (file := tmp_path / "large").write_bytes(bytes(5_000_000))
    first = fingerprints.of_file(file)
    file = file.rename(tmp_path / "moved")
    assert (fingerprints.of_file(file), len(reads)) == (first, 1)
    with file.open("r+b") as opened:  # as a repair does, between the samples
        opened.seek(1_000_000)
        opened.write(b"x")
    os.utime(file, (1, 1))
    assert fingerprints.of_file(file) != first


def test_a_track_of_subtitles_is_read_once(open_toy, talk, ffmpeg, tmp_path, monkeypatch):
    ffmpeg(
        "-i", talk, "-i", talk.with_suffix(".srt"), "-c:v", "copy", film := tmp_path / "film.mkv"
    )
    memory = open_toy(preset="default")
    info = memory.ingest(film)
    for name in "subtitles_inside", "sound":
        monkeypatch.setattr(VideoFile, name, None)
    assert (info.passages, memory.ingest(film)) == ({"subtitle": 5}, info)


def test_a_memory_and_its_videos_may_move(open_toy, colours, tmp_path, caplog):
    with open_toy(tmp_path / "here") as memory:
        memory.ingest(colours)
    memory = open_toy(shutil.move(tmp_path / "here", tmp_path / "there"))
    moved = colours.rename(tmp_path / "moved.mp4")
    assert found(memory, "blue") == [("colours.mp4", 20, 40, "")]
    assert [(s.name, s.path) for s in memory.ingest(moved).streams] == [("colours.mp4", str(moved))]
    memory.clip(tmp_path / "clip.mp4", after=1, before=2)
    assert "not at hand" not in caplog.text


def test_a_recording_that_grew_goes_on(open_toy, tmp_path):
    video = write_video(tmp_path / "door.ts", [(colour, 10) for colour in COLOURS[:4]])
    whole, encoder = video.read_bytes(), ColourEncoder()
    write_subtitles(video, (2, 4, "Early words."))
    video.write_bytes(whole[: len(whole) // 2 // 188 * 188])
    memory = open_toy(preset="default", encoder=encoder)
    assert memory.ingest(video).seconds < 25
    memory.note("Kept.", 3)
    video.write_bytes(whole)
    write_subtitles(video, (2, 4, "Early words."), (35, 36, "Late words."))
    (stream,) = memory.ingest(video).streams
    assert (stream.seconds, stream.complete, sum(encoder.batches)) == (40, True, 4)
    assert found(memory, "yellow") == [("door.ts", 30, 40, "Something yellow.")]
    said = [each.text for each in memory.texts() if each.origin != "caption"]
    assert said == ["Early words.", "Kept.", "Late words."]
    assert sum(slot.weight for slot in memory.store.meta.consolidated_slots()) == pytest.approx(40)


@pytest.mark.parametrize("preset", ["fast", "default"])
def test_files_that_vanish_meanwhile_do_not_stop_the_rest(open_toy, tmp_path, preset):
    class Deleting(ColourEncoder):
        def encode_pictures(self, pictures):
            for video in videos[:2]:
                video.unlink(missing_ok=True)
            return super().encode_pictures(pictures)

    videos = [write_video(tmp_path / f"{name}.mp4", [(name, 40)]) for name in COLOURS[:3]]
    memory = open_toy(preset=preset, encoder=Deleting())
    with pytest.raises(SourceError, match=r"cannot read .*lime\.mp4"):
        memory.ingest(*videos)
    assert [len(found(memory, name)) for name in COLOURS[:3]] == [1, 0, 1]
    assert memory.check() == []
