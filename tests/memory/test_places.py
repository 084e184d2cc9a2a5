import pytest
import torch
from torch.nn.functional import normalize

from mmmem import Frame, Hierarchy, Pose, load_settings
from mmmem.types import Features
from tests.support import flat

# Alike, as the views of one building are.
VIEWS = normalize(3 + torch.randn(30, 64, generator=torch.Generator().manual_seed(0)))


def walk(hierarchy, views, start=0, metres=None):
    for time, view in enumerate(views, start):
        pose = Pose((metres(time), 0, 1)) if metres else None
        hierarchy.write(Features(Frame(time, flat("red"), 1, pose), VIEWS[view]))
    return hierarchy.places.places("walk", "world")


def test_a_second_lap_adds_visits_and_no_places():
    places = walk(Hierarchy(load_settings("vgm")), [*range(10), *range(10)])
    assert [(place.time, place.visits) for place in places] == [(n, 2) for n in range(10)]
    assert (places[0].neighbours, places[4].neighbours) == ([1, 9], [3, 5])


def test_a_look_alike_far_away_is_another_place():
    assert len(walk(Hierarchy(load_settings()), [*range(5), *range(5)], metres=float)) == 10
    assert walk(Hierarchy(load_settings()), range(5)) == []


@pytest.mark.parametrize(("preset", "stays"), [("memonav", True), ("vgm", False)])
def test_what_a_reader_attends_to_is_not_forgotten(preset, stays):
    hierarchy = Hierarchy(load_settings(preset, overrides={"places.nodes": 5}))
    walk(hierarchy, range(5))
    tokens = hierarchy.tokens(64)
    hierarchy.attend(50.0 * ((tokens.tier == 2) & (tokens.time == 1)))
    places = walk(hierarchy, range(5, 25), start=5)
    assert (len(places), any(place.time == 1 for place in places)) == (5, stays)
    assert all(place.neighbours for place in places)
    assert int((hierarchy.tokens(64).tier == 2).sum()) == 5 + stays  # MemoNav's global node


def test_it_goes_on_from_its_state():
    whole, resumed = (Hierarchy(load_settings("memonav")) for _ in range(2))
    walk(whole, range(8))
    resumed.load_state_dict(whole.state_dict())
    assert walk(whole, [2, 3, 9], 8) == walk(resumed, [2, 3, 9], 8)


def test_a_model_may_write_and_attend_in_inference_mode():
    plain, mixed = (Hierarchy(load_settings("memonav")) for _ in range(2))
    for hierarchy in plain, mixed:
        for time in range(12):
            with torch.inference_mode(hierarchy is mixed and time % 2 == 0):
                walk(hierarchy, [time % 6], start=time)
            hierarchy.attend(torch.ones(64))
    features = mixed.tokens(64).features
    assert torch.equal(features, plain.tokens(64).features)
    assert not features.is_inference()
