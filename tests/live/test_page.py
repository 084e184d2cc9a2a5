"""The page in Chromium, against the real program and the real models unless a test says not."""

import base64
import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from mmmem.client import Client
from mmmem.live.plan import LiveSource, Plan
from tests.live.support import command, eventually, push_scenes
from tests.support import SAMPLE, SMALL_LLM, ScriptedLLM

expect.set_options(timeout=180_000)
FLAGS = [
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-quic",
]


@pytest.fixture
def page():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program, args=FLAGS).new_page()
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
    assert errors == []
    assert all(re.match(r"(blob:)?http://127\.0\.0\.1:|data:", url) for url in requests)


def test_watch_search_ask_jump_and_get_an_alert_by_keyboard(page, tmp_path):
    flags = "--loop", "--model", SMALL_LLM, "--json", "--set=sampling.fps=0.4", "--set=gate.crops=0"
    flags += ("--set=captions.enabled=false", "--set=answer.retrieved_frames=1")
    with command(tmp_path, "watch", f"yard={SAMPLE}", *flags) as url:
        page.goto(url)
        expect(page.locator("#badge")).to_have_text("LIVE")
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 640)

        page.get_by_role("tab", name="Ask").press("ArrowLeft")
        page.get_by_label("Tell me when").fill("Tell me when there is a snowman")
        page.keyboard.press("Enter")
        expect(page.locator("#fired .moment")).to_have_count(1)
        alert = json.loads(eventually((tmp_path / "out").read_text).splitlines()[0])
        assert 19.5 <= alert["moment"]["time"] % 30 < 25
        assert page.request.get(alert["picture"]).headers["content-type"] == "image/jpeg"

        page.get_by_role("tab", name="Alerts").press("/")
        page.keyboard.type("a yellow bus\n")
        page.locator("#results .moment").first.press("Enter")
        expect(page.locator("#badge")).to_contain_text("Remembered")
        assert 9.5 <= float(page.locator("#scrubber").input_value()) % 30 < 15
        page.keyboard.press("Escape")
        expect(page.locator("#badge")).to_have_text("LIVE")

        page.get_by_role("tab", name="Ask").click()
        page.get_by_label("Your question").fill("What colour was the boat?")
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_have_attribute("aria-busy", "false")
        expect(page.locator(".answer")).to_contain_text(re.compile("red", re.IGNORECASE))
        page.locator(".evidence .moment").first.press("Enter")
        expect(page.locator("#badge")).to_contain_text("Remembered")
        assert 4.5 <= float(page.locator("#scrubber").input_value()) % 30 < 10

        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_serve_takes_a_dropped_video_behind_a_token(page, tmp_path):
    token = "a-token-that-is-long-enough"
    flags = "--preset=fast", "--set=sampling.fps=0.4", "--token", token
    with command(tmp_path, "serve", tmp_path / "new.mem", *flags) as url:
        page.goto(url)
        page.get_by_label("needs its token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#usage")).to_contain_text("MB")
        page.evaluate(
            """(video) => {
              const dataTransfer = new DataTransfer();
              const bytes = Uint8Array.from(atob(video), (byte) => byte.charCodeAt(0));
              dataTransfer.items.add(new File([bytes], "holiday.mp4"));
              dispatchEvent(new DragEvent("drop", { dataTransfer }));
            }""",
            base64.b64encode(SAMPLE.read_bytes()).decode(),
        )
        expect(page.locator("#events .moment")).to_have_count(6)
        expect(page.locator("#sources")).to_have_text("holiday.mp4")
        page.locator("#events .moment").first.click()
        expect(page.locator("#badge")).to_contain_text("00:2")
        page.locator("#scrubber").press("Home")
        expect(page.locator("#position")).to_have_text("00:00")


def test_a_simulated_agent_draws_its_map(page, tmp_path):
    with command(tmp_path, "watch", "sim", "--speed", "inf") as url:
        page.goto(url)
        expect(page.locator("#map")).to_be_visible()
        assert eventually(Client(url).info)["streams"][0]["world"] == "house 0"


def test_the_browsers_camera_reaches_stand_in_models(page, start):
    served = start(Plan([LiveSource.parse("desk=browser")]))
    page.goto(served.url)
    expect(page.locator("#mirror")).to_be_visible()
    expect(page.locator("#fifo button").first).to_be_visible()
    assert served.client.info()["streams"][0]["name"] == "desk"
    page.get_by_role("button", name="Use my camera").click()
    expect(page.locator("#mirror")).to_be_hidden()


def test_names_and_a_stand_ins_captions_stay_text_in_both_themes(page, start):
    markup = '<img src=x class="injected"> & <b>bold</b>'
    served = start(video_llm=ScriptedLLM({"red": markup}))
    served.client.alert(f"red {markup}")
    push_scenes(served.client, ("red", 5), source=markup)
    page.goto(served.url)
    page.get_by_role("button", name="What is happening now?").click()
    for place in "#sources", "#events span", ".answer", "#questions", "#fired":
        expect(page.locator(place)).to_contain_text(markup)
    assert page.locator(".injected").count() == 0
    light = page.evaluate(background := "getComputedStyle(document.body).backgroundColor")
    page.get_by_title("Light or dark").click()
    assert page.evaluate(background) != light
