"""The library by its HTTP API, with stand-in models."""

import io
import os
import shutil
import threading
import time

import av
import numpy as np
import pytest

from mmmem.live.plan import Plan
from mmmem.live.watch import Watch
from tests.live.support import call, eventually
from tests.support import ColourEncoder, bytes_of, write_subtitles, write_video

NO_OCR = {"words.screen": False}


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "videos/pond.mp4", [("cyan", 6)])
    write_video(tmp_path / "videos/trips/beach.mp4", [("yellow", 6), ("blue", 6)])
    write_video(tmp_path / "videos/@eaDir/preview.mp4", [("red", 1)])
    return tmp_path / "videos"


@pytest.fixture
def serve(start, folder):
    return lambda **options: start(Plan(folder=folder), overrides=NO_OCR, **options)


def get(served, route):
    return call(served, "GET", f"api/{route}").json()


def settles_at(served, **states):
    def look():
        videos = get(served, "videos")["videos"]
        return {each["source"].removesuffix(".mp4"): each["state"] for each in videos} == states

    eventually(lambda: look() and not get(served, "files")["counts"]["waiting"])


def upload(served, name, content):
    return call(served, "POST", f"api/videos?name={name}", body=content).status


def test_a_folder_is_followed(serve, folder):
    served = serve()
    settles_at(served, pond="ready", beach="ready")
    eventually(lambda: get(served, "video?source=beach.mp4")["chapters"])
    page = get(served, "videos?order=name&count=1&offset=1")
    assert (page["total"], page["videos"][0]["seconds"]) == (2, 6)
    eventually(lambda: get(served, "videos?name=POND")["videos"][0]["summary"] == "Something cyan")

    write_video(folder / "lawn.mp4", [("lime", 3)])
    (folder / "pond.mp4").unlink()
    (folder / "trips/beach.mp4").rename(folder / "moved.mp4")
    write_subtitles(folder / "moved.mp4", (1, 2, "Mind the jellyfish."))
    eventually(lambda: served.client.search("jellyfish"))
    settles_at(served, pond="missing", beach="ready", lawn="ready")
    assert call(served, "GET", "api/videos/beach.mp4").data == (folder / "moved.mp4").read_bytes()
    assert served.client.search("cyan")[0]["source"] == "pond.mp4"


def test_a_removed_video_stays_out_and_its_file_stays(serve, folder, ffmpeg):
    settles_at(served := serve(), pond="ready", beach="ready")
    assert call(served, "DELETE", "api/videos/pond.mp4").status == 204
    served.stop()
    assert b"pond" not in bytes_of(served.watch.folder)
    shutil.copy2(folder / "pond.mp4", folder / "renamed.mp4")
    ffmpeg("-i", folder / "pond.mp4", "-c", "copy", "-metadata", "title=x", folder / "tagged.mp4")
    (folder / "pond.mp4").touch()
    write_video(folder / "zoo.mp4", [("lime", 3)])
    settles_at(serve(), beach="ready", zoo="ready")


def test_each_uploads_outcome_is_kept_over_a_restart(start, colours, tmp_path, ffmpeg):
    ffmpeg("-i", colours, "-c", "copy", "-movflags", "faststart", tmp_path / "whole.mp4")
    whole = (tmp_path / "whole.mp4").read_bytes()
    served = start(overrides=NO_OCR)
    with served.watch.indexer.paused():
        for number in range(6):
            video = write_video(tmp_path / "new.mp4", [("lime", number + 1)])
            assert upload(served, f"v{number}.mp4", video.read_bytes()) == 202
        assert upload(served, "again.mp4", video.read_bytes()) == 202
        assert upload(served, "cut.mp4", whole[: len(whole) * 4 // 5]) == 202
        assert upload(served, "notes.mp4", b"no video") == 400
        served.watch.threads.stopping.set()
    served.stop()
    served = start()
    settles_at(served, cut="ready", **{f"v{number}": "ready" for number in range(6)})
    assert "ends early" in get(served, "video?source=cut.mp4")["detail"]
    files = {each["name"]: each for each in get(served, "files")["files"]}
    assert files["again.mp4"]["detail"] == "It is the same as v5.mp4."
    assert "notes.mp4 is not a video" in files["notes.mp4"]["detail"]
    for each in files.values():
        assert call(served, "DELETE", f"api/files/{each['id']}").status == 204
    assert get(served, "files")["files"] == []
    assert len(list(served.watch.folder.rglob("upload"))) == 7


def test_an_upload_is_backed_up_and_forgetting_deletes_it(start, open_toy, colours, tmp_path):
    upload(served := start(overrides=NO_OCR), "colours.mp4", colours.read_bytes())
    settles_at(served, colours="ready")
    part = call(served, "GET", "api/videos/colours.mp4", headers={"Range": "bytes=10-19"})
    assert (part.status, part.data) == (206, colours.read_bytes()[10:20])
    served.stop()
    (memory := open_toy(served.watch.folder, None)).backup(copy := tmp_path / "copy")
    assert [each.read_bytes() for each in copy.rglob("upload")] == [colours.read_bytes()]
    memory.forget(source="colours.mp4")
    assert list(served.watch.folder.rglob("upload")) == []


def test_progress_only_rises(start, colours):
    events = (served := start()).client.events("upload")
    upload(served, "colours.mp4", colours.read_bytes())
    told = iter(lambda: next(events)[1].get("done"), None)
    assert next(events)[1]["state"] == "waiting"
    assert len(done := list(told)) > 10 and done == sorted(done) and done[-1] < 1


def test_a_video_can_be_removed_while_another_is_added(serve, folder):
    settles_at(served := serve(encoder=(encoder := ColourEncoder())), pond="ready", beach="ready")
    is_busy, release = threading.Event(), threading.Event()

    def slowly(pictures, encode=encoder.encode_pictures):
        is_busy.set()
        release.wait(0.5)
        return encode(pictures)

    encoder.encode_pictures = slowly
    write_video(folder / "long.mp4", [("red", 20), ("lime", 20)] * 20, fps=1)
    assert is_busy.wait(60)
    assert call(served, "DELETE", "api/videos/pond.mp4").status == 204
    release.set()
    settles_at(served, beach="ready", long="ready")
    assert len(served.client.search("lime", 100)) == 20


def played(served, route):
    """The brightness of each second's picture, and the loudness of its sound."""
    seen, heard = {}, {}
    with av.open(io.BytesIO(call(served, "GET", route).data)) as container:
        for frame in container.decode():
            is_video = isinstance(frame, av.VideoFrame)
            level = abs(frame.to_ndarray(format="gray") if is_video else frame.to_ndarray()).max()
            (seen if is_video else heard).setdefault(int(frame.time), []).append(level)
    return [[float(np.median(each)) for each in own.values()] for own in (seen, heard)]


def test_a_forgotten_span_is_neither_played_nor_cut(serve, folder, ffmpeg):
    sources = "-f", "lavfi", "-i", "color=white:64x36:10:12", "-f", "lavfi", "-i", "sine=440:d=12"
    ffmpeg(*sources, "-pix_fmt", "yuv420p", folder / "tone.mp4")
    settles_at(served := serve(), pond="ready", beach="ready", tone="ready")
    assert "avc1" in get(served, "playback?source=tone.mp4")["type"]
    assert call(served, "DELETE", "api/videos/tone.mp4?after=7&before=9").status == 204
    assert get(served, "playback?source=tone.mp4") == {"is_at_hand": True, "type": None}
    for route, start in ("api/videos/tone.mp4", 0), ("api/videos/tone.mp4?start=5", 5):
        seen, heard = played(served, route)
        wanted = [second not in (7, 8) for second in range(start, 12)]
        assert [each > 100 for each in seen[: len(wanted)]] == wanted
        assert [each > 0.02 for each in heard[: len(wanted)]] == wanted
    assert call(served, "GET", "api/clip?source=tone.mp4&after=6&before=8").status == 400
    assert len(played(served, "api/clip?source=tone.mp4&after=2&before=5")[0]) == 3


def test_a_forgotten_span_leaves_the_copy_of_an_upload(start, tmp_path, ffmpeg):
    sources = "-f", "lavfi", "-i", "testsrc=d=12:s=64x36:r=10", "-f", "lavfi", "-i", "sine=440:d=12"
    ffmpeg(*sources, "-pix_fmt", "yuv420p", "-g", 5, tone := tmp_path / "tone.mp4")
    upload(served := start(overrides=NO_OCR), "tone.mp4", tone.read_bytes())
    settles_at(served, tone="ready")
    for span in "after=7&before=8.9", "before=1.9", "after=11":
        assert call(served, "DELETE", f"api/videos/tone.mp4?{span}").status == 204
    wanted = [second not in (0, 1, 7, 8, 11) for second in range(12)]
    (copy,) = served.watch.folder.rglob("upload")
    with av.open(copy) as container:
        stored = {int(each.time) - 3600 for each in container.decode(video=0)}
    assert [second in stored for second in range(12)] == wanted
    seen, heard = played(served, "api/videos/tone.mp4")
    assert [each > 100 for each in seen[:12]] == wanted
    assert [each > 0.02 for each in heard[:11]] == wanted[:11]


def test_a_path_plays_nothing_and_a_replaced_file_is_not_played(serve, folder):
    settles_at(served := serve(), pond="ready", beach="ready")
    assert call(served, "GET", f"api/videos/{folder / 'pond.mp4'}").status == 404
    with served.watch.indexer.paused():
        (folder / "pond.mp4").write_text("A secret.")
        assert call(served, "GET", "api/videos/pond.mp4").status == 404


def test_a_conversation_follows_up_within_its_scope_until_something_is_forgotten(serve):
    settles_at(served := serve(), pond="ready", beach="ready")

    def ask(question, source=None):
        return served.client.ask(question, source=source, conversation="mine")

    assert ask("What colour is the yellow thing?")["evidence"][0]["source"] == "beach.mp4"
    assert ask("What happened after that?")["answer"] == "Something blue."
    assert ask("What is happening in this video?", "pond.mp4")["answer"].endswith("Something cyan.")
    turns = get(served, "conversations/mine")["turns"]
    assert [each["source"] for each in turns] == [None, None, "pond.mp4"]
    call(served, "DELETE", "api/videos/beach.mp4?before=3")
    assert get(served, "conversations/mine") == {"turns": []}


def test_the_command_keeps_a_folders_memory_outside_it(toy_command, folder, monkeypatch, tmp_path):
    def until_added(watch):
        def count():
            with watch.viewing() as memory:
                return memory.store.files.counts()["added"]

        eventually(lambda: count() == 2)

    before = sorted(folder.rglob("*"))
    monkeypatch.setattr("mmmem.cli.serve.user_data_path", lambda *_: tmp_path / "data")
    monkeypatch.setattr(Watch, "wait", until_added)
    toy_command("serve", folder, "--port", 0)
    assert sorted(folder.rglob("*")) == before
    (memory,) = (tmp_path / "data").iterdir()
    assert "pond.mp4" in toy_command("search", memory, "cyan").out


def test_a_copy_takes_the_place_of_a_deleted_file(serve, folder):
    settles_at(served := serve(), pond="ready", beach="ready")
    shutil.copy(folder / "pond.mp4", folder / "copy.mp4")
    eventually(lambda: get(served, "files")["counts"]["duplicate"])
    (folder / "pond.mp4").unlink()
    eventually(lambda: get(served, "playback?source=pond.mp4")["is_at_hand"])
    settles_at(served, pond="ready", beach="ready")


def test_a_removed_video_stays_out_whatever_becomes_of_its_file(serve, folder):
    settles_at(served := serve(), pond="ready", beach="ready")
    call(served, "DELETE", "api/videos/pond.mp4")
    (folder / "copy.mp4").write_bytes((folder / "pond.mp4").read_bytes())
    write_video(folder / "pond.mp4", [("lime", 3)])
    settles_at(served, pond="ready", beach="ready")
    assert (served.client.search("cyan"), len(served.client.search("lime"))) == ([], 1)


def test_removing_one_version_leaves_the_other(serve, folder):
    settles_at(served := serve(), pond="ready", beach="ready")
    write_video(folder / "pond.mp4", [("lime", 3)])
    eventually(lambda: served.client.search("lime"))
    call(served, "DELETE", "api/videos/pond.mp4")
    assert (served.client.search("cyan"), len(served.client.search("lime"))) == ([], 1)


def test_a_video_that_is_still_being_added_can_be_removed(start, tmp_path):
    class Slow(ColourEncoder):
        def encode_pictures(self, pictures):
            time.sleep(0.05)
            return super().encode_pictures(pictures)

    video = write_video(tmp_path / "long.mp4", [("red", 2), ("blue", 2)] * 150, fps=1)
    served = start(overrides=NO_OCR, encoder=Slow())
    upload(served, "long.mp4", video.read_bytes())
    eventually(lambda: get(served, "videos")["videos"])
    assert call(served, "DELETE", "api/videos/long.mp4").status == 204
    settles_at(served)
    assert not list(served.watch.folder.rglob("upload"))


def test_odd_files_stop_nothing_and_a_failure_is_tried_again(serve, folder):
    (folder / os.fsdecode(b"caf\xe9.mp4")).write_text("no video")
    os.utime(folder / "pond.mp4", (10**10, 10**10))

    class Broken(ColourEncoder):
        def encode_pictures(self, pictures):
            if pictures[0].any():
                raise OSError("the disk is full")
            return super().encode_pictures(pictures)

    served = serve(encoder=Broken())
    eventually(lambda: get(served, "files")["counts"]["failed"] == 3)
    served.stop()
    settles_at(serve(), pond="ready", beach="ready")


def test_the_tools_are_served(serve):
    settles_at(served := serve(), pond="ready", beach="ready")
    assert served.client.tools()[0]["function"]["name"] == "overview"
    assert served.client.call("overview")["result"]["total"] == 2
    reply = served.client.call("frames", {"source": "beach.mp4", "after": "0:06", "count": 1})
    assert (reply["pictures"][0]["time"], reply["pictures"][0]["jpeg"][:4]) == (9, "/9j/")
    assert call(served, "POST", "api/tools/frames", json={"count": 0}).status == 400
