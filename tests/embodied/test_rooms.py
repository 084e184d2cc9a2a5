"""A robot looks around two rooms of a house, with the real detector, encoder and planner."""

import json
import math
import re
import sys

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from mmmem import Memory, load_settings
from mmmem.backends.calibration import calibration_path, room_names, thing_names
from mmmem.backends.models import shared_proposer, shared_spatial_planner
from mmmem.backends.planner import SpatialPlanner
from mmmem.backends.search_prompts import query_prompt
from mmmem.embodied.env import HouseEnv
from mmmem.embodied.observations import remember
from mmmem.evaluation.following import route_questions
from mmmem.geometry import looking
from tests.support import ROOT

HOUSE = 1001


def look_around(env, name):
    """Stands where the tour stood in that room, and takes nine views."""
    (room,) = (each for each in env.house.rooms if each.name == name)
    inside = [state.position for state in env.tour_states if room.holds(state.position)]
    middle = min(inside, key=lambda point: math.dist(point[:2], room.box.mean(axis=0)))
    return [looking(middle, math.tau * turn / 9, 0.26) for turn in range(9)]


@pytest.fixture(scope="module")
def env():
    with HouseEnv("object", HOUSE) as env:
        env.reset(seed=0)
        yield env


@pytest.fixture(scope="module")
def folder(env, tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("rooms") / "house.mem", next(env.tour())
    with Memory(folder, preset="robot") as memory:
        for time, pose in enumerate(look_around(env, "living room") + look_around(env, "kitchen")):
            rgb, depth = env.camera.render(pose)
            view = {"rgb": rgb, "depth": depth, "pose": pose.numbers(), "time": [time]}
            remember(memory, first | view, "head")
    return folder


def centre(env, name):
    return next(e.centre for e in env.house.furniture + env.house.objects if e.name == name)


def test_the_commands(env, folder, mmmem, tmp_path):
    rooms = json.loads(mmmem("rooms", folder, "--json").out)["rooms"]
    named = {room["name"]: room for room in rooms}
    assert "stove" in named["kitchen"]["things"] and "sofa" in named["living room"]["things"]
    (stove, *_) = json.loads(mmmem("things", folder, "stove", "--json").out)["things"]
    assert (math.dist(stove["position"][:2], centre(env, "stove")[:2]) < 0.6, stove["room"]) == (
        True,
        "kitchen",
    )
    assert re.search(r"teapot on the \w+ in the kitchen at", mmmem("things", folder).out)
    assert "confidence" in mmmem("locate", folder, "the yellow teapot").out
    assert "not recognised" in mmmem("locate", folder, "a bicycle").err
    assert "through kitchen" in mmmem("route", folder, "the stove").out
    assert "No way" in mmmem("route", folder, "-50,50").err
    mmmem("map", folder)
    assert (tmp_path / "occupancy.pgm").read_bytes().startswith(b"P5")
    assert "is no file" in mmmem("correct-poses", folder, "nothing.txt", status=1).err

    with Memory(folder) as memory:
        chat = memory.chat()
        assert "in the kitchen" in chat.ask("Where did I leave the teapot?").answer
        assert re.search(
            r"here to the teapot is [\d.]+ m: .*go ", chat.ask("How do I get there?").answer
        )
        told = memory.ask("How far is the fridge from the sofa?").answer
        metres = math.dist(centre(env, "refrigerator")[:2], centre(env, "sofa")[:2])
        assert float(re.search(r"([\d.]+) m", told)[1]) == pytest.approx(metres, abs=0.7)
        assert "stove" in memory.ask("Was steht in der Küche?").answer
        assert memory.ask("How far away is the giraffe?").abstained
        assert memory.ask("Is the teapot on the piano?").abstained
        prompts = [query_prompt(name) for name in thing_names()]
        assert calibration_path(memory.models.encoder.identity, prompts).parent.name == "models"
        fresh = memory.models.encoder.encode_texts(prompts[::70])
        assert memory.models.name_embeddings[::70] == pytest.approx(fresh, abs=0.01)


def test_the_proposer_in_int8_agrees_with_fp32(env):
    image, name = (
        env.camera.render(look_around(env, "kitchen")[0])[0],
        load_settings().objects.proposer,
    )
    quick, exact = (shared_proposer(name, each, "cpu").propose(image) for each in ("int8", "fp32"))
    sure = torch.tensor([box for box, score in exact if score > 0.25])
    assert len(sure) and box_iou(sure, torch.tensor([box for box, _ in quick])).amax(1).min() > 0.7


def test_a_route_is_repeated_and_reversed_where_replaying_it_fails():
    with HouseEnv("object", HOUSE, tour=False) as env:
        env.reset(seed=HOUSE * 1000 + 1)
        ((_, reached),) = route_questions(env)
    assert reached == {name: "replaying" not in name for name in reached}


def test_the_spatial_planner_reads_questions_that_were_written_apart(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "scripts"), *sys.path])
    import train_planner

    folder = ROOT / "tests/qa/held_out_spatial_questions"
    examples = list(train_planner.read_examples(folder, SpatialPlanner))
    assert min(train_planner.accuracies(shared_spatial_planner(), examples).values()) >= 0.92


def test_rooms_are_marked_by_things_that_have_names():
    assert {name for things in room_names().values() for name in things} <= set(thing_names())
    assert np.all(np.array(list(thing_names().values())) > 0)
