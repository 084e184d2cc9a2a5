import pytest

from tests.support import subtitles_of, write_subtitles, write_video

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
    return [(p.start, p.end, p.text) for p in subtitles_of(video).passages]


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
        ("Śnieg padał przez całą noc, a pies śpi pod stołem.", "iso8859_2"),
        ("Först måste vi gå två år på sjön.", "cp1252"),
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
    assert subtitles_of(video.with_name(name)).passages[0].language == "fra"


def test_another_videos_file_is_not_taken(video):
    video.with_name(f"{video.stem}.part2.srt").write_text(SRT, "utf-8")
    assert cues(video) == []


def test_forced_subtitles_are_not_whole(video):
    video.with_name(f"{video.stem}.en.forced.srt").write_text(SRT, "utf-8")
    found = subtitles_of(video)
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
    assert not subtitles_of(video).are_whole
    assert "talk [1].srt is left out" in caplog.text


WORDS = [
    "If x<y and y>z, stop.",
    "Use vector<int> or {a, b}.",
    r"Open C:\new\home\Notes.",
    "R&D <b and c>.",
]


@pytest.mark.parametrize("kind", [".srt", ".vtt", ".mkv"])
def test_words_that_look_like_markup_stay(video, ffmpeg, kind):
    if kind == ".mkv":
        video = with_track(ffmpeg, video, WORDS)
    else:
        head = "WEBVTT\n\n" * (kind == ".vtt")
        lines = (
            f"{n}\n00:00:0{n}.000 --> 00:00:0{n}.900\n<i>{text}</i>\n\n"
            for n, text in enumerate(WORDS)
        )
        video.with_suffix(kind).write_text(head + "".join(lines), "utf-8")
    assert [text for *_, text in cues(video)] == WORDS


def with_track(ffmpeg, video, texts):
    """FFmpeg would take the words for markup as it converts them, so they are only copied."""
    lines = (
        f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts)
    )
    (file := video.with_name("lines.srt")).write_text("".join(lines), "utf-8")
    film = video.with_name("film.mkv")
    ffmpeg("-i", video, "-i", file, "-c", "copy", film)
    return film


def test_a_path_in_ass_is_no_line_break(video):
    video.with_suffix(".ass").write_text(
        ASS.replace(ON_TWO_LINES, r"Open C:\new\home\nnow"), "utf-8"
    )
    assert cues(video)[0][2].startswith(r"Open C:\new\home")


def test_a_word_that_is_said_again_stays(video):
    write_subtitles(video, (1, 2, "No."), (2, 3, "No."), (3, 4, "No."))
    assert cues(video) == [(1, 2, "No."), (2, 3, "No."), (3, 4, "No.")]


@pytest.mark.parametrize("ending", [".srt", ".ass"])
def test_a_cue_of_braces_is_read_whole(video, ending):
    template = SRT.replace(SAID, "@") if ending == ".srt" else ASS.replace(ON_TWO_LINES, "@")
    video.with_suffix(ending).write_text(template.replace("@", "{" * 100_000), "utf-8")
    assert cues(video) == [(7, 10, "{" * 100_000)]


@pytest.mark.parametrize(
    "line",
    [
        "FrameCnt: {0}, DiffTime: 33ms [iso: 100] [latitude: 47.{0}] [longitude: 8.{0}]",
        "$GPRMC,12000{0},A,4807.03{0},N,01131.000,E,022.4,084.4",
        "2026-04-26 17:06:0{0}",
    ],
)
def test_telemetry_is_no_speech(video, ffmpeg, line):
    lines = [line.format(second) for second in range(6)]
    write_subtitles(video, *((n, n + 1, text) for n, text in enumerate(lines)))
    for each in video, with_track(ffmpeg, video, lines):
        assert not subtitles_of(each).has_words()


def test_a_count_is_no_telemetry(video):
    write_subtitles(video, *((n, n + 1, f"That makes {n}.") for n in range(8)))
    assert len(cues(video)) == 8


def test_ttml(video):
    paragraph = '<p begin="00:00:07.000" end="00:00:10.000">If x &lt; y,<br/>stop.</p>'
    content = f'<tt xmlns="http://www.w3.org/ns/ttml"><body><div>{paragraph}</div></body></tt>'
    video.with_suffix(".en.ttml").write_text(content)
    assert cues(video) == [(7, 10, "If x < y, stop.")]


@pytest.mark.parametrize(
    ("name", "language"),
    [
        ("{}.en-aB3-9xYz01Q.srt", "en"),
        ("{}.zh-Hans-CN.srt", "zh-hans"),
        ("Subs/{}.eng.2.srt", "eng"),
    ],
)
def test_names_as_downloaders_give_them(video, name, language):
    (file := video.parent / name.format(video.stem)).parent.mkdir(exist_ok=True)
    file.write_text(SRT, "utf-8")
    assert [each.language for each in subtitles_of(video).passages] == [language]


def test_a_file_belongs_to_the_recording_with_the_longest_name(video):
    german = write_subtitles(write_video(video.with_suffix(".de.mp4"), [("red", 1)]), (0, 1, "Ja."))
    assert (cues(video), cues(german)) == ([], [(0, 1, "Ja.")])
