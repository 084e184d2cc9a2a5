"""Alerts through a real Mosquitto on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from mmmem.live.mqtt import as_level
from mmmem.live.plan import LiveSource, Plan, StandingQuestion
from tests.live.support import eventually, free_port, push_scenes

PROGRAM = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs the mosquitto program")


@contextmanager
def broker(folder, port):
    """Its one user is ann."""
    passwords, config = folder / "passwords", folder / "mosquitto.conf"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "ann", "hunter2"], check=True)
    config.write_text(f"user root\nlistener {port} 127.0.0.1\npassword_file {passwords}\n")

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([PROGRAM, "-c", config], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_listening)
            yield
        finally:
            process.kill()


@contextmanager
def subscriber(port):
    client, received = Client(CallbackAPIVersion.VERSION2), {}
    client.username_pw_set("ann", "hunter2")
    client.on_connect = lambda *_: client.subscribe("#")
    client.on_message = lambda _, __, message: received.update({message.topic: message.payload})
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        yield received
    finally:
        client.disconnect()
        client.loop_stop()


def plan_for(port, password="hunter2"):
    url = f"mqtt://ann:{password}@127.0.0.1:{port}"
    return Plan([LiveSource.parse("door=push")], [StandingQuestion("blue")], mqtt=url)


def test_home_assistant_is_told_of_each_source_and_gets_its_alerts(start, tmp_path):
    with broker(tmp_path, port := free_port()):
        served = start(plan_for(port))
        with subscriber(port) as received:
            eventually(lambda: received.get("mmmem/live/status") == b"online")
            event, image = (
                json.loads(eventually(lambda topic=topic: received.get(topic)))
                for topic in (
                    f"homeassistant/{k}/mmmem_live_door/config" for k in ("event", "image")
                )
            )
            push_scenes(served.client, ("blue", 1))
            alert = json.loads(eventually(lambda: received.get(event["state_topic"])))
            assert alert["event_type"] in event["event_types"] and alert["text"] == "door: blue"
            assert received[image["image_topic"]].startswith(b"\xff\xd8")
        served.stop()
        with subscriber(port) as retained:
            eventually(lambda: retained.get(event["availability_topic"]) == b"offline")
            assert not {event["state_topic"], image["image_topic"]} & retained.keys()


def test_a_broker_that_is_away_or_refuses_is_reported_without_the_password(start, tmp_path, caplog):
    served = start(plan_for(port := free_port(), "wrong-one"))
    eventually(lambda: "does not answer" in str(served.client.health()["problem"]))
    with broker(tmp_path, port):
        eventually(lambda: "not authorized" in str(served.client.health()["problem"]))
    assert "wrong-one" not in caplog.text + str(served.client.health())


def test_names_stay_one_level_of_a_topic():
    levels = [as_level(name) for name in ("a/b", "a+b", "a#b", "a_b")]
    assert len(set(levels)) == 4 and all(level.startswith("a_b") for level in levels)
