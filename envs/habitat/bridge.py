"""Runs habitat-sim for mmmem, under Habitat's own Python (3.9 or later).

Each request is a line of JSON. Each reply is a line of JSON, then RGB bytes, then depth as
little-endian floats. Quaternions are x, y, z, w, and all else keeps Habitat's conventions.
"""

from __future__ import annotations

import json
import math
import os
import sys
from typing import Any, BinaryIO

# ObjectNav's episodes and view points were made for an agent of this height.
AGENT_HEIGHT = 0.88


def open_scene(episode: dict[str, Any], robot: dict[str, Any]) -> Any:
    import habitat_sim

    backend = habitat_sim.SimulatorConfiguration()
    backend.scene_id, backend.allow_sliding = episode["scene"], False
    if episode["dataset"]:
        backend.scene_dataset_config_file = episode["dataset"]
    backend.gpu_device_id = int(os.environ.get("MMMEM_HABITAT_GPU", "0"))
    sensors = []
    for name, kind in (
        ("rgb", habitat_sim.SensorType.COLOR),
        ("depth", habitat_sim.SensorType.DEPTH),
    ):
        sensor = habitat_sim.CameraSensorSpec()
        sensor.uuid, sensor.sensor_type = name, kind
        sensor.channels = 4 if name == "rgb" else 1
        sensor.resolution = [robot["height"], robot["width"]]
        sensor.hfov = robot["field_of_view"]
        sensor.position = [0.0, robot["camera_height"], 0.0]
        sensor.orientation = [-math.radians(robot["camera_tilt"]), 0.0, 0.0]
        sensors.append(sensor)
    agent = habitat_sim.agent.AgentConfiguration()
    agent.radius, agent.sensor_specifications = robot["radius"], sensors
    agent.height = AGENT_HEIGHT
    amounts = {
        "move_forward": robot["step"],
        "turn_left": robot["turn"],
        "turn_right": robot["turn"],
    }
    agent.action_space = {
        name: habitat_sim.agent.ActionSpec(name, habitat_sim.agent.ActuationSpec(amount=amount))
        for name, amount in amounts.items()
    }
    simulator = habitat_sim.Simulator(habitat_sim.Configuration(backend, [agent]))
    navmesh = habitat_sim.NavMeshSettings()
    navmesh.set_defaults()
    navmesh.agent_radius, navmesh.agent_height = agent.radius, agent.height
    simulator.recompute_navmesh(simulator.pathfinder, navmesh)
    return simulator


def place(simulator: Any, episode: dict[str, Any]) -> None:
    import habitat_sim
    import numpy as np
    from habitat_sim.utils.common import quat_from_coeffs

    state = habitat_sim.AgentState()
    state.position = np.array(episode["position"], np.float32)
    state.rotation = quat_from_coeffs(episode["rotation"])
    simulator.get_agent(0).set_state(state)


def reply(pipe: BinaryIO, simulator: Any, seen: dict[str, Any], ends: list[list[float]]) -> None:
    import habitat_sim
    import numpy as np

    state, path = simulator.get_agent(0).get_state(), habitat_sim.MultiGoalShortestPath()
    path.requested_start, path.requested_ends = state.position, np.array(ends, np.float32)
    simulator.pathfinder.find_path(path)
    camera = state.sensor_states["rgb"]
    facts = {
        "position": [float(number) for number in camera.position],
        "rotation": [float(getattr(camera.rotation, part)) for part in "xyzw"],
        "collided": bool(seen.get("collided")),
        "metres_left": float(path.geodesic_distance),
    }
    pipe.write(json.dumps(facts).encode() + b"\n")
    pipe.write(seen["rgb"][..., :3].tobytes() + seen["depth"].astype("<f4").tobytes())
    pipe.flush()


def main() -> None:
    # Habitat prints to standard output, from C++ too, so the pipe moves out of its way first.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    simulator: Any = None
    episode: dict[str, Any] = {}
    for request in map(json.loads, sys.stdin):
        if "reset" in request:
            if request["reset"]["scene"] != episode.get("scene"):
                if simulator is not None:
                    simulator.close()
                simulator = open_scene(request["reset"], request["robot"])
            episode = request["reset"]
            place(simulator, episode)
        action = request.get("step")
        seen = simulator.step(action) if action else simulator.get_sensor_observations()
        reply(pipe, simulator, seen, episode["ends"])


if __name__ == "__main__":
    main()
