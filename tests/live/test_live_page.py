"""The page of a watch in Chromium, with the real program and models or with stand-ins."""

import json
import math
import re
from contextlib import suppress

from playwright.sync_api import Error, expect

from mmmem.client import Client
from mmmem.live.plan import LiveSource, Plan, StandingQuestion
from tests.live.support import command, eventually, playing, push_scenes
from tests.support import SAMPLE, SMALL_LLM, ScriptedLLM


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


def test_a_simulated_agent_draws_its_map(page, tmp_path):
    with command(tmp_path, "watch", "sim", "--speed", "inf") as url:
        page.goto(url)
        expect(page.locator("#map")).to_be_visible()
        expect(page.locator("#chart figcaption")).to_contain_text("Obstacles")
        assert eventually(Client(url).info)["streams"][0]["world"] == "house 0"


def test_a_reload_leaves_the_browsers_camera_as_it_was(page, start):
    served = start(Plan([LiveSource.parse("desk=browser")]))
    page.goto(served.url)
    camera = page.get_by_role("button", name="Use my camera")
    expect(page.locator("#mirror")).to_be_visible()
    page.get_by_text("How this is remembered").click()
    expect(page.locator("#fifo button").first).to_be_visible()
    assert served.client.info()["streams"][0]["name"] == "desk"
    page.reload()
    expect(camera).to_have_attribute("aria-pressed", "true")
    camera.click()
    expect(page.locator("#mirror")).to_be_hidden()
    page.reload()
    expect(page.locator("#events .moment").first).to_be_visible()
    expect(camera).to_have_attribute("aria-pressed", "false")


def test_the_filming_page_shows_the_mask_and_sends_sound_only_when_asked(page, start):
    served = start(Plan([LiveSource.parse("browser", ignore=["0,0,0.5,1"])]))
    page.goto(served.url)
    expect(page.locator("#picture")).to_be_visible()
    expect(page.locator("#mirror")).to_be_hidden()
    assert not served.client.health()["sources"][0]["listens"]
    with page.expect_request(re.compile("api/sound")):
        page.get_by_role("button", name="Use my microphone").click()
    eventually(lambda: served.client.health()["sources"][0]["listens"])


def test_a_refused_camera_is_explained(page, start):
    refusal = "Promise.reject(new DOMException('denied', 'NotAllowedError'))"
    page.add_init_script(f"navigator.mediaDevices.getUserMedia = () => {refusal}")
    page.goto(start(Plan([LiveSource.parse("browser")])).url)
    expect(page.locator("#notice")).to_contain_text("not allowed to use the camera")


def test_an_alert_has_a_clip_and_a_second_page_follows_removals(page, start):
    served = start(Plan(questions=[StandingQuestion("blue")]))
    push_scenes(served.client, ("red", 6), ("blue", 6))
    other = page.context.new_page()
    for each in other, page:
        each.goto(served.url)
        each.get_by_role("tab", name="Alerts").click()
    page.get_by_label("Tell me when").fill("Blue")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Play the clip").click()
    playing(page, 1, 9, "#alert-clip")
    page.keyboard.press("Escape")
    expect(other.locator("#questions li")).to_have_count(1)
    page.get_by_role("button", name="Stop telling me: blue").click()
    expect(page.locator("#problems")).to_contain_text("returns at the next start")
    expect(other.locator("#questions li")).to_have_count(0)
    starts = page.locator("#events .moment small").all_text_contents()
    assert len(starts) == 2 and starts == sorted(starts) and " to " in starts[0]


def test_a_slow_seek_outlasts_a_refresh_and_a_stopped_server_is_not_live(page, start, colours):
    served = start(Plan([LiveSource.parse(str(colours))], speed=math.inf))
    eventually(lambda: served.client.health()["sources"][0]["state"] == "ended")
    held = []
    page.route(re.compile("api/moment"), lambda route: held.append(route))
    page.goto(served.url)
    page.locator("#events .moment").nth(1).click()
    for _ in range(2):
        with page.expect_response(re.compile("api/timeline")):
            served.watch.events.publish("library", {})
    page.unroute_all(behavior="ignoreErrors")
    for route in held:
        with suppress(Error):  # it may have gone on by itself
            route.continue_()
    expect(page.locator("#scrubber")).to_have_value(re.compile(r"^10(\.|$)"))
    served.stop()
    expect(page.locator("#badge")).to_have_text("Not connected")


def test_names_and_a_stand_ins_captions_stay_text_in_both_themes(page, start):
    markup = '<img src=x class="injected"> & <b>bold</b>'
    served = start(video_llm=ScriptedLLM({"red": markup}))
    served.client.alert(f"red {markup}")
    push_scenes(served.client, ("red", 5), source=markup)
    page.goto(served.url)
    page.get_by_role("button", name="What is happening now?").click()
    for place in "#cameras", "#title", "#events span", ".answer", "#questions", "#fired":
        expect(page.locator(place)).to_contain_text(markup)
    assert page.locator(".injected").count() == 0
    light = page.evaluate(background := "getComputedStyle(document.body).backgroundColor")
    page.get_by_title("Light or dark").click()
    assert page.evaluate(background) != light
