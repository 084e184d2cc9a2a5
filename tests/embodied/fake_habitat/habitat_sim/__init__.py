"""Keeps habitat-sim's conventions, in a room with a red cube at x = -2, z = 1.

Y is up and cameras look along -Z; colour is RGBA in a buffer that the next step overwrites;
resolution is height then width; quaternion objects start with w; and it prints to standard output.
"""

import enum
import math
import os
from types import SimpleNamespace

import numpy as np
from boxes import draw_boxes

from .utils.common import Quaternion

GREY = 110, 110, 110
BOXES = [
    ((-3, 0, -3), (3, 0.5, 3), GREY),
    *(((x, 0, -3), (x + 1, 3, 3), GREY) for x in (-4, 3)),
    *(((-3, 0, z), (3, 3, z + 1), GREY) for z in (-4, 3)),
    ((-2.2, 0.5, 0.8), (-1.8, 0.9, 1.2), (255, 0, 0)),
]
SensorType = enum.Enum("SensorType", "COLOR DEPTH")
SimulatorConfiguration = CameraSensorSpec = AgentState = MultiGoalShortestPath = SimpleNamespace
agent = SimpleNamespace(
    AgentConfiguration=SimpleNamespace,
    ActuationSpec=SimpleNamespace,
    ActionSpec=lambda name, actuation: actuation,
)


def Configuration(backend, agents):  # noqa: N802
    assert not backend.allow_sliding
    assert backend.scene_dataset_config_file.endswith("toy/all.scene_dataset_config.json")
    return agents[0]


class NavMeshSettings:
    def set_defaults(self):
        self.agent_radius, self.agent_height = 0.1, 1.5


class Simulator:
    def __init__(self, config):
        os.write(1, b"[Assets] loading the stage\n")
        self.config, self.pathfinder = config, self
        self.sensor = config.sensor_specifications[0]
        self.buffer = np.zeros((*self.sensor.resolution, 4), np.uint8)

    def recompute_navmesh(self, pathfinder, settings):
        self.navmesh = settings.agent_radius, settings.agent_height

    def get_agent(self, number):
        return self

    def set_state(self, state):
        self.position, self.yaw = state.position, 2 * math.atan2(state.rotation.y, state.rotation.w)

    def get_state(self):
        half_yaw, half_pitch = self.yaw / 2, self.sensor.orientation[0] / 2
        (cy, sy), (cp, sp) = ((math.cos(each), math.sin(each)) for each in (half_yaw, half_pitch))
        rotation = Quaternion(cy * cp, cy * sp, sy * cp, -sy * sp)
        camera = SimpleNamespace(position=self.position + self.sensor.position, rotation=rotation)
        return SimpleNamespace(position=self.position, sensor_states={"rgb": camera})

    def find_path(self, path):
        assert self.navmesh == (self.config.radius, self.config.height)
        path.geodesic_distance = np.linalg.norm(
            path.requested_ends - path.requested_start, axis=1
        ).min()

    def step(self, action):
        amount, collided = self.config.action_space[action].amount, False
        if action == "move_forward":
            moved = self.position - amount * np.array([math.sin(self.yaw), 0, math.cos(self.yaw)])
            collided = abs(moved).max() > 2.8
            self.position = self.position if collided else moved
        else:
            self.yaw += math.radians(amount) * (1 if action == "turn_left" else -1)
        return self.get_sensor_observations() | {"collided": collided}

    def get_sensor_observations(self):
        (height, width), pitch, yaw = self.sensor.resolution, self.sensor.orientation[0], self.yaw
        right = np.array([math.cos(yaw), 0, -math.sin(yaw)])
        ahead = math.cos(pitch) * np.array([-math.sin(yaw), math.tan(pitch), -math.cos(yaw)])
        turn = np.column_stack([right, np.cross(ahead, right), ahead])
        focal = width / 2 / math.tan(math.radians(self.sensor.hfov) / 2)
        eye = self.position + self.sensor.position
        self.buffer[..., :3], depth = draw_boxes(BOXES, eye, turn, focal, height, width)
        return {"rgb": self.buffer[:], "depth": depth}

    def close(self):
        self.buffer = None
