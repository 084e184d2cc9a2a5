"""Finding sources, and the contract that each kind keeps."""

import numpy as np
import pytest
from PIL import Image

from mmmem.errors import SourceError
from mmmem.sources.discover import discover
from tests.support import flat, write_video

SHOWN = ["red", "lime", "blue"] * 4


def write_pictures(folder):
    folder.mkdir()
    for number, colour in enumerate(SHOWN):
        Image.fromarray(flat(colour)).save(folder / f"frame{number}.PNG")
    return folder


@pytest.fixture(params=["video", "pictures", "decord"])
def named(request, tmp_path):
    if request.param == "pictures":
        return write_pictures(tmp_path / "pictures")
    video = write_video(tmp_path / "video.mp4", [(colour, 1) for colour in SHOWN], fps=1)
    if request.param == "decord":
        return pytest.importorskip("decord").VideoReader(str(video))
    return video


def test_the_contract(named):
    (source,), (again,) = discover(named), discover(named)
    frames = list(source.frames(1, 32))
    assert source.describe(1).seconds == len(SHOWN)
    assert source.fingerprint() == again.fingerprint()
    assert [(frame.time, frame.duration) for frame in frames] == [(n, 1) for n in range(len(SHOWN))]
    for frame, colour in zip(frames, SHOWN, strict=True):
        assert np.allclose(frame.picture, flat(colour, 18, 32), atol=8)
    assert [frame.time for frame in source.frames(1, 32, after=9)] == [10, 11]


def test_a_folder_gives_its_videos_and_its_picture_folders(tmp_path):
    for name in "10.mp4", "9.MKV":
        write_video(tmp_path / name, [("red", 1)])
    write_pictures(tmp_path / "run")
    (tmp_path / "._9.MKV").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").touch()
    assert [source.describe(1).name for source in discover(tmp_path)] == ["9.MKV", "10.mp4", "run"]


def test_an_unreadable_picture_leaves_the_others_their_times(tmp_path, caplog):
    (write_pictures(tmp_path / "run") / "frame1.PNG").write_bytes(b"")
    assert [frame.time for frame in discover(tmp_path)[0].frames(1, 64)][:3] == [0, 2, 3]
    assert "frame1.PNG" in caplog.text


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(SourceError, match="holds no videos"):
        discover(tmp_path)
