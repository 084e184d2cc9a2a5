import safetensors.torch
import torch
from hypothesis import given, strategies as st

from mmmem import Frame, Hierarchy, load_settings
from mmmem.types import Features
from tests.support import flat

SETTINGS = load_settings(overrides={"spatial.frames": 3, "abstract.slots": 4})
WIDTH = 40
# A scene's number, or None for a frame that the gate held back.
STREAMS = st.lists(st.none() | st.integers(0, 5), max_size=40).map(lambda rest: [0, *rest])


def write(hierarchy, scenes, start=0):
    return [
        hierarchy.write(
            Features(
                Frame(time, flat("red"), 1), None if scene is None else torch.eye(WIDTH)[scene]
            )
        )
        for time, scene in enumerate(scenes, start)
    ]


@given(STREAMS)
def test_bounds_hold_and_weight_is_seconds(scenes):
    hierarchy = Hierarchy(SETTINGS)
    write(hierarchy, scenes)
    slots = hierarchy.slots
    assert len(hierarchy.recent) <= 3
    assert len(slots) <= 4
    assert sum(slot.weight for slot in slots) == len(scenes)
    assert hierarchy.recent[-1].time == len(scenes) - 1
    edges = [edge for slot in slots for span in slot.spans for edge in span[1:]]
    assert (edges[0], edges[-1], edges[1:-1:2]) == (0, len(scenes), edges[2::2])


@given(STREAMS, st.integers(0, 40))
def test_saved_state_goes_on_as_if_unbroken(scenes, cut):
    whole, first, second = (Hierarchy(SETTINGS) for _ in range(3))
    events = write(first, scenes[:cut])
    second.load_state_dict(safetensors.torch.load(safetensors.torch.save(first.state_dict())))
    assert events + write(second, scenes[cut:], cut) == write(whole, scenes)
    for name, tensor in whole.state_dict().items():
        assert torch.equal(second.state_dict()[name], tensor), name


def test_events_are_runs_of_alike_frames_of_bounded_length():
    assert write(Hierarchy(SETTINGS), [0, 0, None, 1, 1, 0]) == [0, 0, 0, 1, 1, 2]
    assert write(Hierarchy(SETTINGS), [0] * 61)[-2:] == [0, 1]


def test_no_slot_swallows_a_long_stream():
    hierarchy = Hierarchy(load_settings(overrides={"abstract.slots": 9}))
    write(hierarchy, [scene for scene in range(WIDTH) for _ in range(10)])
    assert max(slot.weight for slot in hierarchy.slots) <= 100


def test_tokens_keep_their_size_from_reset_on():
    hierarchy = Hierarchy(SETTINGS)
    write(hierarchy, [0, 1])
    tokens = hierarchy.tokens(WIDTH)
    assert tokens.mask.tolist() == [True, True, False, True, True, False, False]
    assert tokens.tier.tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert tokens.time[tokens.mask].tolist() == [0, 1, 0, 1]
    hierarchy.reset()
    assert hierarchy.tokens(WIDTH).features.shape == tokens.features.shape == (7, WIDTH)
    assert not hierarchy.tokens(WIDTH).mask.any()


def test_a_policy_of_the_users_own():
    hierarchy = Hierarchy(SETTINGS, policy=lambda slots, size: list(slots[-size:]))
    write(hierarchy, range(10))
    assert [slot.time for slot in hierarchy.slots] == [6, 7, 8, 9]


def test_each_visit_to_a_fixed_camera_is_an_event_though_the_room_fills_most_of_the_picture():
    room = torch.eye(WIDTH)[0]
    visitor = torch.nn.functional.normalize(room + 0.6 * torch.eye(WIDTH)[1], dim=0)

    def events(times):
        hierarchy = Hierarchy(load_settings(overrides={"episodic.longest_seconds": 1e4}))
        keys = [room, visitor, room, visitor, room]
        frames = (Frame(time, flat("red")) for time in times)
        return [hierarchy.write(each) for each in map(Features, frames, keys)]

    assert events([0, 100, 110, 114, 120]) == [0, 1, 2, 3, 4]
    assert events([0, 1, 2, 3, 4]) == [0] * 5
