"""Builds a house as a MuJoCo model, and renders its colour and depth without a screen or a GPU.

The model is only for rendering. Collisions are computed on the house's grid.
"""

import math
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageColor

from mmmem.config.extras import needing
from mmmem.embodied.rules import ROBOT
from mmmem.embodied.world.catalogue import STYLE, Part
from mmmem.embodied.world.house import House, Item
from mmmem.embodied.world.layout import WALL, Room, wall_boxes
from mmmem.errors import MissingError, first_line
from mmmem.geometry import Array
from mmmem.types import Pose, RGBImage

_NEAR, _FAR, _DOOR_HEIGHT = 0.05, 30, 2.05
_FLOOR_PATTERNS = {"boards": (0.25, 4, 0.9), "tiles": (1.2, 1.2, 0.85), "carpet": (9, 9, 0.97)}
_TEMPLATE = """<mujoco>
  <visual>
    <headlight ambient=".52 .51 .49" diffuse=".22 .22 .22" specular="0 0 0"/>
    <quality offsamples="0" shadowsize="0" numslices="14" numstacks="8" numquads="1"/>
    <map znear=".05" zfar="30"/>
  </visual>
  <statistic extent="1"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <asset/>
  <worldbody>
    <light type="directional" dir=".5 .25 -1" diffuse=".33 .32 .3" castshadow="false"/>
    <light type="directional" dir="-.4 -.6 .2" diffuse=".12 .12 .14" castshadow="false"/>
    <body mocap="true"><camera quat="0 1 0 0"/></body>
  </worldbody>
</mujoco>"""


@cache
def _graphics() -> tuple[Any, Any]:
    """Returns the MuJoCo module, and the one OpenGL context of the process."""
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
        self._model = mujoco.MjModel.from_xml_string(_as_mjcf(house))
        self._data = mujoco.MjData(self._model)
        self._scene = mujoco.MjvScene(self._model, self._model.ngeom + 10)
        self._buffers = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._buffers)
        self._view = mujoco.MjvCamera()
        self._view.type, self._view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0

    def render(self, pose: Pose) -> tuple[RGBImage, NDArray[np.float32]]:
        mujoco, context = _graphics()
        context.make_current()
        self._data.mocap_pos[0] = pose.position
        self._data.mocap_quat[0] = np.roll(pose.quaternion, 1)  # MuJoCo puts w first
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
        metres = np.minimum(_NEAR / (1 - buffer[::-1] * (1 - _NEAR / _FAR)), _FAR)
        return image[::-1].copy(), metres.astype(np.float32)

    def close(self) -> None:
        _graphics()[1].make_current()
        self._buffers.free()


def _as_mjcf(house: House) -> str:
    """Returns the model's XML. Its one movable body is the camera, in the optical frame."""
    root = fromstring(_TEMPLATE)
    visual, _, _, assets, world = root
    SubElement(visual, "global", offwidth=str(ROBOT.width), offheight=str(ROBOT.height))
    fovy = math.degrees(2 * math.atan(ROBOT.height / 2 / ROBOT.intrinsics.fy))
    world[-1][0].set("fovy", str(fovy))
    for room in house.rooms:
        _add_floor(world, assets, room)
        for part in _shell(house, room):
            _add_part(world, assets, part, room.colours)
    for item in [*house.furniture, *house.objects]:
        _add_item(world, assets, item, house.rooms[item.spot.room])
    return tostring(root, "unicode")


def _add_floor(world: Element, assets: Element, room: Room) -> None:
    covering = STYLE["rooms"][room.name]["floor"]
    *repeats, shade = _FLOOR_PATTERNS[covering]
    colour = _rgb(room.colours[covering])
    shades = {"rgb1": _text(colour), "rgb2": _text(colour * shade), "width": "64", "height": "64"}
    SubElement(assets, "texture", shades, name=room.name, type="2d", builtin="checker")
    repeat = _text(np.multiply(repeats, 2))
    tiling = {"texture": room.name, "texrepeat": repeat, "texuniform": "true"}
    SubElement(assets, "material", tiling, name=room.name, specular="0")
    size, centre = _text([*(room.box[1] - room.box[0]) / 2, 1]), _text([*room.box.mean(axis=0), 0])
    SubElement(world, "geom", type="plane", size=size, pos=centre, material=room.name)


def _shell(house: House, room: Room) -> Iterator[Part]:
    """Yields the ceiling, and the walls with their skirting boards, door frames and windows."""
    height, both_sides = STYLE["height"], np.array([[-1], [1]])
    outline = np.array([[0, 0], np.max([each.box[1] for each in house.rooms], 0)])
    yield _slab(room.box, height, height + 0.05, "white")
    for wall in wall_boxes(room, house.doors):
        yield _slab(wall, 0, height, "wall")
        yield _slab(wall + np.array([[-0.008], [0.008]]), 0, 0.09, "white")
        axis = int(np.argmin(wall[1] - wall[0]))
        if np.isclose(wall[:, axis], outline[:, axis]).any():
            pane = np.roll([WALL / 2 + 0.004, 0.6], axis) * both_sides + wall.mean(axis=0)
            yield _slab(pane, 1.25, 2.15, "white")
            for side in -0.285, 0.285:
                half = np.roll([WALL / 2 + 0.006, 0.255], axis) * both_sides
                yield _slab(half + wall.mean(axis=0) + np.roll([0, side], axis), 1.31, 2.09, "sky")
    for door in house.doors:
        if house.rooms[door.rooms[0]] is room:
            yield _slab(door.box(WALL), _DOOR_HEIGHT, height, "wall")
            yield _slab(door.box(WALL + 0.01), _DOOR_HEIGHT - 0.05, _DOOR_HEIGHT + 0.03, "white")
            for end in door.box(0):
                post = np.roll([WALL + 0.01, 0.03], door.axis) * both_sides
                yield _slab(post + end + (end - door.centre) * 0.04, 0, _DOOR_HEIGHT, "white")


def _slab(box: Array, bottom: float, top: float, colour: str) -> Part:
    low, high = np.append(box[0], bottom), np.append(box[1], top)
    return Part.of("box", (high - low) / 2, (high + low) / 2, colour)


def _add_item(world: Element, assets: Element, item: Item, room: Room) -> None:
    euler = _text([0, 0, math.degrees(item.spot.yaw + item.twist)])
    body = SubElement(world, "body", pos=_text(item.spot.position), euler=euler)
    colours = room.colours | {"main": STYLE["colours"].get(item.colour)}
    for part in item.kind.parts:
        _add_part(body, assets, part, colours)


def _add_part(body: Element, assets: Element, part: Part, colours: Mapping[str, str]) -> None:
    paint = {"rgba": _text([*_rgb(colours.get(part.colour) or STYLE["colours"][part.colour]), 1])}
    if part.shape == "rod":
        for ends in pairwise(part.position.reshape(-1, 3)):
            capsule = {"type": "capsule", "size": _text(part.size), "fromto": _text(ends)}
            SubElement(body, "geom", paint | capsule)
        return
    placed = paint | {"pos": _text(part.position), "euler": _text(part.euler)}
    if part.shape == "cone":
        angles = np.linspace(0, math.tau, 20, endpoint=False)
        ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
        lower, upper, height = part.size
        vertices = [ring * lower, ring * upper + [0, 0, height]]
        mesh = SubElement(assets, "mesh", name=f"cone{len(assets)}", vertex=_text(vertices))
        SubElement(body, "geom", placed, type="mesh", mesh=mesh.attrib["name"])
    else:
        SubElement(body, "geom", placed, type=part.shape, size=_text(part.size))


def _rgb(colour: str) -> Array:
    return np.asarray(np.divide(ImageColor.getrgb(colour), 255))


def _text(numbers: ArrayLike) -> str:
    return " ".join(f"{number:.4f}" for number in np.ravel(numbers))
