"""Logs and data sets as other programs write them."""

import base64
import json
import math
from types import SimpleNamespace

import av
import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from PIL import Image
from pyarrow import Table, parquet
from scipy.spatial.transform import Rotation

from mmmem import LogOptions
from mmmem.errors import InputError, SourceError
from mmmem.geometry import looking, rotation
from mmmem.sources.logs.ros_images import image_of, intrinsics_of, is_depth
from mmmem.sources.logs.trajectory import read_poses
from tests.room import HEIGHT, LENS, WIDTH, view
from tests.sources.test_logs import (
    EPOCH,
    FRAMES,
    assert_finds_the_cube,
    camera_at,
    encoded,
    named,
    write_bag,
)
from tests.support import flat, found, write_video

SCENES = ["red"] * 20 + ["lime"] * 20 + ["blue"] * 20


def write_mcap(path, messages, **options):
    """Each message is a topic, a schema's name, its encoding and data, a time and its content."""
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        (writer := Writer(file, **options)).start()
        channels = {}
        for topic, (name, encoding, definition), time, content in messages:
            if topic not in channels:
                kind = {"jsonschema": "json", "ros2msg": "cdr"}.get(encoding, encoding)
                schema = writer.register_schema(name, encoding, definition)
                channels[topic] = writer.register_channel(topic, kind, schema)
            writer.add_message(channels[topic], round(time * 1e9), content, 0)
        writer.finish()
    return path


def foxglove(topic, kind, time, stamp=None, **fields):
    stamp = EPOCH + time if stamp is None else stamp
    fields |= {"timestamp": {"sec": int(stamp), "nsec": round(stamp % 1 * 1e9)}}
    text = json.dumps(fields, default=lambda data: base64.b64encode(data).decode())
    return topic, (f"foxglove.{kind}", "jsonschema", b"{}"), EPOCH + time, text.encode()


def jpegs(stamp_of=lambda time: None):
    for number, colour in enumerate(SCENES):
        image = {"frame_id": "eye", "format": "jpeg", "data": encoded(flat(colour), "JPEG")}
        yield foxglove("/eye", "CompressedImage", number / 10, stamp_of(number / 10), **image)


def assert_has_the_scenes(memory, path, last="blue"):
    (stream,) = memory.ingest(path).streams
    assert found(memory, "lime")[0][1:3] == (2, 4)
    assert found(memory, last)
    return stream


@pytest.mark.parametrize(
    "stamp_of",
    [
        lambda t: None,
        lambda t: 0,
        lambda t: t and 500 + t,
        lambda t: 77.0,
        lambda t: 500 + t - 100 * (t > 1.5),
        lambda t: 5 + t + EPOCH * (t > 1.5),
    ],
)
def test_the_logs_own_times_stand_in_for_stamps_that_are_not_set(open_toy, tmp_path, stamp_of):
    assert_has_the_scenes(open_toy(), write_mcap(tmp_path / "a.mcap", jpegs(stamp_of)))


def test_video_in_messages_that_begin_between_key_frames(open_toy, tmp_path):
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt = 64, 36, "yuv420p"
    codec.options = {"tune": "zerolatency", "g": "5", "sc_threshold": "0"}
    frames = (av.VideoFrame.from_ndarray(flat(colour)) for colour in ["red"] * 5 + SCENES)
    packets = [bytes(packet) for frame in frames for packet in codec.encode(frame)][5:]
    messages = [
        foxglove("/eye", "CompressedVideo", n / 10, frame_id="eye", format="h264", data=packet)
        for n, packet in enumerate([packets[1], *packets[1:]])
    ]
    assert_has_the_scenes(open_toy(), write_mcap(tmp_path / "a.mcap", messages))


def test_protobuf(open_toy, tmp_path):
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

    files = descriptor_pb2.FileDescriptorSet()
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    own = files.file.add(name="a.proto", package="foxglove", dependency=[files.file[0].name])
    kind = own.message_type.add(name="CompressedImage")
    kind.field.add(name="timestamp", number=1, type=11, type_name=".google.protobuf.Timestamp")
    for number, (name, code) in enumerate({"data": 12, "format": 9, "frame_id": 9}.items(), 2):
        kind.field.add(name=name, number=number, type=code)
    pool = descriptor_pool.DescriptorPool()
    for each in files.file:
        pool.Add(each)
    make = message_factory.GetMessageClass(pool.FindMessageTypeByName("foxglove.CompressedImage"))
    schema = "foxglove.CompressedImage", "protobuf", files.SerializeToString()
    messages = [
        ("/eye", schema, n / 10, make(data=encoded(flat(c)), format="png").SerializeToString())
        for n, c in enumerate(SCENES)
    ]
    assert_has_the_scenes(open_toy(), write_mcap(tmp_path / "a.mcap", messages))


def test_foxgloves_depth_calibration_and_transforms(open_toy, tmp_path):
    messages = []
    for time in (np.arange(FRAMES) / 2).tolist():
        image, metres = view({"red": (2, 0)}, pose := camera_at(time))
        frame = {"frame_id": "optical", "width": WIDTH, "height": HEIGHT}
        matrix = [LENS.fx, 0, LENS.cx, 0, LENS.fy, LENS.cy, 0, 0, 1]
        place = {"translation": named(pose.position), "rotation": named(pose.quaternion)}
        place |= {"parent_frame_id": "map", "child_frame_id": "optical"}
        messages.append(foxglove("/info", "CameraCalibration", time, K=matrix, **frame))
        messages.append(foxglove("/tf", "FrameTransform", time, **place))
        for topic, encoding, pixels in ("/eye", "rgb8", image), ("/depth", "32FC1", metres):
            raw = {"encoding": encoding, "step": pixels[0].nbytes, "data": pixels.tobytes()}
            messages.append(foxglove(topic, "RawImage", time, **frame, **raw))
    (memory := open_toy(preset="robot")).ingest(write_mcap(tmp_path / "a.mcap", messages))
    assert_finds_the_cube(memory)


def test_messages_that_are_compressed_one_by_one(open_toy, tmp_path):
    with next(write_bag(tmp_path / "mcap").glob("*.mcap")).open("rb") as file:
        messages = [
            (c.topic, (s.name, s.encoding, s.data), m.log_time / 1e9, zstandard.compress(m.data))
            for s, c, m in make_reader(file).iter_messages()
        ]
    (memory := open_toy(preset="robot")).ingest(write_mcap(tmp_path / "z.mcap", messages))
    assert_finds_the_cube(memory)


def test_a_ros_2_folder_with_a_bags_name(open_toy, tmp_path):
    write_bag(tmp_path / "sqlite").rename(tmp_path / "run.bag")
    assert open_toy(preset="robot").ingest(tmp_path).frames_seen == FRAMES


@pytest.mark.parametrize("compression", [CompressionType.NONE, CompressionType.ZSTD])
def test_the_parts_that_a_power_cut_leaves_are_one_stream(open_toy, tmp_path, compression, caplog):
    messages = list(jpegs())
    for n in range(3):
        part = tmp_path / f"run/run_{n}.mcap"
        write_mcap(part, messages[20 * n : 20 * n + 20], chunk_size=2000, compression=compression)
    part.write_bytes(part.read_bytes()[: part.stat().st_size // 2])
    (tmp_path / "run/run_3.mcap").touch()
    assert 4 < assert_has_the_scenes(open_toy(), tmp_path / "run").seconds < 5.9
    assert "run_2.mcap was cut off" in caplog.text


def test_numbered_logs_of_other_days_stay_apart(open_toy, tmp_path):
    for n in range(2):
        messages = [(*each[:2], each[2] + n * 86_400, each[3]) for each in jpegs()]
        write_mcap(tmp_path / f"runs/run_{n}.mcap", messages)
    assert len(open_toy().ingest(tmp_path / "runs").streams) == 2


def test_sensors_raw_pixels():
    mosaic = np.tile(np.array([[200, 0], [0, 0]], np.uint8), (18, 32))
    bayer = SimpleNamespace(format="bayer_rggb8; png compressed", data=encoded(mosaic))
    assert image_of(bayer)[9, 9].tolist() == pytest.approx([200, 0, 0], abs=3)
    grey = np.full((36, 64), 3000, "<u2")
    size = {"height": 36, "width": 64, "step": 128}
    assert image_of(SimpleNamespace(encoding="mono16", data=grey.tobytes(), **size)).mean() == 187
    png = SimpleNamespace(format="png", data=encoded(grey))
    assert (is_depth("/depth/compressed", png), is_depth("/thermal/compressed", png)) == (
        True,
        False,
    )


def test_a_rectified_or_cropped_camera():
    matrices = {
        "k": [500, 0, 320, 0, 500, 240, 0, 0, 1],
        "p": [400, 0, 300, 0, 0, 400, 200] + [0] * 5,
    }
    info = SimpleNamespace(width=640, height=480, **matrices)
    assert intrinsics_of(info, (480, 640), "/image_raw").fx == 500
    assert intrinsics_of(info, (480, 640), "/image_rect_color").fx == 400
    info.roi = SimpleNamespace(x_offset=100, y_offset=40, width=320, height=240)
    assert tuple(vars(intrinsics_of(info, (240, 320), "/image_raw")).values()) == (
        500,
        500,
        220,
        200,
    )


Y_UP = Rotation.from_euler("x", -90, degrees=True).as_matrix()
LAYOUTS = {
    "7-scenes": ("frame-{:06}.color.png", "frame-{:06}.depth.png", "frame-{:06}.pose.txt"),
    "scannet": ("color/{}.jpg", "depth/{}.png", "pose/{}.txt"),
    "replica": ("results/frame{:06}.jpg", "results/depth{:06}.png", "traj.txt"),
    "hololens": ("images/{:05}.png", "depth/{:05}.png", "poses.txt"),
}


def write_frames(folder, layout, scale=1000, turn=None):
    for number in range(FRAMES):
        pose = looking((number / 10 - 1, number / 10 - 0.6, 1), number / 10 - 0.5, 0.25)
        image, metres = view({"red": (2, 0)}, pose)
        files = [folder / each.format(number) for each in LAYOUTS[layout]]
        for file in files:
            file.parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(image).save(files[0])
        Image.fromarray((metres * scale).astype(np.uint16)).save(files[1])
        matrix = np.eye(4)
        matrix[:3] = (np.eye(3) if turn is None else turn) @ np.c_[rotation(pose), pose.position]
        matrix = matrix if number != 5 else np.full((4, 4), -math.inf)
        with files[2].open("a") as file:
            np.savetxt(file, matrix if "{" in LAYOUTS[layout][2] else matrix.reshape(1, 16))
    np.savetxt(folder / "K.txt", [[LENS.fx, 0, LENS.cx], [0, LENS.fy, LENS.cy], [0, 0, 1]])
    return folder


def assert_locates(memory, folder, **options):
    assert memory.ingest(folder, log=LogOptions(**options)).frames_seen == FRAMES
    assert math.dist(memory.locate("red").position, (1.8, 0, 0.25)) < 0.2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rgbd_data_sets_as_they_are_published(open_toy, tmp_path, layout):
    assert_locates(open_toy(preset="robot"), write_frames(tmp_path / "scene", layout).parent)


def test_another_up_axis_is_refused_with_its_option_or_read_from_gravity(open_toy, tmp_path):
    folder = write_frames(tmp_path, "7-scenes", turn=Y_UP)
    with pytest.raises(SourceError, match="--up=y,"):
        open_toy().ingest(folder)
    assert_locates(open_toy(preset="robot"), folder, up="y")
    (folder / "gravity-direction.txt").write_text("0\n-1\n0\n")
    assert_locates(open_toy(preset="robot"), folder)


def test_another_depth_scale_is_refused_with_its_option(open_toy, tmp_path):
    with pytest.raises(SourceError, match=r"--depth-scale 6553\.5"):
        open_toy().ingest(folder := write_frames(tmp_path, "replica", scale=6553.5))
    assert_locates(open_toy(preset="robot"), folder, depth_scale=6553.5)


@pytest.mark.parametrize(
    "text",
    [
        "1 0 0 4 0 1 0 5 0 0 1 6",
        "0,1,0,0,4,0,1,0,5,0,0,1,6,0,0,0,1",
        "1 0 0 4\n0 1 0 5\n0 0 1 6\n0 0 0 1",
    ],
)
def test_matrices_as_poses(tmp_path, text):
    (tmp_path / "poses").write_text(text)
    assert read_poses(tmp_path / "poses").at(0)[:3, 3].tolist() == [4, 5, 6]


@pytest.fixture(params=["v2", "v3", "images"])
def lerobot(request, tmp_path):
    """Three episodes of two seconds, in red, lime and blue. The wrist's camera sees white."""
    (meta := tmp_path / "arm/meta").mkdir(parents=True)
    cameras = {
        "observation.images.top": ["red", "lime", "blue"],
        "observation.images.wrist": ["white"] * 3,
    }
    kind = "image" if request.param == "images" else "video"
    info = {"fps": 5, "chunks_size": 1000, "features": {name: {"dtype": kind} for name in cameras}}
    tasks = "pick up the cube", "open the drawer", "pick up the ball"
    rows = [{"episode_index": n, "tasks": [task], "length": 10} for n, task in enumerate(tasks)]
    if request.param == "v2":
        info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/{episode_index:06d}.mp4"
        for name, colours in cameras.items():
            for n, colour in enumerate(colours):
                write_video(meta.parent / f"videos/chunk-000/{name}/{n:06}.mp4", [(colour, 2)])
        (meta / "episodes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    else:
        info["video_path"] = "videos/{video_key}/chunk-{chunk_index:03d}/{file_index:03d}.mp4"
        info["data_path"] = "{file_index}.parquet"
        frames = [{"episode_index": n // 10, "timestamp": n % 10 / 5} for n in range(30)]
        for name, colours in cameras.items():
            write_video(meta.parent / f"video/{name}/chunk-000/000.mp4", [(c, 2) for c in colours])
            for n, row in enumerate(rows):
                row |= {f"videos/{name}/{each}": 0 for each in ("chunk_index", "file_index")}
                row |= {f"videos/{name}/from_timestamp": 2.0 * n, "data/file_index": 0}
            for frame in frames:
                frame[name] = {"bytes": encoded(flat(colours[frame["episode_index"]]))}
        parquet.write_table(Table.from_pylist(frames), meta.parent / "0.parquet")
        (meta / "episodes/chunk-000").mkdir(parents=True)
        parquet.write_table(Table.from_pylist(rows), meta / "episodes/chunk-000/0.parquet")
    (meta / "info.json").write_text(json.dumps(info))
    return meta.parent


def test_lerobots_episodes_tasks_and_cameras_are_filters(open_toy, lerobot):
    memory = open_toy()
    assert len(memory.ingest(lerobot).streams) == 6
    assert [each[:2] for each in found(memory, "lime")] == [("arm/1/top/open the drawer", 0)]
    assert not found(memory, "lime", source="*pick up*")
    assert len(found(memory, "white", source="arm/2/*")) == 1
    assert not found(memory, "white", source="observation.images.top")
    with pytest.raises(InputError, match="pattern"):
        memory.forget(source="*/1/*")
    chosen = LogOptions(episodes=[0, 1], task="Pick up", camera="wrist")
    (stream,) = open_toy().ingest(lerobot, log=chosen).streams
    assert stream.name == "arm/0/wrist/pick up the cube"
    with pytest.raises(SourceError, match="its tasks are open the drawer"):
        open_toy().ingest(lerobot, log=LogOptions(task="juggle"))


def test_look_alike_and_faulty_folders_hide_no_other_file(open_toy, tmp_path):
    write_video(tmp_path / "a.mp4", [("lime", 2)])
    for name in "images/beach_1.png", "depth/sea_1.png", "faulty/rgb.txt":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(encoded(flat("red")))
    (write_bag(tmp_path / "sqlite") / "._sqlite.db3").write_text("A Mac's attributes")
    with pytest.raises(SourceError, match="faulty"):
        (memory := open_toy()).ingest(tmp_path)
    assert {"a.mp4", "sqlite"} <= {each.name for each in memory.info().streams}
