"""The tracker with the real DINOv2, on drawn scenes whose truth is known."""

import json
from functools import cache

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from transformers import AutoModel

from mmmem import Frame, Memory, load_settings
from mmmem.backends.hub import fetch, pretrained
from mmmem.backends.int8.drawings import drawn_image
from mmmem.backends.models import shared_patch_encoder
from mmmem.errors import InputError
from mmmem.memory.tracking.patch_memory import Patches, PatchMemory
from mmmem.memory.tracking.window import box_of
from mmmem.perception.tracking import overlap
from mmmem.retrieval.tracking import Seed, follow, tracker_of

WIDTH, HEIGHT, RADIUS, FPS = 320, 180, 14, 10
WALL = 130, 0, 185, HEIGHT


@cache
def backdrop():
    grey = Image.fromarray(drawn_image(5)).convert("L").resize((WIDTH, HEIGHT))
    return Image.blend(grey.convert("RGB"), Image.new("RGB", grey.size, "#b5d0b0"), 0.7)


def scene(*centres, wall=False):
    draw = ImageDraw.Draw(image := backdrop().copy())
    for x, y in centres:
        draw.ellipse([x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS], "#e0301e", "black")
        draw.line([x - 9, y - 9, x + 9, y + 9], "white", 3)
    if wall:
        draw.rectangle(WALL, "#555a66")
    return np.array(image)


def box_at(x, y):
    return tuple(np.divide([x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS], [WIDTH, HEIGHT] * 2))


def followed(images, start, preset="default"):
    with Memory(preset=preset) as memory:
        tracker = tracker_of(memory.models, memory.settings.track)
    tracker.start(images[0], 0, box_at(*start))
    masks = [tracker.follow(image, n / FPS) for n, image in enumerate(images[1:], 1)]
    return [box_at(*start), *(None if each is None else box_of(each) for each in masks)]


@pytest.fixture
def rolling(tmp_path):
    """The ball rolls behind the wall at 1.6 s, and out of the picture by 4.3 s."""
    with av.open(str(path := tmp_path / "ball.mp4"), "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "16"})
        stream.width, stream.height = WIDTH, HEIGHT
        for number in range(55):
            image = scene((40 + 7 * number, 120), wall=True)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path


def test_the_features_are_those_of_transformers():
    name, image = load_settings().track.model, drawn_image(3)[:140, :224]
    pixels = (torch.tensor(image) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    with torch.inference_mode():
        model = pretrained(AutoModel, fetch(name), torch.float32)
        theirs = model(pixels.permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
    ours = shared_patch_encoder(name, "cpu").patches(image).flatten(0, 1)
    assert torch.cosine_similarity(ours, theirs).median() > 0.99


@pytest.mark.parametrize("preset", ["default", "stm", "xmem", "rmem"])
def test_it_is_hidden_behind_a_wall_and_found_beyond_it(preset):
    places = [(40 + 7 * number, 120) for number in range(32)]
    boxes = followed([scene(each, wall=True) for each in places], places[0], preset)
    assert boxes[16:19] == [None] * 3
    assert min(overlap(boxes[n], box_at(*places[n])) for n in (5, 10, 26, 31)) > 0.6


def test_a_twin_that_crosses_its_way_does_not_take_the_track():
    ours = [(60 + 6 * number, 80) for number in range(32)]
    twins = [(250 - 6 * number, 96) for number in range(32)]
    boxes = followed([scene(*both) for both in zip(twins, ours, strict=True)], ours[0])
    assert overlap(boxes[-1], box_at(*ours[-1])) > 0.6


def test_it_is_found_again_anywhere_in_the_picture():
    boxes = followed([scene((50, 50))] * 5 + [scene()] * 20 + [scene((260, 130))] * 7, (50, 50))
    assert boxes[5:25] == [None] * 20 and overlap(boxes[-1], box_at(260, 130)) > 0.6


def test_sam_2_follows_it_and_keeps_no_frames():
    with Memory(preset="sam2") as memory:
        tracker = tracker_of(memory.models, memory.settings.track)
    tracker.start(scene((60, 80)), 0, box_at(60, 80))
    assert overlap(box_of(tracker.follow(scene((75, 84)), 0.1)), box_at(75, 84)) > 0.7
    assert not tracker._session.processed_frames


def patches(*axes):
    return Patches(torch.eye(64)[list(axes)], torch.tensor([1.0, 0.0] * (len(axes) // 2)))


@pytest.mark.parametrize("eviction", ["oldest", "consolidate", "relevance"])
def test_the_memory_has_a_fixed_size_and_all_but_the_fifo_keep_what_is_used(eviction):
    memory, sizes, used = PatchMemory(patches(0, 1), eviction, 3, 4), [], torch.eye(64)[[2] * 4]
    for number in range(1, 30):
        memory.write(patches(2 * number, 2 * number + 1))
        memory.read(used, sensory=patches(62, 63))
        sizes.append(memory.size())
    assert len(set(sizes[10:])) == 1
    assert bool(memory.read(used)[1][0] == 1) == (eviction != "oldest")


def test_the_command_writes_boxes_masks_and_a_video_without_an_ingest(mmmem, rolling, own_cache):
    box = ",".join(map(str, box_at(75, 120)))
    flags = "--at", 0.5, "--box", box, "--before", 3, "--out", "t.mp4", "--masks", "masks"
    track = json.loads(mmmem("track", rolling, *flags, "--json").out)["track"]
    assert [each["time"] for each in track] == pytest.approx(np.arange(5, 31) / FPS)
    assert track[12]["box"] is None and overlap(track[-1]["box"], box_at(250, 120)) > 0.6
    masks = [np.array(Image.open(each)) for each in sorted((rolling.parent / "masks").iterdir())]
    assert [each.any() for each in masks] == [each["box"] is not None for each in track]
    with av.open("t.mp4") as video:
        assert len(list(video.decode(video=0))) == len(track)
    assert not list(own_cache.glob("memories/*"))
    assert "t.mp4 exists" in mmmem("track", rolling, *flags, status=1).err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--box", "10,20,50,90"], "from 0 to 1"),
        (["--box", "0.5,0.1,0.2,0.9"], "is no box"),
        (["--box", "nan,0,1,1"], "is no box"),
        (["a ball", "--box", "0,0,1,1"], "either"),
        ([], "either"),
        (["--box", "0,0,1,1", "--at", "99"], "no frame at that time"),
    ],
)
def test_a_bad_request_gets_one_line(mmmem, rolling, flags, cause):
    (line,) = mmmem("track", rolling, *flags, status=1).err.splitlines()
    assert cause in line


def test_what_is_forgotten_is_not_followed_and_keyframes_stand_in(open_toy, rolling):
    memory = open_toy(overrides={"gate.frame_change": 0, "sampling.fps": 5})
    memory.ingest(rolling)
    memory.forget(after=0.4, before=0.8)
    times = [each.time for each in memory.track(box=box_at(40, 120), before=1)]
    assert times == [0, 0.1, 0.2, 0.3, 0.8, 0.9, 1]
    with pytest.raises(InputError, match="forgotten"):
        memory.track(at=0.5, box=box_at(75, 120))
    rolling.unlink()
    *_, last = points = list(memory.track(box=box_at(40, 120), before=0.3))
    assert len(points) == 2 and overlap(last.box, box_at(54, 120)) > 0.5


def test_a_text_starts_the_track_and_an_absent_one_none(sample_memory):
    with Memory(sample_memory.store.folder, overrides={"track.fps": 2}) as memory:
        seen = [each for each in memory.track("the yellow bus", before=16) if each.box]
        assert list(memory.track("a giraffe", before=16)) == []
    assert len(seen) >= 7 and all(10 <= each.time < 15 for each in seen)
    assert seen[-1].box[0] - seen[0].box[0] == pytest.approx(0.27, abs=0.1)


def test_a_question_follows_the_object_out_of_the_picture(rolling):
    with Memory(preset="fast") as memory:
        memory.ingest(rolling)
        answer = memory.ask("Where did the red ball end up?")
    assert answer.plan.intent == "follow"
    assert answer.answer == "The red ball left the picture by its right edge at 00:04."
    assert answer.evidence[0].box[2] > 0.97 and answer.evidence[0].jpeg


def test_a_bare_file_keeps_what_its_cached_memory_has_forgotten(toy_command, rolling):
    toy_command("forget", rolling, "--after", 1, "--before", 3)
    assert "forgotten" in toy_command("track", rolling, "--at", 2, "--box", "0,0,1,1", status=1).err


def test_a_small_keyframe_seeds_frames_of_another_size_and_time():
    frames = [Frame(n / FPS, scene((40 + 7 * n, 120))) for n in range(3, 14)]
    seed = Seed(0.75, box_at(92, 120), scene((92, 120))[::2, ::2])
    with Memory() as memory:
        points = list(
            follow(frames, "ball", seed, tracker_of(memory.models, memory.settings.track))
        )
    assert min(overlap(points[n].box, box_at(61 + 7 * n, 120)) for n in (3, 5, 10)) > 0.6
