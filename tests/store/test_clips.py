import av
import numpy as np
import pytest

from mmmem.errors import InputError
from mmmem.sources.media_file import AudioFile
from mmmem.sources.video_file import VideoFile
from tests.support import COLOURS, ColourEncoder, beeps, write_sound


def colours_of(path):
    pictures = [frame.picture for frame in VideoFile(path).frames(1, 64)]
    return [COLOURS[n] for n in ColourEncoder().encode_pictures(pictures)[0].argmax(axis=1)]


@pytest.fixture
def film(open_toy, colours, ffmpeg, tmp_path):
    sound = write_sound(tmp_path / "sound.wav", beeps(45, (19, 19.5)))
    ffmpeg(
        "-i", colours, "-i", sound, "-c:v", "copy", "-output_ts_offset", 600, tmp_path / "film.ts"
    )
    memory = open_toy()
    memory.ingest(tmp_path / "film.ts")
    return memory


@pytest.mark.parametrize("name", ["10:30 cut.MP4", "cut.webm", "cut.wav"])
def test_a_clip_has_that_picture_and_sound(film, tmp_path, name):
    film.clip(path := tmp_path / name, after=17.1, before=22)
    with av.open(f"file:{path}") as container:
        assert container.duration / av.time_base == pytest.approx(4.9, abs=0.15)
    loud = [at for at, samples in AudioFile(path).sound() if np.abs(samples).max() > 0.2]
    assert loud[0] / 16_000 == pytest.approx(1.9, abs=0.15)
    if path.suffix != ".wav":
        assert colours_of(path)[:5] == ["lime"] * 3 + ["blue"] * 2


def test_without_its_file_a_clip_shows_the_keyframes(film, tmp_path, caplog):
    (tmp_path / "film.ts").write_bytes(b"another file")
    film.clip(tmp_path / "cut.mp4", after=17, before=22)
    assert list(dict.fromkeys(colours_of(tmp_path / "cut.mp4"))) == ["lime", "blue"]
    assert "keyframes" in caplog.text


def test_what_cannot_be_cut_leaves_no_file(film, tmp_path):
    film.forget(after=30, before=31)
    before = set(tmp_path.iterdir())
    for name, after, cause in [
        ("a.mp4", 29, "forgotten"),
        ("a.txt", 40, "end its name"),
        ("film.ts", 40, "is a source"),
        ("sound.wav", 40, "exists"),
        ("no/a.mp4", 40, "cannot write"),
    ]:
        with pytest.raises(InputError, match=cause):
            film.clip(tmp_path / name, after=after)
    assert set(tmp_path.iterdir()) == before
