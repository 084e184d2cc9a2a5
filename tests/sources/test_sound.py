import numpy as np
import pytest

from mmmem.sources.discover import discover, readable_sources
from mmmem.sources.media_file import AudioFile
from mmmem.sources.sound import as_mono
from mmmem.sources.video_file import VideoFile
from tests.support import beeps, write_sound, write_video

H264 = "-c:v", "libx264", "-preset", "ultrafast"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ffmpeg):
    """Every file beeps from 7 to 8 s after its first frame."""
    folder = tmp_path_factory.mktemp("sound")
    write_video(folder / "mute.mp4", [("red", 12)])
    write_sound(folder / "beep.wav", beeps(12, (7, 8)))
    ffmpeg("-i", "mute.mp4", "-i", "beep.wav", "-c:v", "copy", "clean.mp4", cwd=folder)
    return folder


def loud_span(source):
    loud = [
        (position + np.flatnonzero(abs(samples) > 0.05)) / 16_000
        for position, samples in source.sound()
    ]
    times = np.concatenate(loud)
    return times[0], times[-1]


@pytest.mark.parametrize(
    ("name", "arguments", "start"),
    [
        ("surround.mkv", "-i clean.mp4 -af pan=5.1|FC=c0 -ar 48000 -c:v copy -c:a ac3", 7),
        ("late.mkv", "-i mute.mp4 -itsoffset 5 -ss 5 -i beep.wav -c:v copy -c:a flac", 7),
        ("early.mkv", "-itsoffset 3 -i mute.mp4 -i beep.wav -c:v copy -c:a flac", 4),
        ("late-start.ts", "-i clean.mp4 -c copy -output_ts_offset 600", 7),
        ("trimmed.mp4", "-ss 2.6 -i clean.mp4 -c copy", 4.4),
        (
            "commentary.mkv",
            "-i clean.mp4 -f lavfi -t 12 -i sine -map 0:v -map 1 -map 0:a -c:v copy -c:a flac "
            "-disposition:a:0 comment -disposition:a:1 default",
            7,
        ),
    ],
)
def test_sound_keeps_the_clock_of_the_picture(folder, ffmpeg, name, arguments, start):
    ffmpeg(*arguments.split(), name, cwd=folder)
    assert loud_span(VideoFile(folder / name)) == pytest.approx((start, start + 1), abs=0.25)


def test_a_clock_that_restarts_goes_on(folder, ffmpeg):
    ffmpeg("-i", "clean.mp4", "-t", 5, *H264, "first.ts", cwd=folder)
    ffmpeg("-ss", 5, "-i", "clean.mp4", *H264, "-ar", 44_100, "-ac", 2, "second.ts", cwd=folder)
    joined = b"".join((folder / name).read_bytes() for name in ("first.ts", "second.ts"))
    (folder / "reset.ts").write_bytes(joined)
    assert loud_span(VideoFile(folder / "reset.ts")) == pytest.approx((7, 8), abs=0.4)


def test_a_video_without_sound_gives_none(folder):
    assert list(VideoFile(folder / "mute.mp4").sound()) == []


def test_a_cover_is_no_video(folder, ffmpeg):
    ffmpeg("-i", "mute.mp4", "-frames:v", 1, "cover.jpg", cwd=folder)
    mapping = "-map 0 -map 1 -c:v copy -disposition:v attached_pic"
    ffmpeg("-i", "beep.wav", "-i", "cover.jpg", *mapping.split(), "show.mp3", cwd=folder)
    (source,) = discover(folder / "show.mp3")
    assert isinstance(source, AudioFile)
    assert loud_span(source) == pytest.approx((7, 8), abs=0.1)


def test_a_preset_without_words_passes_over_audio_in_a_folder_and_refuses_it_by_name(tmp_path):
    video = write_video(tmp_path / "a.mp4", [("red", 1)])
    song = write_sound(tmp_path / "b.wav", beeps(1))
    found, failures = readable_sources([tmp_path], 1, reads_speech=False)
    assert ([source.path for source in found], failures) == ([video], [])
    assert "--preset default" in str(readable_sources([song], 1, reads_speech=False)[1][0])
    assert len(readable_sources([tmp_path], 1)[0]) == 2


@pytest.mark.parametrize(
    "channels", ["stereo|c0=c0|c1=-1*c0", "5.1|FL=c0|FR=-1*c0", "2.1|LFE=c0", "quad|c0=c0|c3=-1*c0"]
)
def test_no_channel_cancels_another_or_is_dropped(folder, ffmpeg, channels):
    ffmpeg("-i", "beep.wav", "-af", f"pan={channels}", "wired.wav", cwd=folder)
    assert loud_span(AudioFile(folder / "wired.wav")) == pytest.approx((7, 8), abs=0.1)


def test_a_voice_in_opposite_phase_is_kept_under_louder_music_in_phase():
    times = np.arange(32_000, dtype=np.float32) / 16_000
    voice, music = 0.05 * np.sin(2 * np.pi * 1500 * times), 0.5 * np.sin(2 * np.pi * 200 * times)
    ((_, mix),) = as_mono(iter([(0, np.stack([music + voice, music - voice], axis=1))]))
    assert np.allclose(mix[2000:-2000], (music + voice)[2000:-2000], atol=0.005)


def test_ordinary_stereo_is_its_mean():
    left, room = np.random.default_rng(0).normal(size=(2, 32_000)).astype(np.float32)
    ((_, mix),) = as_mono(iter([(0, np.stack([left, left + room], axis=1))]))
    assert np.allclose(mix, left + room / 2, atol=1e-4)
