"""A large video is sampled by its GOPs, and gives frames that plain decoding also gives."""

import shutil

import av
import numpy as np
import pytest
from hypothesis import given, strategies as st

from mmmem.sources import gop_decoding
from mmmem.sources.display import Display
from mmmem.sources.video_file import VideoFile, VideoPiece

H264, HEVC = "libx264 -x264-params scenecut=0", "libx265 -x265-params scenecut=0:log-level=none"
KINDS = {
    "a key frame each second.mp4": f"{H264} -g 29",
    "two each second.mov": f"{H264} -g 14",
    "only key frames.mp4": f"{H264} -g 1",
    "long GOPs.mkv": f"{H264} -g 100",
    "one GOP.mp4": f"{H264} -g 999",
    "open GOPs.mp4": f"{H264}:open-gop=1 -g 68",
    "open GOPs in HEVC.mp4": f"{HEVC} -g 68",
    "ten bits.mp4": f"{HEVC} -g 30 -pix_fmt yuv420p10le -color_trc arib-std-b67",
    "a rate that varies.mp4": f"{H264} -g 40 -vf select='not(between(t,2.2,4.7))' -vsync vfr",
}


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(gop_decoding, "MIN_PIXELS", 0)


@pytest.fixture(scope="module")
def videos(ffmpeg, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gops")
    for name, codec in KINDS.items():
        source = "-f", "lavfi", "-i", "testsrc2=s=160x96:r=30000/1001:d=8"
        ffmpeg(*source, "-c:v", *codec.split(), folder / name)
    phone = folder / "a key frame each second.mp4"
    ffmpeg("-i", phone, "-c", "copy", "-metadata:s:v", "rotate=90", folder / "turned.mp4")
    ffmpeg("-ss", 1.7, "-i", folder / "long GOPs.mkv", "-c", "copy", folder / "trimmed.mp4")
    return folder


def by_gops(path, monkeypatch, after=None):
    with monkeypatch.context() as patch:
        patch.delattr(VideoFile, "frames_at_ticks")
        return list(VideoFile(path).frames(1, 64, after))


def times_of(frames):
    return [frame.time for frame in frames]


@pytest.mark.parametrize("name", [*KINDS, "turned.mp4", "trimmed.mp4"])
def test_each_tick_has_a_true_frame_close_by(name, videos, monkeypatch, caplog):
    file, frames = VideoFile(videos / name), by_gops(videos / name, monkeypatch)
    every = {frame.time: frame.picture for frame in file.frames_at_ticks(1000, 64)}
    assert all(np.array_equal(frame.picture, every[frame.time]) for frame in frames)
    times, at_ticks = times_of(frames), times_of(file.frames_at_ticks(1, 64))
    assert times == sorted(set(times))
    assert (times[0], times[-1]) == (0, max(every))
    assert all(min(abs(time - each) for each in times) <= 0.54 for time in at_ticks)
    assert abs(len(times) - len(at_ticks)) <= 1
    assert not caplog.text


def test_of_a_phones_video_only_key_frames_are_taken(videos, monkeypatch):
    times = times_of(by_gops(videos / "a key frame each second.mp4", monkeypatch))
    assert times[:-1] == pytest.approx([number * 29 * 1.001 / 30 for number in range(8)], abs=1e-5)


@given(st.sampled_from(list(KINDS)), st.floats(0.01, 7.5))
def test_resuming_and_pieces_take_the_same_frames(videos, name, cut):
    path = videos / name
    whole = times_of(VideoFile(path).frames(1, 64))
    assert times_of(VideoFile(path).frames(1, 64, cut)) == [time for time in whole if time > cut]
    pieces = VideoPiece(path, "", 0, cut), VideoPiece(path, "", cut, np.inf)
    assert [frame.time for piece in pieces for frame in piece.frames(1, 64)] == whole


def test_a_stored_frame_is_found_again_however_it_was_sampled(videos):
    file = VideoFile(videos / "a key frame each second.mp4")
    for frame in *file.frames(1, 64), *file.frames_at_ticks(1, 64):
        assert np.array_equal(file.frame_at(frame.time, 64).picture, frame.picture)


def test_damage_hands_over_to_plain_decoding(videos, tmp_path, caplog):
    path = shutil.copy(videos / "a key frame each second.mp4", tmp_path / "damaged.mp4")
    with av.open(path) as container:
        key = [(each.pos, each.size) for each in container.demux() if each.is_keyframe][3]
    with path.open("r+b") as file:
        file.seek(key[0])
        file.write(b"\xff" * key[1])
    times = times_of(VideoFile(path).frames(1, 64))
    assert times == sorted(set(times))
    assert len(times) >= 8 and times[-1] > 7.9
    assert "damaged" in caplog.text


def test_a_file_that_ends_early_says_so(videos, tmp_path, caplog):
    whole = (videos / "long GOPs.mkv").read_bytes()
    (path := tmp_path / "cut.mkv").write_bytes(whole[: len(whole) // 2])
    assert 2 < times_of(VideoFile(path).frames(1, 64))[-1] < 6
    assert "ends early" in caplog.text


def test_the_layout_that_hardware_decodes_to_gives_the_same_image(videos):
    with av.open(videos / "one GOP.mp4") as container:
        frame, display = next(container.decode(video=0)), Display(container.streams.video[0], 64)
        assert np.array_equal(display.image(frame.reformat(format="nv12")), display.image(frame))
