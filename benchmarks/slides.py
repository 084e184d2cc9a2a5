"""Draws a slide talk whose lines appear one by one, and prints searches for `mmmem eval`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

SIZE, FPS, LINE_SECONDS = (1280, 720), 2, 6
# A word in brackets stands on one slide only.
SLIDES = [
    ["Keeping bees", "A year in the [apiary]", "What a [beginner] needs"],
    ["Spring", "Check that the [queen] is laying", "Feed [syrup] if stores are low"],
    ["Summer", "Add a box before they [swarm]", "Count the [varroa] mites each month"],
    ["Harvest", "Spin the frames in an [extractor]", "Last year gave [41] kilograms"],
    ["Winter", "Fit a [mouse] guard", "Questions go to room [B207]"],
]


def slide(lines: list[str]) -> Image.Image:
    picture = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, SIZE[0], 150), "#20405f")
    title, *points = (line.replace("[", "").replace("]", "") for line in lines)
    draw.text((70, 40), title, "white", ImageFont.load_default(60))
    for number, point in enumerate(points):
        draw.text((110, 240 + 90 * number), point, "#222222", ImageFont.load_default(30))
    return picture


def record(path: Path, slides: list[list[str]]) -> Iterator[dict[str, object]]:
    with av.open(str(path), "w") as container:
        stream, time = container.add_stream("libx264", FPS), 0
        stream.width, stream.height = SIZE
        for lines in slides:
            end = time + LINE_SECONDS * len(lines[1:])
            for count, line in enumerate(lines[1:], 2):
                yield {"text": line.split("[")[1].split("]")[0], "start": time, "end": end}
                for _ in range(LINE_SECONDS * FPS):
                    container.mux(stream.encode(av.VideoFrame.from_image(slide(lines[:count]))))
                time += LINE_SECONDS
        container.mux(stream.encode())


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("--slides", type=int, default=len(SLIDES))


def run(given: Namespace) -> None:
    for search in record(given.video, SLIDES[: given.slides]):
        print(json.dumps(search))
