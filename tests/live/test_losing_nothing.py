"""A running server beside other programs that forget and ingest."""

import json
import threading
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from mmmem.live.plan import Plan, StandingQuestion
from mmmem.live.watch import Watch
from tests.live.support import HeldLLM, eventually, push_scenes


def replayed(served):
    """All events so far, up to a last one that this adds."""
    served.watch.events.publish(end := f"end{served.watch.events.last_number}", {})
    with urlopen(Request(f"{served.url}/api/events", headers={"Last-Event-ID": "0"})) as reply:
        return b"".join(iter(reply.readline, f"event: {end}\n".encode())).decode()


def upload(served, video):
    return urlopen(f"{served.url}/api/videos?name={video.name}", video.read_bytes()).status


def test_forgotten_captions_alerts_and_frames_are_not_served(start, open_toy):
    served = start(Plan(questions=[StandingQuestion("blue")]))
    push_scenes(served.client, ("red", 5), ("blue", 6))
    eventually(
        lambda: all(
            each in replayed(served) for each in ("Something blue", "Something red", "event: alert")
        )
    )
    assert urlopen(f"{served.url}/api/live?source=door").status == 200
    open_toy(served.watch.folder, None).forget(after=5)
    events = replayed(served)
    assert ("Something red" in events, "blue" in events) == (True, False)
    assert urlopen(f"{served.url}/api/live?source=door").status == 204


def test_forgetting_a_source_that_is_being_captioned_stops_nothing(start, open_toy, colours):
    served = start(video_llm=(model := HeldLLM()))
    (other := open_toy(served.watch.folder, None)).ingest(colours, captions=False)
    assert model.is_busy.wait(60)
    other.forget(source="colours.mp4")
    model.release.set()
    push_scenes(served.client, ("yellow", 5))
    eventually(lambda: "Something yellow" in replayed(served))
    assert "colours.mp4" not in replayed(served)


def test_an_upload_waits_for_another_programs_ingest(start, open_toy, colours, monkeypatch):
    served, tried = start(), threading.Event()
    locks = served.watch.indexer._memory.store.locks
    monkeypatch.setattr(locks, "for_files", lambda real=locks.for_files: tried.set() or real())
    with open_toy(served.watch.folder, None).store.locks.for_files():
        assert upload(served, colours) == 202
        for _ in range(2):
            assert tried.wait(60)
            tried.clear()
    eventually(lambda: '"added"' in replayed(served))


def test_a_new_memory_has_a_limit_for_cameras_alone_unless_the_user_chose_one(start):
    health = (served := start()).client.health()
    assert (health["budget"], health["live_budget"]) == (None, 250_000_000)
    served.stop()
    health = start(budget="1GB").client.health()
    assert (health["budget"], health["live_budget"]) == (1_000_000_000, None)


@pytest.fixture
def briefly(monkeypatch):
    """`watch` and `serve` run this in place of waiting for Ctrl-C."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return lambda act: monkeypatch.setattr(Watch, "wait", act)


def test_watch_keeps_its_memory_unless_told_not_to(
    toy_command, briefly, colours, own_cache, tmp_path
):
    briefly(lambda watch: eventually(lambda: watch.channels["door"].status()["state"] == "ended"))
    flags = f"door={colours}", "--speed", "inf", "--port", 0
    toy_command("watch", *flags, "--temporary")
    assert list(tmp_path.rglob("memory.sqlite")) == []
    told = toy_command("watch", *flags).err
    assert "watch-door.mem" in told and "up to 250 MB" in told
    assert "door at 00:20" in toy_command("search", "watch-door.mem", "blue").out


def test_the_memory_of_one_file_takes_no_upload(toy_command, briefly, colours, capsys):
    refusals = []

    def try_to_add(_):
        url = capsys.readouterr().err.partition("The page is at ")[2].partition(";")[0]
        with pytest.raises(HTTPError) as refused:
            urlopen(f"{url}/api/videos?name=other.mp4", b"")
        refusals.append(json.load(refused.value)["error"])

    briefly(try_to_add)
    toy_command("serve", colours, "--port", 0)
    assert "serves one file" in refusals[0]
