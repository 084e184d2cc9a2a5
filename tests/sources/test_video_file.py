"""One video, saved again as cameras, phones and editors do, gives the same frames."""

import shutil
from datetime import UTC, datetime

import av
import numpy as np
import pytest
from PIL import Image

from mmmem.errors import SourceError
from mmmem.sources.video_file import VideoFile
from tests.support import SAMPLE, flat

HDR = "zscale=tin=bt709:pin=bt709:min=bt709:t={0}:p=bt2020:m=bt2020nc,format=yuv420p10le"
HDR_TAGS = "-color_trc {0} -color_primaries bt2020 -colorspace bt2020nc"
RESAVED = {
    "wide-pixels.mp4": "-vf scale=160:180,setsar=2",
    "wide-pixels.mkv": "-vf scale=160:180,setsar=1 -aspect 16:9",
    "odd.mp4": "-vf scale=213:121,setsar=1 -pix_fmt yuv444p",
    "full-range.mp4": "-vf scale=out_range=pc -color_range pc",
    "bt709.mp4": "-vf scale=out_color_matrix=bt709 -colorspace bt709",
    "interlaced.mpg": "-vf fps=50,tinterlace=interleave_top -c:v mpeg2video -q:v 3 -flags +ildct",
    "pq.mp4": f"-vf {HDR} {HDR_TAGS}".format("smpte2084"),
    "hlg.mp4": f"-vf {HDR} {HDR_TAGS}".format("arib-std-b67"),
    "animated.gif": "-vf fps=5,split[a][b];[a]palettegen[p];[b][p]paletteuse",
    "uneven.mp4": "-vf select='gte(t,6)+not(mod(n,6))' -fps_mode vfr",
    "late.ts": "-c copy -output_ts_offset 600",
    "wrapping.ts": "-c copy -output_ts_offset 95437",
    "late.mkv": "-c copy -output_ts_offset 600",
    "streamed.webm": "-c:v libvpx -deadline realtime -b:v 400k -live 1",
    "raw.h264": "-c copy",
    "fragments.mp4": "-c copy -movflags frag_keyframe+empty_moov",
    "latin1.avi": "-c:v mpeg4 -q:v 3 -metadata title=caf\udce9",
    "b-frames.avi": "-c copy",
    "flash.flv": "-c copy",
}


@pytest.fixture(scope="module")
def clean(ffmpeg, tmp_path_factory):
    """Twelve seconds, with its cuts between two ticks of the sampling clock."""
    path = tmp_path_factory.mktemp("clean") / "clean.mp4"
    small = "-t 12 -vf scale=320:180 -g 24 -sc_threshold 0 -movflags +faststart"
    ffmpeg("-ss", 2.5, "-i", SAMPLE, *small.split(), path)
    return path


def frames_of(path, after=None):
    return list(VideoFile(path).frames(1, 640, after))


def assert_same_frames(path, clean, tolerance=6):
    def thumbnail(frame):
        return np.asarray(Image.fromarray(frame.picture).resize((32, 18)), float)

    frames, expected = frames_of(path), frames_of(clean)
    assert [each.time for each in frames] == pytest.approx([e.time for e in expected], abs=0.2)
    for frame, reference in zip(frames, expected, strict=True):
        height, width, _ = frame.picture.shape
        assert width / height == pytest.approx(16 / 9, abs=0.03)
        assert np.abs(thumbnail(frame) - thumbnail(reference)).mean() < tolerance
    resumed = frames_of(path, after=frames[7].time)
    assert [each.time for each in resumed] == [each.time for each in frames[8:]]
    assert all(
        np.array_equal(a.picture, b.picture) for a, b in zip(resumed, frames[8:], strict=True)
    )


@pytest.mark.parametrize("name", RESAVED)
def test_saved_again(name, clean, ffmpeg, tmp_path, caplog):
    ffmpeg("-i", clean, *RESAVED[name].split(), tmp_path / name)
    assert_same_frames(tmp_path / name, clean, tolerance=12 if name in ("pq.mp4", "hlg.mp4") else 6)
    assert not caplog.records


@pytest.mark.parametrize(
    ("stored", "degrees", "mirrored"),
    [
        ("transpose=1", 90, False),
        ("transpose=2", 270, False),
        ("hflip,vflip", 180, False),
        ("hflip", 0, True),
    ],
)
def test_turned_and_mirrored(stored, degrees, mirrored, clean, ffmpeg, tmp_path):
    ffmpeg("-i", clean, "-vf", stored, tmp_path / "stored.mp4")
    with av.open(tmp_path / "stored.mp4") as source, av.open(tmp_path / "phone.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees, hflip=mirrored)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    assert_same_frames(tmp_path / "phone.mp4", clean)


def test_a_thumbnail_as_the_first_stream(clean, ffmpeg, tmp_path):
    Image.fromarray(flat("black")).save(tmp_path / "still.jpg")
    both = "-map 0 -map 1 -c copy"
    ffmpeg("-i", tmp_path / "still.jpg", "-i", clean, *both.split(), tmp_path / "both.mkv")
    assert_same_frames(tmp_path / "both.mkv", clean)


def test_a_clock_that_restarts(clean, ffmpeg, tmp_path):
    ffmpeg("-i", clean, "-t", 4, tmp_path / "a.ts")
    ffmpeg("-ss", 4, "-i", clean, tmp_path / "b.ts")
    joined = tmp_path / "joined.ts"
    joined.write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    assert_same_frames(joined, clean)


def test_a_cut_without_encoding_hides_its_first_frames(clean, ffmpeg, tmp_path):
    ffmpeg("-ss", 3, "-i", clean, "-c", "copy", tmp_path / "cut.mp4")
    frames = frames_of(tmp_path / "cut.mp4")
    assert (frames[0].time, len(frames)) == (0, 10)
    assert np.array_equal(frames[0].picture, frames_of(clean)[3].picture)


def test_a_name_that_looks_like_a_protocol(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(clean, tmp_path / "10:30 café 視頻 %d.MP4")
    assert_same_frames(path.relative_to(tmp_path), clean)


def test_a_single_frame(clean, ffmpeg, tmp_path):
    ffmpeg("-i", clean, "-frames:v", 1, tmp_path / "one.mp4")
    assert [frame.time for frame in frames_of(tmp_path / "one.mp4")] == [0]


def test_an_interrupted_copy_keeps_its_start(clean, tmp_path, caplog):
    content = clean.read_bytes()
    (tmp_path / "cut.mp4").write_bytes(content[: len(content) * 3 // 4])
    assert 6 < frames_of(tmp_path / "cut.mp4")[-1].time < 11
    assert "to 00:12 is lost" in caplog.text


def test_damage_in_the_middle_keeps_both_sides(clean, tmp_path, caplog):
    content = bytearray(clean.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    (tmp_path / "hole.mp4").write_bytes(content)
    frames = frames_of(tmp_path / "hole.mp4")
    assert np.array_equal(frames[-1].picture, frames_of(clean)[-1].picture)
    assert len(frames) >= 11
    assert "damaged or lost near" in caplog.text


@pytest.mark.parametrize("suffix", ["mkv", "ts", "flv"])
def test_a_hole_that_the_demuxer_skips_is_reported(suffix, clean, ffmpeg, tmp_path, caplog):
    path = tmp_path / f"hole.{suffix}"
    ffmpeg("-i", clean, "-c", "copy", path)
    content = bytearray(path.read_bytes())
    fifth = len(content) // 5
    content[2 * fifth : 3 * fifth] = bytes(fifth)
    path.write_bytes(content)
    assert frames_of(path)[-1].time > 11
    assert "damaged or lost near" in caplog.text


def test_a_clock_that_jumps_ahead_is_no_loss(clean, ffmpeg, tmp_path, caplog):
    ffmpeg("-i", clean, "-t", 4, tmp_path / "a.ts")
    ffmpeg("-ss", 4, "-i", clean, "-output_ts_offset", 7200, tmp_path / "b.ts")
    joined = tmp_path / "joined.ts"
    joined.write_bytes((tmp_path / "a.ts").read_bytes() + (tmp_path / "b.ts").read_bytes())
    assert_same_frames(joined, clean)
    assert not caplog.records


def test_files_without_a_video_name_their_cause(clean, ffmpeg, tmp_path):
    ffmpeg("-i", clean, "-c", "copy", tmp_path / "whole.mp4")
    (tmp_path / "open.mp4").write_bytes((tmp_path / "whole.mp4").read_bytes()[:20_000])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.mp4").write_text("words " * 500)
    (tmp_path / "notes.txt").write_text("words " * 500)
    cover = "-map 0 -map 1 -frames:v 1 -c:v mjpeg -disposition:v attached_pic"
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", "-i", clean, *cover.split(), tmp_path / "talk.mp3")
    causes = {
        "open.mp4": "never finished",
        "empty.mp4": "is empty",
        "notes.mp4": "not a video",
        "notes.txt": "not a video",
        "talk.mp3": "no video stream",
    }
    for name, cause in causes.items():
        with pytest.raises(SourceError, match=cause):
            VideoFile(tmp_path / name).describe(1)


def test_the_start_date_comes_from_the_tags(clean, ffmpeg, tmp_path):
    tag = "creation_time=2025-03-04T05:06:07Z"
    ffmpeg("-i", clean, "-c", "copy", "-metadata", tag, tmp_path / "dated.mp4")
    started_at = VideoFile(tmp_path / "dated.mp4").describe(1).started_at
    assert started_at == datetime(2025, 3, 4, 5, 6, 7, tzinfo=UTC)


def test_frames_past_the_limit_are_refused_unread(colours, monkeypatch):
    monkeypatch.setattr("mmmem.sources.container.MAX_PIXELS", 1000)
    with pytest.raises(SourceError, match="frames of 64 x 36"):
        VideoFile(colours).describe(1)


def test_av1_resumes_with_the_frames_of_a_whole_pass(ffmpeg, tmp_path):
    ffmpeg(
        "-i",
        SAMPLE,
        "-t",
        10,
        "-s",
        "160x90",
        "-r",
        25,
        "-c:v",
        "libsvtav1",
        "-g",
        50,
        video := tmp_path / "a.mp4",
    )
    whole, rest = ([f.time for f in VideoFile(video).frames(1, 64, after)] for after in (None, 5))
    assert rest == [time for time in whole if time > 5]


@pytest.mark.parametrize("matrix", ["bt2020c", "ycgco"])
def test_a_rare_colour_matrix_is_read(ffmpeg, colours, tmp_path, matrix):
    ffmpeg("-i", colours, "-t", 1, "-colorspace", matrix, tmp_path / "a.mp4")
    assert next(VideoFile(tmp_path / "a.mp4").frames(1, 64)).picture[0, 0].argmax() == 0
