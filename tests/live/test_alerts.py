import base64
import json
import threading
from itertools import count

import numpy as np

from mmmem.io.images import from_jpeg
from mmmem.live.plan import Plan, StandingQuestion
from tests.live.support import eventually, http_server, push_scenes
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


def test_a_question_may_keep_to_one_source(start):
    served = start(Plan(questions=[StandingQuestion("blue", "yard")]))
    push_scenes(served.client, ("blue", 2), source="door")
    push_scenes(served.client, ("red", 3), ("blue", 1), source="yard")
    assert times(served) == [3]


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
