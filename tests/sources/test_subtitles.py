import pytest

from mmmem.sources.video_file import VideoFile
from tests.support import write_video

SAID = "Le café est prêt, et la crème est déjà là."
SRT = f"1\n00:00:07,000 --> 00:00:10,000\n<i>{SAID}</i>\n"
VTT = f"""WEBVTT - a title

NOTE made by hand

STYLE
::cue {{ color: lime }}

intro
00:07.000 --> 00:10.000 align:start position:10%
<v Anne><c.loud>{SAID}</c></v>

NOTE 12 more to come
"""
ON_TWO_LINES = SAID.replace(", ", r",\N")
ASS = rf"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Comment: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,not shown
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{{\p1}}m 0 0 l 9 9{{\p0}}
Dialogue: 0,0:00:07.00,0:00:10.00,Default,,0,0,0,,{{\an8\i1}}{ON_TWO_LINES}
"""


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "talk [1].mp4", [("red", 12)])


def cues(video):
    return [(p.start, p.end, p.text) for p in VideoFile(video).subtitles().passages]


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (".srt", SRT.encode()),
        (".SRT", SRT.replace("\n", "\r\n").encode("utf-8-sig")),
        (".fr.srt", SRT.encode("utf-16")),
        (".mp4.srt", SRT.encode("cp1252")),
        (".French.sdh.srt", ("\n\n" + SRT.replace("\n", "\r").replace(",000", ".000")).encode()),
        (".fr-CA.vtt", VTT.encode()),
        (".ass", ASS.encode("utf-8-sig")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(video, ending, content):
    video.with_name(video.stem + ending).write_bytes(content)
    assert cues(video) == [(7, 10, SAID)]


@pytest.mark.parametrize(
    ("said", "encoding"),
    [
        ("To jest właśnie łódź, którą widziałem.", "cp1250"),
        ("Привет, как дела? Это хороший день.", "cp1251"),
        ("备用钥匙在花盆下面。我们明天再见。", "gb18030"),
    ],
)
def test_older_encodings(video, said, encoding):
    video.with_suffix(".srt").write_bytes(SRT.replace(SAID, said).encode(encoding))
    assert cues(video) == [(7, 10, said)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "mov_text"), ("b.mkv", "srt"), ("c.mkv", "ass"), ("d.mkv", "webvtt")],
)
def test_embedded_tracks(video, ffmpeg, name, codec):
    (lines := video.with_name("lines.srt")).write_text(SRT, "utf-8")
    options = "-c copy -metadata:s:s language=fra -c:s".split()  # noqa: SIM905
    ffmpeg("-i", video, "-i", lines, *options, codec, video.with_name(name))
    assert cues(video.with_name(name)) == [(7, 10, SAID)]
    assert VideoFile(video.with_name(name)).subtitles().passages[0].language == "fra"


def test_another_videos_file_is_not_taken(video):
    video.with_name(f"{video.stem}.part2.srt").write_text(SRT, "utf-8")
    assert cues(video) == []


def test_forced_subtitles_are_not_whole(video):
    video.with_name(f"{video.stem}.en.forced.srt").write_text(SRT, "utf-8")
    found = VideoFile(video).subtitles()
    assert (len(found.passages), found.are_whole) == (1, False)


def test_rolling_cues_are_read_once_and_joined(video):
    video.with_suffix(".vtt").write_text(
        "WEBVTT\n\n00:00:01.000 --> 00:00:03.000\nfish<00:00:01.500><c> &amp; chips</c>\n\n"
        "00:00:03.000 --> 00:00:05.000\nfish &amp; chips\ncost 3 < 5 pounds\n"
    )
    assert cues(video) == [(1, 5, "fish & chips cost 3 < 5 pounds")]


@pytest.mark.parametrize("content", [b"", b"\0\1\2\xff" * 50, b"just some words\n"])
def test_an_unreadable_file_is_named_and_left_out(video, caplog, content):
    video.with_suffix(".srt").write_bytes(content)
    assert not VideoFile(video).subtitles().are_whole
    assert "talk [1].srt is left out" in caplog.text
