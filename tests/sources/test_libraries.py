"""Folders as drives, recorders, cameras and phones leave them."""

import logging

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from mmmem.errors import InputError, SourceError
from mmmem.io.images import from_jpeg
from mmmem.sources import library
from mmmem.sources.image_files import ImageSequence
from mmmem.sources.video_file import VideoFile
from tests.support import COLOURS, flat, write_subtitles, write_video

pytestmark = pytest.mark.usefixtures("in_bangkok")


@pytest.fixture(autouse=True)
def all_messages(caplog):
    caplog.set_level(logging.INFO, "mmmem")


def dates(info):
    return {stream.name: stream.started_at for stream in info.streams}


def write_photo(path, picture, taken=None, offset=None, **options):
    exif = Image.Exif()
    stated = {Base.DateTimeOriginal: taken, Base.OffsetTimeOriginal: offset}
    exif.get_ifd(IFD.Exif).update({tag: each for tag, each in stated.items() if each})
    path.parent.mkdir(parents=True, exist_ok=True)
    pillow_heif.register_heif_opener()
    Image.fromarray(picture).save(path, exif=exif.tobytes(), **options)


@pytest.fixture
def recorder(tmp_path):
    for hour, camera, second in np.ndindex(2, 2, 2):
        name = f"{17 + hour}/{['door', 'garage'][camera]}/06.{10 + 4 * second}.mp4"
        scenes = [(COLOURS[2 * hour + second], 4)]
        write_video(tmp_path / "nvr/2026-04-26" / name, scenes, title=name)
    return tmp_path / "nvr"


def test_previews_bins_and_artwork_are_passed_over_and_counted(open_toy, tmp_path, caplog):
    folder = tmp_path / "drive"
    write_subtitles(write_video(folder / "dog.mp4", [("red", 1)]), (0, 1, "Woof."))
    for name in "@eaDir/dog.mp4/FILM_M.mp4", "#recycle/a.mp4", "$RECYCLE.BIN/b.mp4", ".Trash/c.mp4":
        write_video(folder / name, [("blue", 1)], title=name)
    for name in "dog.jpg", "poster.jpg":
        write_photo(folder / name, flat("blue"))
    (folder / "dog.LRV").touch()
    assert list(dates(open_toy().ingest(folder))) == ["dog.mp4"]
    (line,) = [each for each in caplog.messages if each.startswith("Passed over")]
    assert all(part in line for part in ("7 files", "1 in #recycle", "2 of artwork", "1 .lrv"))
    assert len(open_toy().ingest(folder / "#recycle").streams) == 1


def test_a_recorders_segments_are_dated_and_belong_to_their_camera(open_toy, recorder):
    memory = open_toy()
    assert (
        dates(memory.ingest(recorder))["door/2026-04-26/18/06.14.mp4"]
        == "2026-04-26T18:06:14+00:00"
    )
    moments = memory.search("red, lime, blue or yellow", 9, source="door")
    assert sorted(each.source[:4] for each in moments) == ["door"] * 4
    with pytest.raises(InputError, match="give dates"):
        memory.forget(source="door", before=2)
    cut = memory.forget(source="door", after="2026-04-27T00:06:14", before="2026-04-27T00:07")
    assert [str(each) for each in cut] == ["00:00-00:04 of door/2026-04-26/17/06.14.mp4"]
    memory.forget(source="garage")
    assert {each.camera for each in memory.info().streams} == {"door"}


def test_an_assumed_zone_is_told_and_can_be_named_later(open_toy, tmp_path, caplog):
    video, memory = write_video(tmp_path / "door/2026-04-26/17-06-10.mp4", [("red", 1)]), open_toy()
    assert memory.ingest(video).streams[0].started_at == "2026-04-26T17:06:10+07:00"
    assert "as local time (UTC+0700) for door/2026-04-26/17/17-06-10.mp4; --zone" in caplog.text
    assert memory.ingest(video, zone="UTC").streams[0].started_at == "2026-04-26T17:06:10+00:00"


@pytest.mark.parametrize(
    "names",
    [
        ["GX010042.MP4", "GX020042.MP4", "GX030042.MP4"],
        ["GOPR0042.MP4", "GP010042.MP4", "GP020042.MP4"],
        ["talk part9.mp4", "talk part10.mp4", "talk part11.mp4"],
        ["out_000.mp4", "out_001.mp4", "out_002.mp4"],
    ],
)
def test_chapters_that_share_a_date_follow_one_another(open_toy, tmp_path, names):
    for name, colour in zip([*names, "GX010043.MP4"], COLOURS, strict=False):
        write_video(tmp_path / "card" / name, [(colour, 4)], creation_time="2026-05-01T03:00:00Z")
    started = dates(open_toy().ingest(tmp_path / "card"))
    assert [started[name][17:19] for name in [*names, "GX010043.MP4"]] == ["00", "04", "08", "00"]
    assert dates(open_toy().ingest(tmp_path / "card" / names[2]))[names[2]] == started[names[2]]


def test_photos_are_whole_and_each_at_its_date(open_toy, tmp_path):
    halves = np.concatenate([flat("red", 576, 512), flat("blue", 576, 512)], axis=1)
    folder, memory = tmp_path / "phone", open_toy()
    write_photo(folder / "IMG_1.HEIC", halves, "2026:01:10 09:00:00", "+01:00", tile_size=256)
    write_photo(folder / "IMG_2.JPG", flat("lime"), "2026:02:11 10:00:00")
    write_photo(folder / "Screenshot_20260312-110000.png", flat("cyan"))
    assert list(dates(memory.ingest(folder)).values()) == [
        "2026-01-10T09:00:00+01:00",
        "2026-02-11T10:00:00+07:00",
        "2026-03-12T11:00:00+07:00",
    ]
    picture = from_jpeg(memory.search("red", source="IMG_1.HEIC", always=True)[0].jpeg)
    assert np.allclose(picture[[0, -1], [0, -1]], [[255, 0, 0], [0, 0, 255]], atol=20)
    write_photo(folder / "IMG_3.JPG", flat("yellow"), "2026:04:13 12:00:00")
    assert memory.ingest(folder).keyframes == 4
    assert memory.search("yellow", source="phone")[0].source == "IMG_3.JPG"


def test_the_frames_of_a_film_stay_one_stream_though_they_are_dated(open_toy, tmp_path):
    for number in range(12):
        write_photo(tmp_path / f"run/{number}.jpg", flat("red"), f"2026:01:10 09:00:0{number // 4}")
    assert list(dates(open_toy().ingest(tmp_path / "run"))) == ["run"]


def test_a_huge_picture_is_scaled_as_it_is_read_or_else_refused(open_toy, tmp_path):
    huge = Image.new("L", (15_360, 8_640), 255)
    huge.save(tmp_path / "huge.jpg"), huge.save(tmp_path / "huge.png", compress_level=1)
    assert open_toy().ingest(tmp_path / "huge.jpg").keyframes == 1
    with pytest.raises(SourceError, match="over 70 million pixels"):
        open_toy().ingest(tmp_path / "huge.png")


def test_both_lenses_are_seen_and_another_track_is_named(ffmpeg, tmp_path, caplog):
    front = write_video(tmp_path / "front.mp4", [("red", 4)])
    back = write_video(tmp_path / "back.mp4", [("blue", 2), ("lime", 2)])
    tracks = "-map 0 -map 1 -map 1 -s:v:2 32x18 -f mp4".split()  # noqa: SIM905
    ffmpeg("-i", front, "-i", back, *tracks, video := tmp_path / "VID.insv")
    corners = [
        each.picture[[0, -1], 0].argmax(axis=1).tolist() for each in VideoFile(video).frames(1, 640)
    ]
    assert corners == [[0, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert "track 2 (32 x 18) is left out" in caplog.text


def test_a_folder_is_listed_once_and_a_known_file_is_not_read(open_toy, tmp_path, monkeypatch):
    for colour in COLOURS:
        write_subtitles(
            write_video(tmp_path / f"clips/{colour}.mp4", [(colour, 1)]), (0, 1, colour)
        )
    memory, listed, list_folder = open_toy(preset="default"), [], library._listed
    memory.ingest(tmp_path / "clips")
    monkeypatch.setattr(library, "_listed", lambda each: listed.append(each) or list_folder(each))
    monkeypatch.setattr("mmmem.sources.fingerprints.of_first_bytes", None)
    assert memory.ingest(tmp_path / "clips").passages == {"subtitle": 8}
    assert listed.count(tmp_path / "clips") == 1


def test_files_of_one_name_get_the_next_number(open_toy, tmp_path):
    for number in range(12):
        write_video(tmp_path / f"all/{number}/cam/a.mp4", [("red", 1)], title=str(number))
    names = list(dates(open_toy().ingest(tmp_path / "all")))
    assert names == ["a.mp4", "cam/a.mp4", *(f"a.mp4 ({number})" for number in range(2, 12))]


def test_a_corrected_tag_moves_the_date_unless_the_user_gave_one(open_toy, tmp_path):
    memory = open_toy()
    for day, start, date in (1, None, 1), (2, None, 2), (3, "2026-05-09T10:00Z", 9), (4, None, 9):
        video = write_video(
            tmp_path / "a.mp4", [("red", 1)], creation_time=f"2026-05-0{day}T10:00:00Z"
        )
        (stream,) = memory.ingest(video, start=start).streams
        assert stream.started_at.startswith(f"2026-05-0{date}")


def test_a_count_in_a_dated_folder_is_no_time(open_toy, tmp_path):
    video = write_video(
        tmp_path / "2026-05-01/000123.mp4", [("red", 1)], creation_time="2026-05-01T14:03:41Z"
    )
    assert dates(open_toy().ingest(video)) == {"000123.mp4": "2026-05-01T14:03:41+00:00"}


def test_a_photo_that_was_forgotten_as_a_frame_of_its_folder_stays_out(open_toy, tmp_path):
    files = [tmp_path / f"phone/{name}.jpg" for name in "abc"]
    for day, (file, colour) in enumerate(zip(files, COLOURS, strict=False), 1):
        write_photo(file, flat(colour), f"2026:01:0{day} 09:00:00")
    memory = open_toy()
    memory.ingest(ImageSequence(tmp_path / "phone", files))
    memory.forget(after=1, before=2)
    memory.ingest(tmp_path / "phone")
    assert (memory.search("lime"), len(memory.search("blue"))) == ([], 2)
