"""Web addresses, with yt-dlp and a site on loopback."""

import json
from contextlib import suppress

import av
import pytest

from mmmem.errors import SourceError
from mmmem.sources.addresses import download
from tests.live.support import http_server
from tests.support import bytes_of

PAGE = """<html><head><title>../A talk: "colours"</title></head><body><video src="/v.mp4">
<track kind="subtitles" srclang="de" src="/de.vtt">
<track kind="subtitles" srclang="en" src="/en.vtt">
</video></body></html>"""
KINDS = {
    "cam": "multipart/x-mixed-replace",
    "html": "text/html",
    "mp4": "video/mp4",
    "mpd": "application/dash+xml",
}


@pytest.fixture
def site(tmp_path, colours, own_cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (root := tmp_path / "site").mkdir()
    (root / "v.mp4").write_bytes(colours.read_bytes())
    (root / "talk.html").write_text(PAGE)
    for language, text in ("en", "The password is xylophone."), ("de", "Das Wort ist geheim."):
        (root / f"{language}.vtt").write_text(f"WEBVTT\n\n00:25.000 --> 00:27.000\n{text}\n")

    def respond(handler):
        asked.append(handler.path)
        file = root / handler.path[1:].partition("?")[0]
        content = file.read_bytes() if file.is_file() else b""
        handler.send_response(200 if content else 404)
        handler.send_header("Content-Type", KINDS.get(file.suffix[1:], "text/plain"))
        handler.send_header("Content-Length", str(len(content)))
        handler.end_headers()
        with suppress(ConnectionError):
            handler.wfile.write(content)

    asked = []
    with http_server(respond) as address:
        yield f"http://{address}", root, asked


def test_a_page_is_searched_with_its_subtitles_and_fetched_once(toy_command, site, own_cache):
    url, _, asked = site
    (moment,) = json.loads(toy_command("search", f"{url}/talk.html", "xylophone", "--json").out)[
        "moments"
    ]
    assert (moment["time"], moment["origin"], "A talk" in moment["source"]) == (
        25,
        "subtitle",
        True,
    )
    assert "/de.vtt" not in asked
    asked.clear()
    assert "lime" in toy_command("ask", f"{url}/talk.html", "What colour is the lime thing?").out
    assert not asked
    assert "download" in toy_command("cache", "--json").out
    toy_command("forget", f"{url}/talk.html", "--source", moment["source"])
    assert b"xylophone" not in bytes_of(own_cache)


def test_an_address_is_ingested_without_its_secret(toy_command, site, tmp_path, own_cache):
    toy_command("ingest", f"{site[0]}/v.mp4?token=hush", "--memory", tmp_path / "m.mem")
    assert "v.mp4" in toy_command("search", tmp_path / "m.mem", "lime").out
    assert b"hush" not in bytes_of(tmp_path / "m.mem") + bytes_of(own_cache)


def test_separate_video_and_sound_are_joined(site, ffmpeg):
    url, root, _ = site
    inputs = "-i", root / "v.mp4", "-f", "lavfi", "-i", "sine=d=45"
    ffmpeg(*inputs, "-c:v", "copy", "-c:a", "aac", "-f", "dash", root / "show.mpd")
    with av.open(download(f"{url}/show.mpd")) as container:
        assert [each.type for each in container.streams] == ["video", "audio"]
        assert sum(1 for _ in container.decode(video=0)) == 225


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (None, "404"),
        ("<html><body>No video.</body></html>", "Unsupported"),
        ('<html><video src="/v.mp4"></video><video src="/v.mp4?2"></video></html>', "is a list"),
    ],
)
def test_a_bad_address_gets_one_line_and_leaves_nothing(toy_command, site, own_cache, page, cause):
    if page:
        (site[1] / "bad.html").write_text(page)
    (line,) = toy_command(
        "search", f"{site[0]}/bad.html?token=hush", "red", status=1
    ).err.splitlines()
    assert cause in line
    assert "hush" not in line
    assert not list((own_cache / "downloads").glob("*/"))


def test_a_recording_past_the_limit_is_refused(site, monkeypatch):
    monkeypatch.setattr("mmmem.sources.addresses.MAX_BYTES", 1000)
    with pytest.raises(SourceError, match="is over"):
        download(f"{site[0]}/v.mp4")


@pytest.mark.parametrize("track", ["/missing.vtt", "/chat.xml"])
def test_subtitles_that_are_of_no_use_cost_nothing(site, track):
    (site[1] / "chat.xml").write_text("<i></i>")
    (site[1] / "talk.html").write_text(PAGE.replace("/en.vtt", track))
    assert [each.suffix for each in download(f"{site[0]}/talk.html").parent.glob("[!.]*")] == [
        ".mp4"
    ]


def test_a_camera_is_sent_to_watch(site):
    (site[1] / "door.cam").write_bytes(b"--frame\r\n\xff\xd8" * 99)
    with pytest.raises(SourceError, match="live stream"):
        download(f"{site[0]}/door.cam")
