import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mmmem import Memory
from mmmem.client import ServerError
from mmmem.errors import BusyError, InputError, StoreError
from mmmem.live.plan import LiveSource, Plan
from mmmem.live.recorder import MOST_WAITING
from mmmem.sources.live import PendingFrame
from tests.live.support import HeldLLM, eventually, push_scenes
from tests.support import ColourEncoder, ScriptedLLM, flat


def played(start, file, **options):
    served = start(Plan([LiveSource.parse(f"door={file}")], speed=math.inf), **options)
    eventually(lambda: served.client.health()["sources"][0]["state"] == "ended")
    return served


def test_a_file_is_played_searched_and_captioned(start, colours):
    client = played(start, colours).client
    eventually(lambda: client.info()["seconds"] > 44 and client.info()["captions"] == 4)
    (blue,) = client.search("blue")
    assert (blue["source"], blue["start"], blue["end"]) == ("door", 20, 40)
    assert blue["text"] == "Something blue."
    assert (client.info()["preset"], client.health()["live_budget"]) == ("live", 250_000_000)


def test_a_restart_goes_on_with_the_same_stream_and_marks_the_gap(start, colours):
    played(start, colours).stop()
    client = played(start, colours).client
    eventually(lambda: client.info()["seconds"] > 89)
    (stream,) = client.info()["streams"]
    assert [gap["cause"] for gap in stream["gaps"]] == ["it was not being recorded"]
    assert len(client.visits("blue")) == 2


def test_frames_are_written_and_found_while_a_question_is_answered(start):
    client = start(video_llm=(llm := HeldLLM()), overrides={"captions.enabled": False}).client
    later = push_scenes(client, ("red", 2))
    with ThreadPoolExecutor(4) as threads:
        answers = [threads.submit(client.ask, "What is red?") for _ in range(4)]
        eventually(lambda: llm.is_busy.is_set() and client.health()["questions_waiting"] == 4)
        push_scenes(client, ("blue", 2), start=later)
        assert client.search("blue")[0]["start"] == later
        with pytest.raises(ServerError, match="4 questions are waiting") as refusal:
            client.ask("One too many?")
        assert refusal.value.status == 429
        llm.release.set()
        assert [each.result()["answer"] for each in answers] == ["Something red."] * 4


def test_an_overload_sheds_the_oldest_frames_pauses_captions_and_says_so(start, caplog):
    class Slow(ColourEncoder):
        may_go_on, is_held = threading.Event(), threading.Event()

        def encode_pictures(self, pictures):
            if pictures[0].any():
                self.is_held.set()
                self.may_go_on.wait(60)
            return super().encode_pictures(pictures)

    served = start(encoder=Slow())
    inbox = served.watch.recorder.inbox
    frames = [PendingFrame(flat("red"), 1e9 + second, gap_if_late="busy") for second in range(30)]
    for pending in frames:
        inbox.put("door", pending)
        Slow.is_held.wait(60)
    Slow.may_go_on.set()
    assert frames[-1].written.result(60) == 29
    shed = [pending for pending in frames if isinstance(pending.written.exception(), BusyError)]
    assert shed == frames[1:-MOST_WAITING]
    eventually(lambda: served.client.health()["shedding"] == "frames")
    eventually(lambda: "frames are shed" in caplog.text)
    assert served.client.info()["streams"][0]["gaps"] == [{"start": 0, "end": 27, "cause": "busy"}]


def test_a_file_can_be_ingested_into_a_memory_that_is_being_watched(start, open_toy, colours):
    served = start()
    later = push_scenes(served.client, ("yellow", 2))
    open_toy(served.watch.folder).ingest(colours)
    push_scenes(served.client, ("cyan", 2), start=later)
    found = [served.client.search(colour)[0]["source"] for colour in ("lime", "cyan")]
    assert found == ["colours.mp4", "door"]


def test_a_stream_has_one_writer_and_is_no_file(start, open_toy, colours):
    served = start()
    push_scenes(served.client, ("red", 1))
    open_toy(served.watch.folder).ingest(colours)
    with pytest.raises(StoreError, match="another program is writing 'door'"):
        start(Plan([LiveSource.parse("door=push")]))
    with pytest.raises(InputError, match="has ended or is a file"):
        start(Plan([LiveSource.parse(str(colours))]))


def test_a_looped_file_stays_under_the_budget(start, colours):
    plan = Plan([LiveSource.parse(str(colours))], speed=math.inf, loop=True)
    client = start(plan, budget="600KB", overrides={"gate.frame_change": 0}).client

    def has_thinned():
        info = client.info()
        assert info["bytes"] <= 600_000
        return info["frames_encoded"] > info["keyframes"] + 100

    eventually(has_thinned, 300)


def test_a_full_disk_is_reported_and_outlived(start, monkeypatch):
    client = start().client
    push_scenes(client, ("red", 1))

    def refuse(budget):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("mmmem.store.budget.Budget.enforce", refuse)
        with pytest.raises(ServerError, match="the disk is full"):
            client.push(flat("blue"), 1, "door")
        eventually(lambda: client.health()["problem"] == "the disk is full")
    client.push(flat("lime"), 2, "door")
    assert client.health()["problem"] is None
    assert (len(client.search("lime")), client.search("blue")) == (1, [])


def test_zones_reach_neither_the_memory_nor_the_page(start):
    served = start(Plan([LiveSource.parse("door=push", ignore=["0.25,0,1,1"])]))
    picture = flat("black")
    picture[:, 20:] = 255, 0, 0
    served.client.push(picture, 0, "door")
    assert served.client.search("red") == []
    served.stop()
    with Memory(served.watch.folder, encoder=ColourEncoder()) as memory:
        assert abs(int(memory.recent()[0].frame.picture[10, 50, 0]) - 128) < 5


def test_a_source_or_a_caption_that_fails_ends_nothing_else(start, colours):
    class Broken(ScriptedLLM):
        def describe(self, pictures, instruction, max_tokens):
            raise RuntimeError("out of memory")

    plan = Plan([LiveSource.parse(str(colours))], speed=math.inf, loop=True)
    client = start(plan, video_llm=Broken()).client
    assert "out of memory" in eventually(lambda: client.health()["problem"])
    colours.unlink()
    eventually(lambda: client.health()["sources"][0]["state"] == "interrupted")
    client.push(flat("yellow"))
    assert client.search("yellow")[0]["source"] == "camera"
