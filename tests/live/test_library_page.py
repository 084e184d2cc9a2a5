"""The library in Chromium, with the real program and models, and with stand-ins for an hour."""

import base64
import re
import shutil

import av
import pytest
from playwright.sync_api import expect

from mmmem.live.plan import Plan
from tests.live.support import command, eventually, playing
from tests.support import SAMPLE, SMALL_LLM, write_subtitles, write_video

TOKEN = "a-token-that-is-long-enough"
SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
TONE = "-f", "lavfi", "-i", "sine=440", "-shortest"


@pytest.fixture(scope="module")
def library(tmp_path_factory, ffmpeg):
    """The sample in H.264 with subtitles, its balloon in HEVC, and its rocket as an AVI."""
    (videos := (folder := tmp_path_factory.mktemp("library")) / "videos").mkdir()
    ffmpeg("-t", 15, "-i", SAMPLE, *TONE, "-c:v", "copy", videos / "VID_20260501_143000.mp4")
    write_subtitles(
        videos / "VID_20260501_143000.mp4",
        (1, 3, "The spare key is under the flowerpot."),
        (6, 9, "We sail to the island today."),
        (11, 14, "The bus leaves at noon."),
    )
    slowly = "-vf", "setpts=4*PTS", "-r", 10
    hevc = "-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none"
    ffmpeg("-ss", 15.2, "-t", 4.5, "-i", SAMPLE, *TONE, *slowly, *hevc, videos / "balloon.mov")
    ffmpeg("-ss", 25.2, "-t", 4.5, "-i", SAMPLE, *TONE, *slowly, "-q:v", 3, videos / "rocket.avi")
    flags = "--memory", folder / "m", "--model", SMALL_LLM, "--token", TOKEN
    quick = "sampling.fps=0.4", "words.screen=false", "answer.retrieved_frames=1"
    with command(folder, "serve", videos, *flags, *(f"--set={each}" for each in quick)) as url:
        yield url, videos


@pytest.fixture
def opened(page, library):
    page.goto(f"{library[0]}/#token={TOKEN}")
    expect(page.locator(".video", has_text="Ready")).to_have_count(3)
    return page


def press(page, name, role="button"):
    page.get_by_role(role, name=name).first.press("Enter")


def search(page, text):
    page.get_by_role("tab", name="Ask").press("/")
    page.locator("#query").fill(text)
    with page.expect_response(re.compile("api/search")):
        page.keyboard.press("Enter")
    expect(page.locator("#search-note")).not_to_contain_text("Searching")


def ask(page, question):
    count = page.locator(".turn").count()
    page.get_by_label("Your question").fill(question)
    page.keyboard.press("Enter")
    turn = page.locator(".turn").nth(count)
    expect(turn.locator(".answer")).to_have_attribute("aria-busy", "false")
    return turn


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("size", SIZES)
def test_each_kind_of_file_plays_with_sound_from_a_result(opened, size):
    (page := opened).set_viewport_size(SIZES[size])
    expect(page.locator(".video", has_text="VID_")).to_contain_text(re.compile("00:15 · .*2026"))
    assert fits(page)
    wanted = {"a hot-air balloon": "balloon.mov", "a rocket": "rocket.avi", "an island": "VID_"}
    for text, name in wanted.items():
        search(page, text)
        page.locator("#results .moment", has_text=name).first.press("Enter")
        expect(page.locator("#title")).to_contain_text(name)
        expect(page.locator("#marks .hit").first).to_be_attached()
        page.locator("#scrubber").press("Home")
        page.locator("#scrubber").press("ArrowRight")
        if page.locator("#player").evaluate("video => video.paused"):
            page.keyboard.press("Space")
        playing(page, 5.2, 19)
        assert page.locator("#player").evaluate("video => video.webkitAudioDecodedByteCount")
        assert fits(page)
    expect(page.locator("#chapters button")).to_have_count(2)
    page.locator("#transcript button").last.press("Enter")
    expect(page.locator("#transcript [aria-current]")).to_contain_text("The bus leaves")
    page.locator("#scrubber").press("Home")
    page.locator("#scrubber").press("ArrowRight")
    expect(page.locator("#transcript [aria-current]")).not_to_contain_text("The bus leaves")


@pytest.mark.parametrize("size", SIZES)
def test_a_conversation_has_a_scope_and_outlasts_a_reload(opened, size):
    (page := opened).set_viewport_size(SIZES[size])
    turn = ask(page, "Where is the spare key?")
    expect(turn.locator(".answer")).to_contain_text("flowerpot")
    expect(turn.locator(".reading")).to_contain_text("Read as a question about “the spare key”")
    citation = turn.locator(".evidence .moment").first
    expect(citation).to_contain_text("in VID_20260501_143000.mp4Said: “The spare key is under")
    expect(ask(page, "When was that?").locator(".answer")).to_contain_text("00:01")
    press(page, "rocket.avi")
    page.get_by_label("Everything").press("Space")
    turn = ask(page, "What is this video about?")
    expect(turn.locator(".asked")).to_contain_text("in rocket.avi")
    assert all("rocket.avi" in each for each in turn.locator(".moment").all_text_contents())
    page.reload()
    expect(page.locator(".turn")).to_have_count(3)
    expect(page.locator("#title")).to_have_text("rocket.avi")
    assert fits(page)
    press(page, "Start a new conversation")
    expect(page.locator(".turn")).to_have_count(0)


def test_a_search_takes_a_picture_and_tells_of_a_time_in_its_words(opened, ffmpeg, tmp_path):
    ffmpeg("-ss", 27, "-i", SAMPLE, "-frames:v", 1, tmp_path / "example.png")
    (page := opened).locator("#example").set_input_files(tmp_path / "example.png")
    expect(page.locator("#results .moment").first).to_contain_text("rocket.avi")
    search(page, "we sail to the island in the first 3 seconds")
    expect(page.locator("#search-note")).to_contain_text("only from 00:00 until 00:03")
    press(page, "Search all times")
    expect(page.locator("#results")).to_contain_text("We sail to the island today.")


@pytest.mark.parametrize("size", SIZES)
def test_a_dropped_video_is_annotated_cut_and_removed(opened, size, ffmpeg, tmp_path):
    (page := opened).set_viewport_size(SIZES[size])
    ffmpeg("-ss", 20, "-t", 4.8, "-i", SAMPLE, "-vf", "setpts=4*PTS", "-r", 10, tmp_path / "s.mp4")
    page.evaluate(
        """(video) => {
          const dataTransfer = new DataTransfer();
          const bytes = Uint8Array.from(atob(video), (byte) => byte.charCodeAt(0));
          dataTransfer.items.add(new File([bytes], "winter.mp4"));
          dataTransfer.items.add(new File(["no video"], "notes.mp4"));
          dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        base64.b64encode((tmp_path / "s.mp4").read_bytes()).decode(),
    )
    expect(page.locator(".video", has_text="Ready")).to_have_count(4)
    page.reload()
    expect(page.locator("#files")).to_contain_text("Not added. notes.mp4 is not a video")
    press(page, "Take notes.mp4 off the list")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator(".video")).to_have_count(4)

    press(page, "winter.mp4")
    press(page, "Add a note")
    page.keyboard.type("Olaf's first day\n")
    expect(page.locator("#transcript")).to_contain_text("Note: Olaf's first day")
    press(page, "Correct the scene")
    page.locator("#note-text").fill("Olaf in the garden")
    page.keyboard.press("Enter")
    expect(page.locator("#events")).to_contain_text("Olaf in the garden")

    def cut(action):
        press(page, "Clip or forget a part")
        page.get_by_label("From", exact=True).fill("0:02")
        page.get_by_label("To", exact=True).fill("0:14")
        press(page, action)

    with page.expect_download() as download:
        cut("Download the clip")
    with av.open(download.value.path()) as clip:
        assert clip.duration / av.time_base == pytest.approx(12, abs=0.3)
    cut("Forget this part")
    page.locator("#sure:visible").press("Enter")
    expect(page.locator("#marks .gap")).to_be_attached()
    expect(page.locator("#player")).to_have_attribute("src", re.compile("start="))
    page.locator("#play").press("Enter")
    expect(page.locator("#player")).to_have_attribute("src", re.compile("start=14"))
    assert fits(page)
    press(page, "Remove")
    page.locator("#sure:visible").press("Enter")
    for each in page, other:
        expect(each.locator(".video")).to_have_count(3)


def test_the_token_is_asked_for(page, library):
    page.goto(library[0])
    for token in "wrong", TOKEN:
        page.locator("#token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator(".video")).to_have_count(3)
    page.context.clear_cookies()
    expect(page.get_by_label("token")).to_be_visible()


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_the_end_of_an_hour_plays(page, start, tmp_path, ffmpeg, suffix):
    video = write_video(tmp_path / "silent.mp4", [("red", 3500), ("blue", 100)], fps=1)
    (folder := tmp_path / "videos").mkdir()
    sound = "-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono", "-shortest"
    ffmpeg("-i", video, *sound, *["-c:v", "copy"] * (suffix == ".mp4"), tmp_path / f"hour{suffix}")
    shutil.move(tmp_path / f"hour{suffix}", folder)
    served = start(Plan(folder=folder), preset="fast", overrides={"sampling.fps": 0.1})
    eventually(lambda: served.client.search("blue"))
    page.goto(served.url)
    search(page, "blue")
    page.locator("#results .moment").first.press("Enter")
    playing(page, 3500.5, 3600)
    colour = """video => {
      const pen = new OffscreenCanvas(1, 1).getContext("2d");
      pen.drawImage(video, 0, 0, 1, 1);
      return [...pen.getImageData(0, 0, 1, 1).data];
    }"""
    red, _, blue, _ = page.locator("#player").evaluate(colour)
    assert blue > 200 and red < 50
    expect(page.locator("#position")).to_contain_text(re.compile("^5[89]:.* / 1:00:0[01]"))
