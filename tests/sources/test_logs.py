"""Logs that are written here, of a robot that turns in a room with a red cube at 2, 0."""

import io
import math
import struct
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from mmmem import LogOptions
from mmmem.errors import SourceError
from mmmem.geometry import looking, rotation
from mmmem.sources.logs.trajectory import read_poses
from tests.room import HEIGHT, LENS, WIDTH, view
from tests.support import flat

EPOCH, FRAMES = 1_780_000_000, 12
MOUNT = looking((0.1, 0, 1), 0, 0.25)
BASELINE = 0.3


def base_at(time):
    return np.array([0.1 * time, 0, 0]), Rotation.from_euler("z", 0.2 * time - 0.5)


def camera_at(time):
    position, turn = base_at(time)
    return looking(position + turn.apply(MOUNT.position), turn.as_rotvec()[2], 0.25)


def encoded(array, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind)
    return file.getvalue()


class Recorder:
    def __init__(self, path):
        self.is_ros1 = path.suffix == ".bag"
        self.types = get_typestore(Stores.ROS1_NOETIC if self.is_ros1 else Stores.LATEST)
        if self.is_ros1:
            definition = "geometry_msgs/TransformStamped[] transforms"
            self.types.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))
            self.writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin["MCAP" if "mcap" in path.name else "SQLITE3"]
            self.writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        self.connections = {}

    def build(self, name, given):
        """Fields that are not given are empty."""
        values = {}
        for field, (node, detail) in self.types.fielddefs[name][1]:
            value = given.get(field.lower())
            if node.name == "NAME":
                value = self.build(detail, value or {})
            elif node.name == "BASE":
                value = value or ("" if detail[0] == "string" else 0)
            elif detail[0][0].name == "NAME":
                value = [self.build(detail[0][1], each) for each in value]
            elif value is None:
                value = np.zeros(detail[1])
            values[field] = value
        return self.types.types[name](**values)

    def record(self, topic, kind, time, **fields):
        name = kind.replace("/", "/msg/")
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, name, typestore=self.types)
        write = self.types.serialize_ros1 if self.is_ros1 else self.types.serialize_cdr
        late = 0.4 if "color" in topic else 0  # only the stamps tell when a picture was taken
        content = write(self.build(name, fields), name)
        self.writer.write(self.connections[topic], int((EPOCH + time + late) * 1e9), content)


def header(time, frame):
    stamp = {"sec": EPOCH + int(time), "nanosec": round(time % 1 * 1e9)}
    return {"stamp": stamp, "frame_id": frame}


def named(numbers):
    return dict(zip("xyzw", map(float, numbers), strict=False))


def link(time, parent, child, position, quaternion=(0, 0, 0, 1)):
    transform = {"translation": named(position), "rotation": named(quaternion)}
    return {"header": header(time, parent), "child_frame_id": child, "transform": transform}


def record_image(bag, topic, time, frame, pixels, encoding):
    size = {"height": HEIGHT, "width": WIDTH, "header": header(time, frame)}
    matrix = np.array([LENS.fx, 0, LENS.cx, 0, LENS.fy, LENS.cy, 0, 0, 1])
    bag.record(f"{topic}/camera_info", "sensor_msgs/CameraInfo", time, k=matrix, **size)
    if isinstance(pixels, bytes):
        data = np.frombuffer(pixels, np.uint8)
        bag.record(
            f"{topic}/compressed",
            "sensor_msgs/CompressedImage",
            time,
            format=encoding,
            data=data,
            **size,
        )
    else:
        rows = np.pad(
            np.ascontiguousarray(pixels).view(np.uint8).reshape(HEIGHT, -1), [(0, 0), (0, 8)]
        )
        bag.record(
            f"{topic}/raw",
            "sensor_msgs/Image",
            time,
            encoding=encoding,
            step=rows.shape[1],
            data=rows.ravel(),
            **size,
        )


def write_bag(
    path, poses="tf", depth="16UC1", aligned=True, cameras=("/color",), pose_times=None, mounts=2
):
    bag = Recorder(path)
    with bag.writer:
        fixed = [
            link(0, "base_link", "optical", MOUNT.position, MOUNT.quaternion),
            link(0, "optical", "depth_optical", (BASELINE, 0, 0)),
        ]
        bag.record("/tf_static", "tf2_msgs/TFMessage", 0, transforms=fixed[:mounts])
        for time in np.arange(0, FRAMES / 2, 0.3) if pose_times is None else pose_times:
            position, turn = base_at(time)
            if poses == "tf":
                moving = [link(time, "/odom", "base_link", position, turn.as_quat())]
                bag.record("/tf", "tf2_msgs/TFMessage", time, transforms=moving)
            else:
                pose = {"pose": {"position": named(position), "orientation": named(turn.as_quat())}}
                fields = {
                    "header": header(time, "odom"),
                    "child_frame_id": "base_link",
                    "pose": pose,
                }
                bag.record("/odom", "nav_msgs/Odometry", time, **fields)
        for time in np.arange(FRAMES) / 2:
            picture, metres = view({"red": (2, 0)}, pose := camera_at(time))
            if not aligned:
                beside = tuple(pose.position + BASELINE * rotation(pose)[:, 0])
                _, metres = view({"red": (2, 0)}, replace(pose, position=beside))
            millimetres = (1000 * metres).astype(np.uint16)
            inverse = np.where(metres > 0, 10100 / metres.clip(0.2) - 1009, 0).astype(np.uint16)
            forms = {
                "16UC1": millimetres,
                "32FC1": metres,
                "16UC1; compressedDepth png": bytes(12) + encoded(millimetres),
                "32FC1; compressedDepth": struct.pack("<iff", 0, 10100, -1009) + encoded(inverse),
            }
            record_image(
                bag, "/depth", time, "optical" if aligned else "depth_optical", forms[depth], depth
            )
            colour = (
                (encoded(picture, "JPEG"), "bgr8; jpeg compressed bgr8")
                if ";" in depth
                else (picture[..., ::-1], "bgr8")
            )
            for camera in cameras:
                record_image(bag, camera, time, "optical", *colour)
    return path


def assert_finds_the_cube(memory):
    found = memory.locate("red")
    assert math.dist(found.position, (1.8, 0, 0.25)) < 0.15
    assert np.allclose(found.seen_from.position, camera_at(found.evidence.time).position, atol=0.01)
    assert memory.info().streams[0].started_at.startswith("2026-05")


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("run.bag", {}),
        ("run.bag", {"poses": "odometry", "depth": "32FC1; compressedDepth"}),
        ("sqlite", {"depth": "16UC1; compressedDepth png"}),
        ("sqlite", {"aligned": False}),
        ("mcap", {"poses": "odometry", "depth": "32FC1"}),
    ],
)
def test_bags(open_toy, tmp_path, name, how):
    memory, path = open_toy(preset="robot"), write_bag(tmp_path / name, **how)
    assert (
        memory.ingest(next(path.glob("*.mcap")) if name == "mcap" else tmp_path).frames_seen
        == FRAMES
    )
    assert_finds_the_cube(memory)


def test_two_runs_share_a_world_only_when_told_to(open_toy, tmp_path):
    write_bag(tmp_path / "a.bag")
    write_bag(tmp_path / "b.bag", depth="32FC1")
    assert open_toy().ingest(tmp_path).things == 2
    assert open_toy().ingest(tmp_path, log=LogOptions(world="lab")).things == 1


@pytest.mark.parametrize(
    ("how", "cause", "way_out"),
    [
        (
            {"cameras": ["/a/color", "/b/color"]},
            "/a/color/raw, /b/color/raw; choose with --image-topic",
            {"image_topic": "b/color/raw"},
        ),
        (
            {"aligned": False, "mounts": 1},
            "not aligned.*depth_optical to optical",
            {"depth_topic": "none"},
        ),
        ({"pose_times": [-100, -99]}, "poses run from 1779999900.0", {"pose_topic": "none"}),
    ],
)
def test_a_bag_that_needs_a_choice_names_it(open_toy, tmp_path, how, cause, way_out):
    path = write_bag(tmp_path / "run.bag", **how)
    with pytest.raises(SourceError, match=cause):
        open_toy().ingest(path)
    assert open_toy().ingest(path, log=LogOptions(**way_out)).frames_seen


def test_a_gap_in_the_poses_is_named_and_its_frames_are_kept(open_toy, tmp_path, caplog):
    path = write_bag(tmp_path / "run.bag", pose_times=[0, 1, 4.5, 5.5])
    assert open_toy(preset="robot").ingest(path).frames_seen == FRAMES
    assert "no poses from 1.5 to 4.0 s" in caplog.text


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
def test_a_broken_bag(open_toy, tmp_path, name):
    (tmp_path / name).write_bytes(b"not a bag" * 50)
    with pytest.raises(SourceError, match="cannot read the bag"):
        open_toy().ingest(tmp_path / name)


def write_poses(path, times, origin=0):
    rows = ([origin + time, *camera_at(time).numbers()] for time in times)
    path.write_text(
        "# timestamp tx ty tz qx qy qz qw\n" + "\n".join(" ".join(map(str, row)) for row in rows)
    )
    return path


def test_a_tum_folder(open_toy, tmp_path):
    write_poses(tmp_path / "groundtruth.txt", np.arange(0, 6, 0.1).tolist(), EPOCH)
    for number, name in enumerate(["rgb", "depth"]):
        (tmp_path / name).mkdir()
        lines = ["# timestamp filename"]
        for time in np.arange(FRAMES) / 2:
            pixels = view({"red": (2, 0)}, camera_at(time))[number]
            file = f"{name}/{EPOCH + time + number / 100:.6f}.png"
            (tmp_path / file).write_bytes(
                encoded((5000 * pixels).astype(np.uint16) if number else pixels)
            )
            lines.append(f"{file[len(name) + 1 : -4]} {file}")
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
    with pytest.raises(SourceError, match="--intrinsics"):
        open_toy().ingest(tmp_path)
    memory = open_toy(preset="robot")
    memory.ingest(tmp_path, log=LogOptions(intrinsics=LENS))
    assert_finds_the_cube(memory)


@pytest.mark.parametrize("origin", [0, EPOCH])
def test_a_video_with_a_pose_file(open_toy, tmp_path, colours, origin):
    memory = open_toy()
    memory.ingest(colours, log=LogOptions(write_poses(tmp_path / "poses.txt", range(46), origin)))
    assert memory.locate("lime").seen_from.position == pytest.approx(camera_at(10).position)
    with pytest.raises(SourceError, match=r"0\.0 to 9\.0 s and the frames from 0\.0 to 45"):
        memory.ingest(colours, log=LogOptions(write_poses(tmp_path / "few.txt", range(10), origin)))


def test_pictures_with_a_pose_for_each(open_toy, tmp_path):
    for number, colour in enumerate(["red", "blue", "lime"], 9):
        Image.fromarray(flat(colour)).save(tmp_path / f"{number}.png")
    memory = open_toy()
    memory.ingest(tmp_path, log=LogOptions(write_poses(tmp_path / "poses.txt", [1, 3, 4])))
    assert memory.locate("blue").seen_from.position == pytest.approx(camera_at(3).position)
    with pytest.raises(SourceError, match=r"3 images and .* 2 poses"):
        memory.ingest(tmp_path, log=LogOptions(write_poses(tmp_path / "poses.txt", [1, 3])))


@pytest.mark.parametrize(
    "text",
    [
        "0.5 1.5 2 3 0 0 0 1\n",
        "\ufeffTime,TX,TY,TZ,QX,QY,QZ,QW\r\n\r\n0.5, 1.5, 2, 3, 0, 0, 0, 1\r\n,,,,,,,\r\n",
        "time;x;y;z;qw;qx;qy;qz\n0,5;1,5;2;3;1;0;0;0",
        "# format: timestamp [s] tx ty tz qw qx qy qz\n0.5 1.5 2 3 1 0 0 0",
        "#time,p_R_x [m],p_R_y [m],p_R_z [m],q_RS_w,q_RS_x,q_RS_y,q_RS_z\n.5,1.5,2,3,1,0,0,0",
        "x y z qx qy qz qw time\n1.5 2 3 0 0 0 1 0.5",
    ],
)
def test_pose_files_as_people_save_them(tmp_path, text):
    (tmp_path / "poses").write_bytes(text.encode())
    assert read_poses(tmp_path / "poses").at(0.5)[:3].tolist() == [
        [1, 0, 0, 1.5],
        [0, 1, 0, 2],
        [0, 0, 1, 3],
    ]


@pytest.mark.parametrize(
    "line", ["0 1 2 3", "0 1 2 3 0 0 0 0", "0 nan 2 3 0 0 0 1", "0 1 2 3 0 0 0 1 9"]
)
def test_a_wrong_pose_names_its_line(tmp_path, line):
    (tmp_path / "poses").write_text(f"# poses\n{line}")
    with pytest.raises(SourceError, match="line 2"):
        read_poses(tmp_path / "poses")


def test_poses_in_nanoseconds_are_converted_and_frame_numbers_refused(open_toy, tmp_path, colours):
    (tmp_path / "poses").write_text(f"{EPOCH}500000000 1 2 3 0 0 0 1")
    assert read_poses(tmp_path / "poses").times[0] == pytest.approx(EPOCH + 0.5, abs=1e-3)
    with pytest.raises(SourceError, match="give their times in seconds"):
        open_toy().ingest(colours, log=LogOptions(write_poses(tmp_path / "poses", range(225))))


def write_tf_bag(path, camera_frame, parents=("odom",)):
    bag = Recorder(path)
    with bag.writer:
        for time in np.arange(4.0):
            links = [link(time, parents[0], "base_link", (time, 0, 1))]
            links += [
                link(time + 0.1, each, "base_link", (50, 0, 1)) for each in parents[1:] if time
            ]
            bag.record("/tf", "tf2_msgs/TFMessage", time, transforms=links)
            record_image(bag, "/color", time, camera_frame, flat("red", HEIGHT, WIDTH), "rgb8")
    return path


def test_a_body_frame_looks_along_x_and_a_second_parent_is_left_out(open_toy, tmp_path, caplog):
    (memory := open_toy()).ingest(write_tf_bag(tmp_path / "a.bag", "base_link", ["odom", "mocap"]))
    pose = memory.ask("What is happening now?").evidence[-1].pose
    assert pose.position == pytest.approx((3, 0, 1))
    assert rotation(pose)[:, 2] == pytest.approx([1, 0, 0])
    assert "points up" in caplog.text
    assert "only odom is used" in caplog.text


def test_a_camera_outside_the_tree_is_named(open_toy, tmp_path, caplog):
    assert open_toy().ingest(write_tf_bag(tmp_path / "a.bag", "usb_cam")).streams[0].world is None
    assert "'usb_cam' to base_link" in caplog.text
