import json
import time

import numpy as np
from playwright.sync_api import expect

from mmmem.live.plan import Plan, StandingQuestion
from mmmem.sources.live import PendingFrame
from tests.live.support import call, eventually, push_scenes
from tests.memory.test_tracking import box_at, rolling  # noqa: F401
from tests.support import Pitches, beeps, flat, write_sound


def test_a_name_that_is_taught_while_it_watches_fires_once_for_each_visit(start):
    served = start(Plan(questions=[StandingQuestion("Tell me when Rex comes")]))
    later = push_scenes(served.client, ("red", 8), ("lime", 4), ("red", 4))
    taught = call(served, "POST", "api/names", json={"name": "Rex", "after": 8, "before": 12})
    assert taught.status == 201 and call(served, "GET", "api/names").json()["names"] == [
        taught.json()
    ]
    scenes = [("blue", 3), ("red", 3), ("lime", 5), ("red", 4), ("lime", 2), ("red", 2)]
    later = push_scenes(served.client, *scenes, start=later)
    eventually(lambda: len(served.alerts) == 2)
    assert call(served, "DELETE", "api/names/Rex").status == 204
    push_scenes(served.client, ("lime", 3), ("red", 80), start=later)
    assert call(served, "GET", "api/unusual?k=1").json()["moments"][0]["time"] == 16
    served.stop()
    assert [each["moment"]["time"] for each in served.alerts] == [22, 31]


def test_a_taught_sound_fires_from_the_microphone(start, monkeypatch, tmp_path):
    monkeypatch.setattr("mmmem.backends.models.shared_sound_encoder", lambda *_: Pitches())
    served = start(Plan(questions=[StandingQuestion("Tell me when the doorbell rings")]))
    with served.watch.editing() as memory:
        memory.teach(
            "the doorbell", sounds=[write_sound(tmp_path / "a.wav", beeps(2, (0, 2), hertz=1500))]
        )
    assert "about a sound" in served.client.health()["problem"]
    served.watch.push("door", PendingFrame(flat("red"), time.time() - 30))
    sound = beeps(10, (1, 3), hertz=300) + beeps(10, (6, 8), hertz=1500)
    served.watch.push_sound("door", sound.astype(np.float32))
    eventually(lambda: served.alerts)
    served.stop()
    ((moment),) = [each["moment"] for each in served.alerts]
    assert (moment["tier"], moment["text"]) == ("sound", "the doorbell") and moment["time"] >= 25


def test_the_page_follows_a_drawn_box(start, page, open_toy, rolling, tmp_path):  # noqa: F811
    open_toy(tmp_path / "live.mem").ingest(rolling)
    served = start()
    assert call(served, "POST", "api/track", json={"box": [0, 0, 2, 2]}).status == 400
    lines = call(served, "POST", "api/track", json={"box": box_at(40, 120), "before": 0.2}).data
    assert [json.loads(each)["time"] for each in lines.splitlines()] == [0, 0.1, 0.2]
    page.goto(f"{served.url}/#video=ball.mp4")
    eventually(lambda: page.locator("#player").evaluate("video => video.videoWidth"))
    page.get_by_role("button", name="Follow an object").click()
    area, (left, top, right, bottom) = page.locator("#tracking").bounding_box(), box_at(40, 120)
    page.mouse.move(area["x"] + left * area["width"], area["y"] + top * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + right * area["width"], area["y"] + bottom * area["height"])
    page.mouse.up()
    expect(page.locator("#track-status")).to_contain_text("last seen at 00:04")
    page.locator("#player").evaluate("video => { video.currentTime = 3 }")
    mark = page.locator("#tracked")
    eventually(lambda: (box := mark.bounding_box()) and box["x"] - area["x"] > 0.7 * area["width"])
    page.screenshot(path=tmp_path / "followed.png")
    page.locator("#player").evaluate("video => { video.currentTime = 1.7 }")
    expect(mark).to_be_hidden()
    page.get_by_role("button", name="Stop following").click()
    expect(page.locator("#tracking")).to_be_hidden()
