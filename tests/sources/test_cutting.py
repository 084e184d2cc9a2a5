import av
import numpy as np
import pytest

from mmmem.sources.cutting import cut_from, cut_out
from mmmem.sources.media_file import AudioFile
from mmmem.sources.video_file import VideoFile

# The image grows brighter by 20 levels each second.
RAMP = "-f", "lavfi", "-i", "color=black:64x36:10:12,geq=20*floor(T)+16:128:128"
TONE = "-f", "lavfi", "-i", "sine=440:d=12"


def seconds_shown(path):
    """Pairs of a frame's time and the second that its brightness stands for."""
    frames = VideoFile(path).frames(1, 64)
    return {(int(e.time + 0.01), round(e.picture.mean() * 219 / 255 / 20)) for e in frames}


def seconds_heard(path):
    with av.open(path) as container:
        return {int(e.time) - 3600 for e in container.decode(audio=0) if 0.2 < e.time % 1 < 0.8}


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.ts", "a.webm", "a.mkv"])
@pytest.mark.parametrize("ranges", [[(4.0, 5.9)], [(0.0, 2.9), (8.0, 8.9)]])
def test_what_is_left_keeps_its_times(ffmpeg, tmp_path, name, ranges):
    ffmpeg(*RAMP, *TONE, "-g", 10, "-sc_threshold", 0, path := tmp_path / name)
    cut_out(VideoFile(path), "print", ranges)
    left = {n for n in range(12) if not any(start <= n <= end for start, end in ranges)}
    assert seconds_shown(path) == {(n, n) for n in left}
    assert seconds_heard(path) == left
    assert cut_from(path) == ("print", ranges)
    assert [each.name for each in tmp_path.iterdir()] == [name]


def test_a_second_cut_adds_to_the_first(ffmpeg, tmp_path):
    ffmpeg(*RAMP, "-g", 10, "-sc_threshold", 0, path := tmp_path / "a.mp4")
    for ranges in [(0, 1.9)], [(0, 1.9), (6, 10.9)]:
        cut_out(VideoFile(path), "print", ranges)
    assert seconds_shown(path) == {(n, n) for n in (2, 3, 4, 5, 11)}


def test_a_phones_rotation_stays(ffmpeg, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc=d=4:s=64x36:r=10", "-g", 10, flat := tmp_path / "flat.mp4")
    ffmpeg("-i", flat, "-c", "copy", "-metadata:s:v", "rotate=90", path := tmp_path / "a.mp4")
    before = VideoFile(path).frame_at(0, 64).picture
    cut_out(VideoFile(path), "print", [(2, 3)])
    assert before.shape == (64, 36, 3)
    assert np.array_equal(VideoFile(path).frame_at(0, 64).picture, before)


@pytest.mark.parametrize("name", ["a.mp3", "a.wav", "a.m4a"])
def test_a_recording_without_video_is_cut(ffmpeg, tmp_path, name):
    ffmpeg(*TONE, path := tmp_path / name)
    cut_out(AudioFile(path), "print", [(0, 3), (9, 12)])
    assert seconds_heard(path) == set(range(3, 9))
