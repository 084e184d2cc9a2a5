"""A robot behind a server on loopback that speaks the rosbridge protocol, version 2."""

import base64
import json
import math
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from mmmem.geometry import looking
from mmmem.live.plan import LiveSource, Plan
from tests.live.support import eventually
from tests.room import HEIGHT, LENS, WIDTH, view
from tests.sources.test_logs import MOUNT, encoded, named

TYPES = {
    "/head/color": "sensor_msgs/Image",
    "/head/color/compressed": "sensor_msgs/CompressedImage",
    "/head/depth": "sensor_msgs/Image",
    "/head/camera_info": "sensor_msgs/CameraInfo",
    "/tf": "tf2_msgs/TFMessage",
    "/tf_static": "tf2_msgs/TFMessage",
    "/scan": "sensor_msgs/LaserScan",
}


def message_of(topic, now, ros):
    """The robot sways its head, with a red cube at 2, 0."""
    names = ("secs", "nsecs") if ros == 1 else ("sec", "nanosec")
    stamp = dict(zip(names, (int(now), int(now % 1 * 1e9)), strict=True))
    yaw, frame = 0.4 * math.sin(now), {"header": {"stamp": stamp, "frame_id": "optical"}}
    if topic.startswith("/tf"):
        moving = "odom", "base_link", (0, 0, 0), (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
        fixed = "base_link", "optical", (0, 0, 1), MOUNT.quaternion
        parent, child, position, quaternion = moving if topic == "/tf" else fixed
        link = {"header": {"stamp": stamp, "frame_id": parent}, "child_frame_id": child}
        transform = {"translation": named(position), "rotation": named(quaternion)}
        return {"transforms": [link | {"transform": transform}]}
    size = {"height": HEIGHT, "width": WIDTH}
    if "info" in topic:
        matrix = [LENS.fx, 0, LENS.cx, 0, LENS.fy, LENS.cy, 0, 0, 1]
        return frame | size | {"K" if ros == 1 else "k": matrix}
    image, metres = view({"red": (2, 0)}, looking((0, 0, 1), yaw, 0.25))
    if "depth" not in topic:
        return frame | {"format": "rgb8; png", "data": base64.b64encode(encoded(image)).decode()}
    data = base64.b64encode((1000 * metres).astype(np.uint16).tobytes()).decode()
    return frame | size | {"encoding": "16UC1", "is_bigendian": 0, "step": 2 * WIDTH, "data": data}


@contextmanager
def robot(ros, types=TYPES):
    types = {t: name.replace("/", "/msg/") if ros == 2 else name for t, name in types.items()}

    def handle(socket):
        sockets.append(socket)
        due, periods = {}, {}
        with suppress(ConnectionClosed):
            while True:
                with suppress(TimeoutError):
                    asked.append(request := json.loads(socket.recv(0.02)))
                    if request["op"] == "call_service":
                        values = {"topics": list(types), "types": list(types.values())}
                        reply = {"op": "service_response", "values": values, "result": True}
                        socket.send(json.dumps(reply | {"service": request["service"]}))
                    elif request["op"] == "subscribe":
                        topic = request["topic"]
                        assert request["type"] == types[topic]
                        periods[topic] = request.get("throttle_rate", 0) / 1000
                        due[topic] = time.time() + 0.12 * ("depth" in topic)
                    else:
                        del due[request["topic"]]
                for topic in [each for each in due if due[each] <= time.time()]:
                    due[topic] = math.inf if "static" in topic else time.time() + periods[topic]
                    message = message_of(topic, time.time(), ros)
                    socket.send(json.dumps({"op": "publish", "topic": topic, "msg": message}))

    asked, sockets = [], []
    with serve(handle, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", asked, sockets


def state_of(served):
    return served.client.health()["sources"][0]


@pytest.mark.parametrize("ros", [1, 2])
def test_a_robots_things_are_located_and_a_lost_link_is_mended(start, ros):
    with robot(ros) as (url, asked, sockets):
        served = start(Plan([LiveSource.parse(f"spot={url}")]))
        eventually(lambda: served.client.info()["things"])
        place = eventually(lambda: served.client.locate("red"))
        assert math.dist(place["position"], (1.8, 0, 0.25)) < 0.25
        subscribed = {each["topic"] for each in asked if each["op"] == "subscribe"}
        assert subscribed == TYPES.keys() - {"/scan", "/head/color"}
        sockets[0].close()
        eventually(lambda: served.client.info()["streams"][0]["gaps"])
        served.stop()


def test_several_cameras_are_named_and_one_is_chosen(start):
    types = {f"/{side}/compressed": "sensor_msgs/CompressedImage" for side in ("left", "right")}
    with robot(2, types) as (url, asked, _):
        served = start(Plan([LiveSource.parse(url)]))
        detail = eventually(lambda: state_of(served)["detail"])
        assert "/left/compressed, /right/compressed; choose with ?image=" in detail
        served.stop()
        served = start(Plan([LiveSource.parse(f"{url}/?image=/right/compressed")]))
        eventually(lambda: served.client.info()["keyframes"])
        assert {"op": "unsubscribe", "topic": "/left/compressed"} in asked
        served.stop()
