import base64
import io
import json
import threading
import time
from itertools import count

import av
import numpy as np
import pytest

from mmmem.io.images import from_jpeg
from mmmem.live.plan import Plan, StandingQuestion
from mmmem.sources.live import PendingFrame
from mmmem.store.store import Store
from tests.live.support import call, eventually, http_server, push_scenes
from tests.support import ScriptedLLM, flat

BLUE = StandingQuestion("Tell me when blue appears")


def times(served):
    served.stop()  # the last frame has then been looked at
    return [alert["moment"]["time"] for alert in served.alerts]


def test_each_occurrence_fires_once_and_a_blink_is_none(start):
    served = start(Plan(questions=[BLUE]))
    scenes = [("red", 2), ("blue", 5), ("red", 1), ("blue", 3), ("red", 10), ("blue", 2)]
    push_scenes(served.client, *scenes)
    assert times(served) == [2, 21]


def test_an_alert_keeps_a_clip_until_its_time_is_forgotten(start, open_toy):
    served = start(Plan(questions=[BLUE]))
    push_scenes(served.client, ("red", 10), ("blue", 10))
    eventually(
        lambda: [e for e in call(served, "GET", "api/alerts").json()["alerts"] if e["has_clip"]]
    )
    with av.open(io.BytesIO(call(served, "GET", "api/alerts/1/clip").data)) as clip:
        shown = {int(f.time): f.to_ndarray(format="rgb24")[0, 0].argmax() for f in clip.decode()}
    assert list(shown.values()) == [0] * 4 + [2] * 5
    open_toy(served.watch.folder, None).forget(after=7, before=8)
    assert call(served, "GET", "api/alerts/1/clip").status == 404


def test_clips_stay_within_the_budget(start):
    served, random = start(Plan(questions=[BLUE]), budget="1MB"), np.random.default_rng(0)
    for second in range(100):
        noise = random.integers(0, 90, (180, 320, 1), np.uint8).repeat(3, axis=2)
        image = flat("blue" if second % 20 < 5 else "red", 180, 320) // 4 * 2 + noise
        served.client.push(image + np.uint8(30) * (image == image.max(2, keepdims=True)), second)
    served.stop()
    with Store(served.watch.folder) as store:
        assert len(served.alerts) == 5 and store.database.size_bytes() <= 1e6
        assert len(store.alert_clips.alerted()) < 5


def test_a_camera_that_is_down_says_so_and_alerts_again_when_it_is_back(start, monkeypatch):
    served = start(Plan(questions=[BLUE, StandingQuestion(BLUE.question.upper())]))
    served.watch.push("door", PendingFrame(flat("blue"), time.time() - 60))
    assert served.client.ask("What is happening now?")["answer"] == "Something blue."
    monkeypatch.setattr("mmmem.live.channel.SILENCE_SECONDS", 0)
    answer = served.client.ask("What is happening now?")["answer"]
    assert answer.startswith("door is down (it sends nothing). This is from 20")
    served.watch.push("door", PendingFrame(flat("blue")))
    assert [round(each, -1) for each in times(served)] == [0, 60]


def test_a_question_may_keep_to_one_source(start):
    served = start(Plan(questions=[StandingQuestion("blue", "yard")]))
    push_scenes(served.client, ("blue", 2), source="door")
    push_scenes(served.client, ("red", 3), ("blue", 1), source="yard")
    assert times(served) == [3]


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("Tell me when the door is not shut", 400),
        ("nobody is at the desk", 400),
        ("Alert me if there's no car in the drive", 400),
        ("when the dog leaves", 400),
        ("my bicycle is gone", 400),
        ("no car in the drive", 400),
        ("tell me if the delivery van leaves", 400),
        ("the cat disappeared", 400),
        ("the autumn leaves", 201),
        ('a "do not enter" sign', 201),
        ("no parking sign", 201),
        ("a person with no helmet", 201),
        ("fallen leaves", 201),
        ('someone says "it is not working"', 201),
    ],
)
def test_a_question_about_absence_is_refused(start, question, status):
    assert call(start(), "POST", "api/questions", json={"question": question}).status == status


def test_a_new_question_fires_for_what_is_in_view_and_not_again_after_a_restart(start):
    served = start()
    later = push_scenes(served.client, ("blue", 3))
    served.client.alert("blue")
    later = push_scenes(served.client, ("blue", 2), start=later)
    assert times(served) == [0]
    served = start()
    push_scenes(served.client, ("blue", 2), ("red", 10), ("blue", 1), start=later)
    eventually(lambda: served.alerts)
    assert [alert["id"] for alert in served.watch.standing.alerts] == [1, 2]
    assert times(served) == [17]


def test_the_video_llm_can_confirm_or_deny(start):
    class Doubter(ScriptedLLM):
        asked = 0

        def label_scores(self, prompt, endings, labels):
            self.asked += 1
            return np.array([[(label == "Yes") == ("blue" in endings[0]) for label in labels]])

    questions = [StandingQuestion(colour, confirm=True) for colour in ("lime", "blue")]
    served = start(Plan(questions=questions), video_llm=(llm := Doubter()))
    push_scenes(served.client, ("lime", 2), ("blue", 2))
    eventually(lambda: served.alerts)
    assert [(each["question"], each["confirmed"]) for each in served.alerts] == [("blue", True)]
    assert llm.asked == 2


def test_a_webhook_gets_the_alert_with_its_picture_after_a_failure(start, caplog):
    caplog.set_level("DEBUG")
    received = []

    def respond(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        received.append((request.headers["Authorization"], body))
        request.send_response(503 if len(received) == 1 else 204)
        request.end_headers()

    with http_server(respond) as host:
        served = start(Plan(questions=[BLUE], webhooks=[f"http://ann:hunter2@{host}/hook"]))
        events = served.client.events("alert")
        push_scenes(served.client, ("red", 1), ("blue", 1))
        eventually(lambda: len(received) == 2)
    login, body = received[1]
    assert login == "Basic " + base64.b64encode(b"ann:hunter2").decode()
    assert body["text"] == "door: Tell me when blue appears"
    assert from_jpeg(base64.b64decode(body["jpeg"]))[5, 5, 2] > 250
    assert next(events) == ("alert", served.alerts[0])
    assert "/hook" not in caplog.text


def test_a_frame_that_matched_during_a_denial_is_confirmed_next(start):
    class SlowToSee(ScriptedLLM):
        release = threading.Event()

        def label_scores(self, prompt, endings, labels):
            self.release.wait(60)
            return np.array([[(label == "Yes") == (prompt[0].max() > 240) for label in labels]])

    served = start(Plan(questions=[StandingQuestion("blue", confirm=True)]), video_llm=SlowToSee())
    later = push_scenes(served.client, ("mediumblue", 1), ("blue", 2))
    SlowToSee.release.set()
    seconds = count(later)
    eventually(lambda: served.client.push(flat("blue"), next(seconds), "door") and served.alerts)
    assert times(served) == [1]
