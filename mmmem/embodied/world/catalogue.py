"""Furniture, objects and rooms, as `envs/house/` describes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from mmmem.embodied.rules import read_data
from mmmem.geometry import Array


@dataclass(frozen=True, eq=False)
class Part:
    shape: str
    size: Array
    position: Array
    colour: str
    euler: Array

    @classmethod
    def of(cls, shape: str, size: Any, position: Any, colour: str, euler: Any = "0 0 0") -> "Part":
        size, position, euler = (
            np.array(each.split() if isinstance(each, str) else np.ravel(each), float)
            for each in (size, position, euler)
        )
        return cls(shape, size, position, colour, euler)

    def corners(self) -> Array:
        """Returns points whose bounding box holds the part."""
        signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
        if self.shape == "rod":
            return np.reshape(self.position.reshape(-1, 1, 3) + signs * self.size, (-1, 3))
        if self.shape == "cone":
            radius, half_height = self.size[:2].max(), self.size[2] / 2
            local = signs * [radius, radius, half_height] + [0, 0, half_height]
        else:
            local = signs * (self.size[[0, 0, 1]] if self.shape == "cylinder" else self.size)
        return np.asarray(Rotation.from_euler("XYZ", self.euler, True).apply(local) + self.position)


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    parts: list[Part]
    stands_on: str = "floor"
    colours: tuple[str, ...] = ()
    top: float | None = None

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest corner."""
        corners = np.concatenate([part.corners() for part in self.parts])
        return np.stack([corners.min(axis=0), corners.max(axis=0)])

    def named(self, colour: str | None) -> str:
        return f"{colour} {self.name}" if colour else self.name


def _kinds(file: str) -> dict[str, Kind]:
    return {
        name: Kind(name, **entry | {"parts": [Part.of(*part) for part in entry["parts"]]})
        for name, entry in read_data(f"house/{file}.yaml").items()
    }


OBJECTS, FURNITURE = _kinds("objects"), _kinds("furniture")
STYLE = read_data("house/rooms.yaml")
