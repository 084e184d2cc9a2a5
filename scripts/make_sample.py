"""Draws assets/sample.mp4: six scenes of five seconds. Usage: make_sample.py [OUT.mp4]"""

import math
import random
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import av
from PIL import Image, ImageColor, ImageDraw

WIDTH, HEIGHT, FPS, SCENE_SECONDS = 640, 360, 12, 5
OVERSAMPLING = 2


class Canvas:
    """Draws large, so that shrinking smooths the edges. Coordinates count from `origin`."""

    def __init__(self, top: str, bottom: str) -> None:
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self.image)
        self.origin = 0.0, 0.0
        ends = list(zip(ImageColor.getrgb(top), ImageColor.getrgb(bottom), strict=True))
        for y in range(self.image.height):
            colour = tuple(round(a + (b - a) * y / self.image.height) for a, b in ends)
            self._draw.line([0, y, self.image.width, y], colour)

    def box(self, colour: str, *corners: float, radius: float = 0) -> None:
        self._draw.rounded_rectangle(self._placed(corners), radius * OVERSAMPLING, colour)

    def oval(self, colour: str, x: float, y: float, across: float, down: float = 0) -> None:
        down = down or across
        self._draw.ellipse(self._placed([x - across, y - down, x + across, y + down]), colour)

    def shape(self, colour: str, *points: float) -> None:
        self._draw.polygon(self._placed(points), colour)

    def line(self, colour: str, width: int, *points: float) -> None:
        self._draw.line(self._placed(points), colour, width * OVERSAMPLING, joint="curve")

    def cloud(self, x: float, y: float) -> None:
        for right, up, size in (-30, 0, 18), (-5, 12, 24), (24, 4, 19), (0, -2, 20):
            self.oval("white", x + right, y - up, size * 1.2, size * 0.8)

    def specks(self, colour: str, size: float, fall: float) -> None:
        scatter = random.Random(0)
        for _ in range(70):
            self.oval(
                colour,
                scatter.uniform(0, WIDTH),
                (scatter.uniform(0, HEIGHT) + fall) % HEIGHT,
                size,
            )

    def _placed(self, numbers: Sequence[float]) -> list[float]:
        return [
            (value + self.origin[index % 2]) * OVERSAMPLING for index, value in enumerate(numbers)
        ]


def house(time: float) -> Canvas:
    canvas = Canvas("#7ec3f2", "#e3f3fc")
    canvas.cloud(80 + 25 * time, 60)
    canvas.box("#5fae4b", 0, 270, 640, 360)
    canvas.box("#8a5a3c", 330, 85, 355, 140)
    canvas.box("#f6ecd8", 170, 170, 390, 300)
    canvas.shape("#7a4630", 148, 172, 280, 80, 412, 172)
    canvas.box("#1f56c9", 256, 212, 304, 300)
    canvas.oval("gold", 295, 260, 3)
    for x in 190, 326:
        canvas.box("#6b4a34", x, 200, x + 44, 246)
        for right, down in (3, 3), (24, 3), (3, 25), (24, 25):
            canvas.box("#fdf6c4", x + right, 200 + down, x + right + 17, 218 + down)
    canvas.shape("#d8c9a6", 256, 300, 304, 300, 330, 360, 230, 360)
    canvas.box("#6e4526", 500, 190, 524, 305)
    for x, y in (480, 180), (545, 180), (512, 140):
        canvas.oval("#2f7d32", x + 2 * math.sin(2 * time), y, 46)
    return canvas


def boat(time: float) -> Canvas:
    canvas = Canvas("#6fb7ee", "#f0f8fd")
    canvas.oval("#ffd93b", 560, 60, 32)
    canvas.cloud(110, 70)
    canvas.box("#1c6fb8", 0, 235, 640, 360)
    canvas.origin = 220 + 40 * time, 250 + 3 * math.sin(3 * time)
    canvas.line("#5b3a1e", 5, 0, -10, 0, -195)
    canvas.shape("white", 6, -190, 6, -28, 100, -28)
    canvas.shape("#f2f2ec", -6, -165, -6, -28, -82, -28)
    canvas.shape("#d81f1f", -135, -18, 145, -18, 100, 44, -105, 44)
    for x in -55, 0, 55:
        canvas.oval("white", x, 8, 7)
    canvas.origin = 0, 0
    for y in 298, 320, 342:
        wave = [(x, y + 4 * math.sin(x / 16 + y + 3 * time)) for x in range(0, 650, 5)]
        canvas.line("#9fd2f5", 2, *(number for point in wave for number in point))
    return canvas


def bus(time: float) -> Canvas:
    canvas = Canvas("#a9d4f0", "#eef5f8")
    for number, top in enumerate([70, 120, 40, 100, 60, 130, 80]):
        x = number * 93
        canvas.box(["#8a94a3", "#a5acb8"][number % 2], x, top, x + 84, 270)
        for y in range(top + 14, 250, 30):
            for right in 12, 36, 60:
                canvas.box("#e3ebf3", x + right, y, x + right + 13, y + 16)
    canvas.box("#45484e", 0, 265, 640, 360)
    for x in range(0, 640, 80):
        canvas.box("white", x, 332, x + 42, 337)
    canvas.origin = 50 + 40 * time, 165
    canvas.box("#ffc60b", 0, 0, 300, 122, radius=16)
    canvas.box("#ffc60b", 270, 58, 350, 122, radius=14)
    for x in range(16, 270, 55):
        canvas.box("#25384a", x, 16, x + 43, 56, radius=4)
    canvas.line("#222222", 3, 0, 76, 345, 76)
    canvas.line("#222222", 3, 0, 90, 330, 90)
    canvas.oval("white", 343, 92, 6)
    for x in 70, 280:
        canvas.oval("#151515", x, 122, 27)
        canvas.oval("#c5c8cc", x, 122, 12)
    return canvas


def balloon(time: float) -> Canvas:
    canvas = Canvas("#ffb56b", "#fff0d0")
    for x, top in (90, 190), (330, 250), (560, 170):
        canvas.shape("#6b7188", x - 210, 360, x, top, x + 210, 360)
        canvas.shape("white", x - 32, top + 28, x, top, x + 32, top + 28)
    canvas.origin = 300 + 8 * time, 135 - 8 * time
    canvas.shape("#1f9d48", -68, 48, 68, 48, 20, 112, -20, 112)
    for colour, across in ("#1f9d48", 84), ("#9be3a8", 58), ("#1f9d48", 30):
        canvas.oval(colour, 0, 0, across, 86)
    for x in -17, 17:
        canvas.line("#4a3520", 2, x, 112, x, 140)
    canvas.box("#8b5a2b", -21, 138, 21, 166, radius=4)
    return canvas


def snowman(time: float) -> Canvas:
    canvas = Canvas("#5e86b8", "#c9dcf0")
    canvas.oval("#eaf1f9", 320, 380, 520, 100)
    for x in 90, 550:
        canvas.box("#5b3a1e", x - 7, 270, x + 7, 305)
        for top, half in (190, 62), (155, 50), (122, 36):
            canvas.shape("#1f5e3a", x - half, top + half * 1.4, x, top, x + half, top + half * 1.4)
    canvas.line("#5b3a1e", 4, 280, 180, 215, 145)
    canvas.line("#5b3a1e", 4, 360, 180, 425, 140 + 14 * math.sin(3 * time))
    for y, size in (272, 64), (187, 48), (116, 36):
        canvas.oval("#b9c8dc", 320, y, size + 2)
        canvas.oval("white", 320, y, size)
    for x, y in (307, 108), (333, 108), (320, 180), (320, 202), (320, 258):
        canvas.oval("black", x, y, 4)
    canvas.shape("#f57c14", 318, 115, 318, 127, 360, 123)
    canvas.box("#8427c9", 282, 142, 358, 160, radius=8)
    canvas.box("#8427c9", 335, 150, 354, 205, radius=4)
    canvas.box("black", 280, 80, 360, 89)
    canvas.box("black", 295, 40, 345, 84)
    canvas.specks("white", 2.5, 40 * time)
    return canvas


def rocket(time: float) -> Canvas:
    canvas = Canvas("#04061a", "#1b2559")
    canvas.specks("#fffbe0", 1.4, 25 * time)
    canvas.oval("#e9e7d6", 530, 85, 48)
    for x, y, size in (515, 70, 9), (548, 98, 11), (512, 105, 6):
        canvas.oval("#c5c3b2", x, y, size)
    canvas.origin = 290, 180 - 10 * time
    flame = 160 + 12 * math.sin(20 * time)
    canvas.shape("#ff7b14", -24, 85, 24, 85, 0, flame)
    canvas.shape("#ffe14a", -12, 85, 12, 85, 0, flame - 32)
    for side in -1, 1:
        canvas.shape("#d8291f", 30 * side, 25, 70 * side, 102, 30 * side, 82)
    canvas.box("#f2f4f7", -34, -58, 34, 88, radius=10)
    canvas.shape("#d8291f", -35, -52, -22, -90, 0, -122, 22, -90, 35, -52)
    canvas.oval("#70798a", 0, -12, 20)
    canvas.oval("#58b9f2", 0, -12, 15)
    return canvas


SCENES: list[Callable[[float], Canvas]] = [house, boat, bus, balloon, snowman, rocket]


def main(path: Path) -> None:
    with av.open(str(path), "w", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", FPS, {"crf": "24", "preset": "slow"})
        stream.width, stream.height = WIDTH, HEIGHT
        for scene in SCENES:
            for step in range(SCENE_SECONDS * FPS):
                image = scene(step / FPS).image.reduce(OVERSAMPLING)
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "assets/sample.mp4")
