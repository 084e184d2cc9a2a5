"""A rollout as a video: what the agent sees, its map and path, and what it retrieved."""

import io
import math
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from mmmem.embodied.observations import Observation
from mmmem.geometry import heading
from mmmem.io.times import format_seconds
from mmmem.memory.spatial.occupancy import Map
from mmmem.types import Location, Pose

FPS = 8
_VIEW, _STRIP, _GAP = (480, 360), 112, 12
_BACKGROUND, _TEXT, _FAINT = "#16181d", "#f4f4f5", "#a6acb8"
_PATH, _TOUR, _TARGET = "#ff7a1a", "#8fb4dc", "#19b36b"
_SHADES = np.array([(236, 238, 241), (40, 44, 52), (112, 120, 134)], np.uint8)
"""The colours of free, unknown and occupied cells."""


class RolloutVideo:
    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path), "w")
        self._stream = self._container.add_stream("libx264", FPS, {"preset": "veryfast"})
        self._size = 2 * _VIEW[0] + 3 * _GAP, _VIEW[1] + _STRIP + 3 * _GAP
        self._stream.width, self._stream.height = self._size
        self._paths: dict[str, list[tuple[float, ...]]] = {_TOUR: [], _PATH: []}
        self._last = Image.new("RGB", self._size, _BACKGROUND)

    def add(self, observation: Observation, known: Map | None, recalled: Location | None) -> None:
        pose, touring = Pose.of(observation["pose"]), observation["touring"]
        self._paths[_TOUR if touring else _PATH].append(pose.position)
        self._last = frame = Image.new("RGB", self._size, _BACKGROUND)
        frame.paste(ImageOps.pad(Image.fromarray(observation["rgb"]), _VIEW), (_GAP, _GAP))
        if known:
            frame.paste(self._map(known, pose, recalled), (_VIEW[0] + 2 * _GAP, _GAP))
        if touring:
            self._card(0, None, "The tour, sped up", "No goal has been named yet")
        else:
            image = observation.get("goal_picture")
            goal = observation["goal"].partition("\n")[0] or "the thing in this picture"
            thumbnail = None if image is None else Image.fromarray(image)
            self._card(0, thumbnail, f"Goal: {goal}", f"Step {len(self._paths[_PATH])}")
        if recalled:
            evidence = recalled.evidence
            x, y, *_ = recalled.position or recalled.seen_from.position
            where = f"Seen at {format_seconds(evidence.time)} of {evidence.source}"
            thumbnail = Image.open(io.BytesIO(evidence.jpeg))
            self._card(1, thumbnail, f"Recalled at x {x:.1f}, y {y:.1f}", where)
        elif not touring:
            self._card(1, None, "Nothing recalled", "")
        self._write(1)

    def end(self, verdict: str) -> None:
        draw, corner = ImageDraw.Draw(self._last), (3 * _GAP, 3 * _GAP)
        font = ImageFont.load_default(24)
        left, top, right, bottom = draw.textbbox(corner, verdict, font)
        draw.rounded_rectangle((left - 10, top - 10, right + 10, bottom + 10), 6, _BACKGROUND)
        draw.text(corner, verdict, _TEXT, font)
        self._write(2 * FPS)

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()

    def _write(self, times: int) -> None:
        for _ in range(times):
            self._container.mux(self._stream.encode(av.VideoFrame.from_image(self._last)))

    def _card(self, column: int, image: Image.Image | None, title: str, note: str) -> None:
        x, y = _GAP + column * (_VIEW[0] + _GAP), _VIEW[1] + 2 * _GAP
        if image:
            self._last.paste(ImageOps.pad(image, (_STRIP, _STRIP)), (x, y))
            x += _STRIP + _GAP
        draw = ImageDraw.Draw(self._last)
        draw.text((x, y + 22), title, _TEXT, ImageFont.load_default(24))
        draw.text((x, y + 60), note, _FAINT, ImageFont.load_default(17))

    def _map(self, known: Map, pose: Pose, recalled: Location | None) -> Image.Image:
        cells = np.argwhere(known.cells)
        centre = (cells.min(axis=0) + cells.max(axis=0) + 1) / 2
        zoom = float(np.min(np.array(_VIEW) / np.maximum(np.ptp(cells, axis=0) + 6, 70)))
        left, top = centre[0] - _VIEW[0] / 2 / zoom, centre[1] + _VIEW[1] / 2 / zoom
        placing = (1 / zoom, 0, left, 0, -1 / zoom, top)
        image = Image.fromarray(_SHADES[known.cells.T + 1]).transform(
            _VIEW, Image.Transform.AFFINE, placing, fillcolor=tuple(_SHADES[1])
        )

        def pixel(point: tuple[float, ...]) -> tuple[float, float]:
            x, y = (np.array(point[:2]) - known.corner) / known.cell
            return (x - left) * zoom, (top - y) * zoom

        draw = ImageDraw.Draw(image)
        for colour, path in self._paths.items():
            draw.line(list(map(pixel, path)), colour, 4 if colour == _PATH else 2, "curve")
        if recalled and recalled.position:
            draw.circle(pixel(recalled.position), 9, _TARGET, _TEXT, 2)
        (x, y), yaw = pixel(pose.position), heading(pose)
        tips = [
            (x + size * math.cos(yaw + angle), y - size * math.sin(yaw + angle))
            for angle, size in ((0, 14), (2.4, 10), (-2.4, 10))
        ]
        draw.polygon(tips, _PATH, _BACKGROUND)
        return image
