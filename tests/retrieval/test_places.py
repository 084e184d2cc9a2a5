"""Rooms, routes, relations and corrected poses, in two rooms with a doorway between them."""

import json
import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import yaml
from PIL import Image, ImageColor

from mmmem import PlacePlan, Pose, QuestionPlan
from mmmem.errors import InputError
from mmmem.geometry import looking, moved_pose, rotation, turning
from tests.boxes import draw_boxes
from tests.room import GREY, HEIGHT, LENS, SHELL, WIDTH
from tests.support import ColourEncoder, flat

WALL = [((-0.05, -3, 0), (0.05, 1, 2.5), GREY), ((-0.05, 2, 0), (0.05, 3, 2.5), GREY)]
THINGS = {
    "red": ((-2.2, -2.2, 0), (-1.8, -1.8, 0.4)),
    "blue": ((1.4, -2.8, 0), (2.6, -2.2, 0.5)),
    "yellow": ((1.85, -2.55, 0.5), (2.15, -2.25, 0.8)),
    "lime": ((2.4, 2.4, 0), (2.8, 2.8, 0.4)),
}
STOPS = (-1.5, 0), (-1.2, 1.5), (1.2, 1.5), (1.6, -0.6)
TOUR = [looking((*xy, 1.1), math.tau * n / 12, 0.35) for xy in STOPS for n in range(12)]


class ColourBoxes:
    """A proposer that boxes each colour."""

    def propose(self, image):
        for colour in THINGS:
            rows, columns = np.nonzero((image == ImageColor.getrgb(colour)).all(axis=2))
            if len(rows) > 30:
                edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                yield tuple(np.divide(edges, [WIDTH, HEIGHT] * 2).tolist()), 0.9


class MainColour(ColourEncoder):
    """Goes by the commonest colour but grey."""

    def encode_pictures(self, pictures):
        def main(picture):
            counts = {c: (picture == ImageColor.getrgb(c)).all(axis=2).mean() for c in THINGS}
            return flat(max(counts, key=counts.get)) if max(counts.values()) > 0.3 else picture

        return super().encode_pictures(list(map(main, pictures)))


@cache
def drawn(pose, things):
    boxes = [*SHELL, *WALL, *((*box, ImageColor.getrgb(colour)) for colour, box in things)]
    return draw_boxes(boxes, pose.position, rotation(pose), LENS.fx, HEIGHT, WIDTH)


def show(memory, things=THINGS, poses=TOUR, believed=None, start=0, source="head"):
    for time, (pose, told) in enumerate(zip(poses, believed or poses, strict=True), start):
        image, depth = drawn(pose, tuple(things.items()))
        memory.observe(image, time, source, pose=told, depth=depth, intrinsics=LENS)
    memory.flush()


@pytest.fixture
def empty(open_toy, tmp_path):
    memory = open_toy(tmp_path / "m", "robot", encoder=MainColour())
    memory.models.proposer = ColourBoxes()
    # These models know no words, so nothing resembles a name or a room.
    memory.models.name_embeddings = np.zeros_like(memory.models.name_embeddings)
    memory.models.room_embeddings = -np.ones_like(memory.models.room_embeddings)
    return memory


@pytest.fixture
def memory(empty):
    show(empty)
    return empty


def asked(memory, relation, subjects=(), landmarks=(), options=None, is_check=False):
    plan = QuestionPlan(place=PlacePlan(relation, subjects, landmarks, is_check))
    return memory.ask("A question?", options, plan=plan)


def test_things_that_touch_are_apart_and_each_is_one_instance(memory):
    for colour, (low, high) in THINGS.items():
        *others, found = sorted(memory.things(colour), key=lambda each: each.size)
        assert not others or colour == "blue"  # one of its boxes is mostly what stands on it
        assert np.allclose(found.position, np.clip(found.position, low, high), atol=0.05)
        assert (found.confidence > 0.9, found.evidence.jpeg[:2]) == (True, b"\xff\xd8")
    assert memory.things("cyan") == []


def test_a_doorway_divides_two_rooms(memory):
    one, other = memory.rooms()
    assert sorted(round(room.centre[0] * 2 / 3) for room in (one, other)) == [-1, 1]
    assert (one.neighbours, other.neighbours) == ([other.name], [one.name])
    assert all(10 < room.area < 18 for room in (one, other))
    assert memory.things("red")[0].room != memory.things("blue")[0].room
    assert memory.things("lime")[0].room == memory.things("blue")[0].room


def test_a_route_goes_through_the_doorway_and_clear_of_the_walls(memory):
    route = memory.route("red")
    assert route.waypoints[0] == STOPS[-1]
    assert math.dist(route.waypoints[-1], (-2, -2)) < 0.9
    assert (len(route.rooms), 6 < route.metres < 8.5) == (2, True)
    points = np.concatenate([np.linspace(*leg, 200) for leg in pairwise(route.waypoints)])
    at_the_wall = points[abs(points[:, 0]) < 0.1, 1]
    assert at_the_wall.min() > 1.15 and at_the_wall.max() < 1.85
    back = memory.route(STOPS[-1], memory.locate("red"))
    assert back.metres == pytest.approx(route.metres, abs=1)
    assert memory.route("red", radius=0.7) is None or memory.route("red", radius=0.7).metres < 5
    assert (memory.route("cyan"), memory.route((40, 40))) == (None, None)


@pytest.mark.parametrize("goal", [(1,), (1, math.nan), object(), "", Pose((0, 0, 0), world="b")])
def test_a_wrong_goal(memory, goal):
    with pytest.raises(InputError):
        memory.route(goal)


def test_a_landmark_in_the_words_is_judged_by_geometry(empty):
    show(empty)
    assert empty.locate("yellow on the blue").position[2] > 0.5
    odds = [empty.locate(f"red {where}", always=True).confidence for where in ("", "on the blue")]
    assert odds[0] >= odds[1]


@pytest.mark.parametrize(
    ("question", "options", "answer"),
    [
        (("on", (), ("blue",)), ["red", "yellow", "lime"], "yellow"),
        (("under", (), ("yellow",)), ["red", "lime", "blue"], "blue"),
        (("nearest", (), ("yellow",)), ["lime", "red"], "red"),
        (("farthest", (), ("red",)), ["lime", "blue"], "lime"),
        (("distance", ("red",), ("lime",)), ["2 m", "21 feet", "12 metres"], "21 feet"),
        (("where", ("yellow",), ()), ["on the red", "on the blue"], "on the blue"),
        (("rooms", (), ()), ["one", "two", "three"], "two"),
    ],
)
def test_options_are_chosen_by_geometry(memory, question, options, answer):
    assert asked(memory, *question, options).answer == answer
    assert memory.models.video_llm.prompts == []


def test_open_answers_state_what_was_measured(memory):
    far = asked(memory, "distance", ("the red",), ("blue",))
    straight, walked = (float(word) for word in far.answer.split() if word[0].isdigit())
    assert (3.6 < straight < 4.3, walked > 7, len(far.evidence)) == (True, True, 2)
    assert "turn" in asked(memory, "route", ("red",)).answer
    assert asked(memory, "on", ("yellow",), ("blue",), is_check=True).answer.startswith("Yes")
    assert asked(memory, "on", ("red",), ("blue",), is_check=True).answer.startswith("No")
    unknown = asked(memory, "distance", ("cyan",), ("blue",))
    assert (unknown.abstained, unknown.evidence) == (True, [])


def test_a_flat_thing_that_was_taken_is_gone(empty):
    sheet = {"red": ((-2.2, -1.6, 0), (-1.7, -1.1, 0.01))}
    show(empty, sheet, TOUR[:12] * 2)
    show(empty, sheet, TOUR[:12], start=100)
    assert empty.locate("red").position[2] < 0.05
    show(empty, {}, TOUR[:12] * 2, start=200)
    assert empty.locate("red") is None


def drifted(pose, share):
    transform = np.eye(4)
    transform[:2, :2], transform[:2, 3] = turning(0.35 * share), (0.8 * share, -0.5 * share)
    return moved_pose(pose, transform)


DRIFTED = [drifted(pose, number / len(TOUR)) for number, pose in enumerate(TOUR)]


def wrong_cells(known):
    """The occupied cells that are far from every wall and thing."""
    points = (np.argwhere(known.cells > 0) + 0.5) * known.cell + known.corner
    boxes = [box[:2] for box in [*SHELL[1:], *WALL, *THINGS.values()]]
    away = [np.linalg.norm(points - points.clip(a[:2], b[:2]), axis=1) for a, b in boxes]
    return int((np.min(away, axis=0) > 0.2).sum())


@pytest.mark.parametrize("origin", [None, 0, 4321.5])
def test_things_map_and_frames_follow_corrected_poses(empty, open_toy, tmp_path, origin):
    show(empty, believed=DRIFTED)
    assert math.dist(empty.locate("yellow").position[:2], (2, -2.3)) > 0.6
    assert wrong_cells(empty.map()) > 100
    poses = dict(enumerate(TOUR))
    if origin is not None:
        rows = [[origin + time, *pose.numbers()] for time, pose in poses.items()]
        np.savetxt(poses := tmp_path / "poses.txt", rows)
    for _ in range(2):  # a second correction changes nothing
        empty.correct_poses(poses)
        (yellow,) = empty.things("yellow")
        assert math.dist(yellow.position[:2], (2, -2.3)) < 0.25
        assert wrong_cells(empty.map()) == 0
    assert len(empty.rooms()) == 2
    seen = [place.pose.position[:2] for place in empty.places()] + [empty.route("red").waypoints[0]]
    seen += [each.pose.position[:2] for each in empty.search("blue", always=True)]
    assert all(min(math.dist(each, stop) for stop in STOPS) < 0.01 for each in seen)
    show(empty, start=100)
    assert (len(empty.things("yellow")), empty.check()) == (1, [])


def test_a_correction_spares_other_streams_and_what_came_before_it(empty):
    show(empty, poses=TOUR[:12], source="other")
    show(empty, poses=TOUR[12:], believed=TOUR[12:24] + DRIFTED[24:])
    red = empty.locate("red").position
    with pytest.raises(InputError, match="name the source"):
        empty.correct_poses(dict(enumerate(TOUR[24:], 12)))
    empty.correct_poses(dict(enumerate(TOUR[24:], 12)), "head")
    assert (empty.locate("red").position, wrong_cells(empty.map())) == (red, 0)


def test_a_map_without_its_scans_is_not_lost_by_a_correction(memory):
    before = memory.map().cells
    memory.store.database.run("DELETE FROM scans")
    memory.correct_poses(dict(enumerate(TOUR)))
    assert np.array_equal(memory.map().cells, before)


@pytest.mark.parametrize(
    "poses",
    [{}, [TOUR[0]], {0: (1, 2, 3)}, {time: Pose(pose.position) for time, pose in enumerate(TOUR)}],
)
def test_poses_that_are_not_its_path_change_nothing(memory, poses):
    before = memory.locate("red")
    with pytest.raises(InputError, match="poses"):
        memory.correct_poses(poses)
    assert memory.locate("red") == before


def test_what_is_forgotten_does_not_come_back_with_a_correction(memory):
    memory.forget(after=0, before=47)
    memory.observe(np.zeros((8, 8, 3), np.uint8), 60, "head", pose=TOUR[0])
    memory.correct_poses({60: TOUR[1]})
    assert (memory.map(), memory.things()) == (None, [])


def test_the_map_for_ros_has_its_origin_at_the_lower_left(memory, tmp_path):
    memory.save_map(tmp_path / "my map: 1.yaml")
    about = yaml.safe_load((tmp_path / "my map: 1.yaml").read_text())
    image = np.array(Image.open(tmp_path / about["image"]))

    def occupancy(x, y):
        column, row = (np.subtract((x, y), about["origin"][:2]) / about["resolution"]).astype(int)
        return (255 - int(image[-1 - row, column])) / 255

    assert occupancy(2.45, 2.45) > about["occupied_thresh"]
    assert occupancy(-2.45, 2.45) < about["free_thresh"] < occupancy(-3.15, 0) < 0.5
    with pytest.raises(InputError, match=r"\.yaml"):
        memory.save_map(tmp_path / "map.png")


def test_the_tools_and_the_plan_as_json(memory):
    tools = memory.tools()
    assert tools.call("things", {"text": "yellow"}).result["total"] == 1
    assert json.loads(tools.call("route", {"goal": "red"}).text())["route"]["metres"] > 6
    first = asked(memory, "where", ("red",))
    assert memory.ask("Again?", plan=json.dumps(first.plan.to_json())).answer == first.answer


def test_a_correction_keeps_a_door_that_was_opened_and_a_box_that_came(empty):
    door, box = ((-0.05, 1, 0), (0.05, 2, 2)), ((-2.1, 2.1, 0), (-1.9, 2.3, 0.3))
    show(empty, {"red": door}, TOUR[12:24])
    show(empty, {}, TOUR[12:24] * 3, start=20)
    show(empty, {"lime": box}, TOUR[12:24], start=60)
    before = empty.map().cells
    empty.correct_poses({0: TOUR[12]})
    assert np.array_equal(empty.map().cells > 0, before > 0)


def test_a_straight_run_with_the_logs_own_stamps_is_not_shifted(empty, tmp_path):
    poses = [looking((-2, y / 4 - 2.5, 1.1), math.pi / 2, 0.35) for y in range(20)]
    show(empty, poses=poses)
    np.savetxt(tmp_path / "poses.txt", [[4 + t, *pose.numbers()] for t, pose in enumerate(poses)])
    before = empty.map().cells
    empty.correct_poses(tmp_path / "poses.txt")
    assert np.array_equal(empty.map().cells, before)
    on_its_side = np.eye(4)[[0, 2, 1, 3]] * [[1], [-1], [1], [1]]
    with pytest.raises(InputError, match="z up"):
        empty.correct_poses({t: moved_pose(pose, on_its_side) for t, pose in enumerate(poses)})


def test_no_route_leads_through_a_shut_door(empty):
    show(empty, THINGS | {"cyan": ((-0.05, 1, 0), (0.05, 2, 2))}, TOUR[:12])
    show(empty, THINGS | {"cyan": ((-0.05, 1, 0), (0.05, 2, 2))}, TOUR[36:], source="other")
    assert empty.route("blue") and empty.route((1, -1))
    assert (empty.route("red"), empty.route((-0.4, 0)), empty.route("blue", (-0.4, 0))) == (
        None,
    ) * 3


def test_the_nearest_room_is_another_and_a_thing_of_another_world_is_not_denied(memory):
    rooms = [each.name for each in memory.rooms()]
    assert f"is the {rooms[0]}," in asked(memory, "nearest", ("room",), (rooms[1],)).answer
    elsewhere = [Pose(pose.position, pose.quaternion, "next door") for pose in TOUR]
    show(memory, {"lime": THINGS["lime"]}, believed=elsewhere, source="other")
    assert "not seen" not in asked(memory, "where", ("red",)).answer


def test_things_are_forgotten_although_their_keyframes_were_evicted(memory):
    memory.store.database.run("DELETE FROM keyframes WHERE time < 24")
    memory.forget(after=0, before=20)
    assert memory.things("red") == []


def test_only_what_drift_made_seem_gone_comes_back(empty):
    shifted = [Pose(np.add(pose.position, (0.8, 0, 0)), pose.quaternion) for pose in TOUR[:12]]
    show(empty, poses=TOUR[36:])
    show(empty, {"red": THINGS["red"]}, TOUR[36:] * 2 + TOUR[:12], start=12)
    empty.models.proposer.propose = lambda image: []
    show(empty, {"red": THINGS["red"]}, TOUR[:12] * 2, shifted * 2, start=48)
    assert (empty.locate("red"), empty.locate("yellow")) == (None, None)
    empty.correct_poses(dict(enumerate(TOUR[36:] * 3 + TOUR[:12] * 3)))
    assert empty.locate("red") and empty.locate("yellow") is None
