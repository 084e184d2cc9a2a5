import base64
import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from mmmem.client import Client, ServerError
from mmmem.errors import InputError
from mmmem.io.images import from_jpeg
from mmmem.server.listener import Listener
from tests.docs.pages import blocks
from tests.live.support import call, eventually, push_scenes
from tests.support import ROOT, flat

TOKEN = "a-token-that-is-long-enough"


def png(size, mode="RGB"):
    Image.new(mode, size).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_the_api_gives_what_the_library_gives(start, open_toy):
    served = start(overrides={"captions.enabled": False})
    push_scenes(served.client, ("red", 3), ("blue", 3))
    memory, pieces = open_toy(served.watch.folder), []
    (found,) = served.client.search("blue", after=1, source=["door"])
    assert found == memory.search("blue")[0].to_json()
    assert served.client.picture(found) == memory.search("blue")[0].jpeg
    answer = served.client.ask("What is blue?", on_text=pieces.append)
    assert answer == memory.ask("What is blue?").to_json()
    assert "".join(pieces) == answer["answer"] == "Something blue."
    assert call(served, "POST", "api/ask", json={"question": "What is blue?"}).json() == answer
    assert served.client.ask("What is blue?", ["a cat", "a duck"])["choice"] == 1


def test_the_views_of_the_page(start):
    served = start()
    push_scenes(served.client, ("red", 3), ("blue", 3), ("lime", 2))
    tiers = call(served, "GET", "api/tiers?source=door").json()
    assert [slot["weight"] for slot in tiers["slots"]] == [3, 3, 1]
    events = call(served, "GET", "api/timeline?source=door&before=6").json()["events"]
    assert [(event["start"], event["end"]) for event in events] == [(3, 6), (0, 3)]
    around = call(served, "GET", "api/moment?source=door&time=4.5").json()
    assert (around["previous"], around["moment"]["time"], around["next"]) == (0, 3, 6)
    assert from_jpeg(call(served, "GET", "api/live?source=door").data)[5, 5, 1] > 250


def test_the_client_pushes_poses_and_depth_from_an_older_python(start, tmp_path):
    if not (python := os.environ.get("MMMEM_TEST_OLD_PYTHON")):
        pytest.skip("needs MMMEM_TEST_OLD_PYTHON")
    served = start(token=TOKEN)
    shutil.copy(ROOT / "mmmem/client.py", tmp_path)
    program = f"""
import json, numpy, client
server = client.Client({served.url!r}, {TOKEN!r})
red = numpy.zeros((36, 64, 3), "uint8") + numpy.array([255, 0, 0], "uint8")
server.push(red, 0, "head", numpy.array([1, 2, 1.0]), [-0.5, 0.5, -0.5, 0.5], "lab",
            numpy.full((36, 64), 2.0), numpy.array([[50, 0, 32], [0, 50, 18], [0, 0, 1]]))
print(json.dumps(server.search("red", near=(1, 2))))
"""
    done = subprocess.run([python, "-Ec", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["pose"]["position"] == [1, 2, 1]
    chart = call(served, "GET", "api/map?source=head", headers={"Authorization": f"Bearer {TOKEN}"})
    assert 1 in base64.b64decode(chart.json()["map"]["cells"])
    assert served.client.locate("red")["seen_from"]["world"] == "lab"
    assert served.client.route("2.2,2", start="1,2")["metres"] == pytest.approx(1.2, abs=0.2)
    assert served.client.things("blue") == [] and len(served.client.rooms()) <= 1


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "cause"),
    [
        ("GET", "api/search?q=%20", None, 400, "empty"),
        ("GET", "api/search?q=red&k=many", None, 400, "query.k"),
        ("GET", "api/search?q=red&source=dor", None, 400, "did you mean 'door'"),
        ("GET", "api/search?q=red&source=a%00b", None, 400, "no source"),
        (
            "POST",
            "api/frames",
            {"image": png((8, 8)), "pose": {"position": [1e21] * 3}},
            400,
            "1e9",
        ),
        ("GET", "api/pictures/99", None, 404, "does not have"),
        ("GET", "api/pictures/..%2Fmemory.sqlite", None, 404, "no route"),
        ("POST", "api/ask", {"question": "x" * 3000}, 400, "over 2,000"),
        ("POST", "api/ask", {"question": "x" * 200_000}, 413, "over 100,000 bytes"),
        ("POST", "api/frames", {"image": "aGVsbG8="}, 400, "no whole JPEG"),
        ("POST", "api/frames", {"image": png((5000, 5000), "1")}, 400, "pixels"),
        ("POST", "api/frames", {"image": png((8, 8)), "source": "door", "time": 0}, 400, "rising"),
        ("POST", "api/frames", {"image": png((8, 8)), "source": "a\nb"}, 400, "printable"),
        ("POST", "api/videos?name=notes.mp4", "no video", 400, "notes.mp4 is not a video"),
        ("GET", "api/videos/..%2Fmemory.sqlite", None, 404, "no video of that name"),
        ("GET", "api/videos/door", None, 404, "not at hand"),
        ("DELETE", "api/videos/door", None, 409, "being watched"),
        ("GET", "api/clip?source=door&after=0&before=9999", None, 400, "at most 600"),
        ("GET", "api/clip?source=door&after=5&before=2", None, 400, "later end"),
        ("POST", "api/notes", {"text": " ", "source": "door"}, 400, "note"),
        ("POST", "api/search", {"image": "aGVsbG8="}, 400, "no whole JPEG"),
        ("POST", "api/sound?source=yard", "", 400, "no frames have been sent"),
        ("GET", "api/alerts/7/clip", None, 404, "no clip"),
        ("DELETE", "api/files/7", None, 404, "no such file"),
        ("DELETE", "api/questions/nothing", None, 404, "no such"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_gets_one_line_and_breaks_nothing(start, method, route, body, status, cause):
    served = start()
    later = push_scenes(served.client, ("red", 1))
    reply = call(served, method, route, json=body)
    assert reply.status == status
    assert cause in reply.json()["error"]
    assert served.client.push(flat("red"), later, "door") == later


def test_a_body_without_a_length_is_cut_off_at_the_limit(start):
    served = start(max_upload=1000)
    reply = call(served, "POST", "api/videos?name=big.mp4", body=iter([b"x" * 600] * 2))
    assert reply.status == 413
    assert list(served.watch.folder.rglob("upload")) == []


def test_an_upload_is_added_under_its_name(start, colours):
    served, name = start(), "../VID_20260501_143000.mp4"
    events = served.client.events("upload")
    assert call(served, "POST", f"api/videos?name={name}", body=colours.read_bytes()).status == 202
    assert next(each for _, each in events if each["state"] == "added")["source"] == name
    (stream,) = served.client.info()["streams"]
    assert (stream["path"], stream["started_at"][:19]) == (None, "2026-05-01T14:30:00")
    eventually(lambda: served.client.info()["captions"] == 4)


def test_events_go_on_from_the_last_one_heard(start):
    served = start()
    last = served.watch.events.last_number
    push_scenes(served.client, ("red", 2))
    headers = {"Last-Event-ID": str(last)}
    with call(
        served, "GET", "api/events?kind=written", headers=headers, preload_content=False
    ) as r:
        lines = (line for piece in r.stream() for line in piece.splitlines())
        contents = (json.loads(line[6:]) for line in lines if line.startswith(b"data: "))
        assert [next(contents)["time"], next(contents)["time"]] == [0, 1]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_hosts_and_sites_are_refused(start, headers, status):
    reply = call(start(), "GET", "api/health", headers=headers)
    assert reply.status == status
    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]


def test_with_a_token_everything_but_the_empty_page_needs_it(start):
    served = start(token=TOKEN)
    push_scenes(served.client, ("red", 1))
    for route in "api/health", "api/pictures/1", "api/live?source=door", "api/events":
        assert call(served, "GET", route).status == 401
    with pytest.raises(ServerError, match="token is missing or wrong"):
        Client(served.url, "wrong").info()
    assert call(served, "GET", "").status == 200
    session = call(served, "POST", "api/session", headers={"Authorization": f"Bearer {TOKEN}"})
    cookie = session.headers["Set-Cookie"].partition(";")[0]
    assert TOKEN not in cookie
    headers = {"Cookie": cookie, "Host": "robot.example"}
    assert call(served, "GET", "api/pictures/1", headers=headers).status == 200


def test_an_address_beyond_loopback_needs_a_token_and_a_port_must_be_free():
    with pytest.raises(InputError, match="MMMEM_TOKEN"):
        Listener("0.0.0.0", 0)
    with Listener(port=0) as first, pytest.raises(InputError, match="cannot listen"):
        Listener(port=int(first.url.rpartition(":")[2]))


def test_the_manuals_example(start):
    (example,), served = blocks("docs/http.md", "python"), start()
    names = {"rgb": flat("red"), "xyz": (1, 2, 1), "xyzw": (-0.5, 0.5, -0.5, 0.5)}
    names |= {"metres": np.full((36, 64), 2.0), "lens": (50, 50, 32, 18)}
    exec(example.replace("http://127.0.0.1:8470", served.url), names)
    assert from_jpeg(names["jpeg"])[0, 0, 0] > 240


def test_the_client_refuses_depth_without_a_unit():
    with pytest.raises(ValueError, match="no unit"):
        Client().push(flat("red"), position=(0, 0, 0), depth=np.ones((2, 2), np.uint16))
