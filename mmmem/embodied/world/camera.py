"""Renders colour and depth without a screen or a GPU."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmmem.config.extras import needing
from mmmem.embodied.rules import ROBOT
from mmmem.embodied.world.house import House
from mmmem.embodied.world.scene import as_mjcf
from mmmem.errors import MissingError, first_line
from mmmem.types import Pose, RGBImage

FAR = 30
_NEAR = 0.05


@cache
def _graphics() -> tuple[Any, Any]:
    """MuJoCo, and the one OpenGL context of the process."""
    if sys.platform == "linux":  # both are read when the libraries load
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        with needing("sim", "the simulator"):
            import mujoco
        return mujoco, mujoco.GLContext(ROBOT.width, ROBOT.height)
    except MissingError:
        raise
    except Exception as error:  # each library that is missing fails in its own way
        raise MissingError(
            f"the simulator cannot draw ({first_line(error)}); on Debian or Ubuntu, run: "
            "sudo apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1"
        ) from error


class Camera:
    def __init__(self, house: House) -> None:
        mujoco, context = _graphics()
        context.make_current()
        self._model = mujoco.MjModel.from_xml_string(as_mjcf(house))
        self._data = mujoco.MjData(self._model)
        self._scene = mujoco.MjvScene(self._model, self._model.ngeom + 10)
        self._buffers = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        self._view = mujoco.MjvCamera()
        self._view.type, self._view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0

    def shoot(self, pose: Pose) -> tuple[RGBImage, NDArray[np.float32]]:
        mujoco, context = _graphics()
        context.make_current()
        self._data.mocap_pos[0], self._data.mocap_quat[0] = (
            pose.position,
            np.roll(pose.quaternion, 1),
        )
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, self._data, mujoco.MjvOption(), None, self._view, everything, self._scene
        )
        area = mujoco.MjrRect(0, 0, ROBOT.width, ROBOT.height)
        image = np.empty((ROBOT.height, ROBOT.width, 3), np.uint8)
        buffer = np.empty((ROBOT.height, ROBOT.width), np.float32)
        mujoco.mjr_render(area, self._scene, self._buffers)
        mujoco.mjr_readPixels(image, buffer, area, self._buffers)
        metres = np.minimum(_NEAR / (1 - buffer[::-1] * (1 - _NEAR / FAR)), FAR)
        return image[::-1].copy(), metres.astype(np.float32)

    def close(self) -> None:
        _graphics()[1].make_current()
        self._buffers.free()
