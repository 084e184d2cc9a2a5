"""Follows labelled objects: masks in DAVIS's layout, or people in PETS's XML.

A DAVIS folder has NAME.mp4 and NAME/00000.png onwards for each sequence. J is the masks' IoU, and F
the F-measure of their outlines. A person is held in a frame if the tracked box overlaps theirs more
than anyone else's, with an IoU of at least 0.3. Each is tracked from the first frame in which they
are wholly in view and apart from the others. Every second sequence and person was used for tuning.
"""

import math
import resource
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from time import perf_counter
from xml.etree import ElementTree

import numpy as np
import scipy
from PIL import Image

from mmmem import Memory
from mmmem.config.presets import parse_assignments
from mmmem.memory.tracking.window import box_of
from mmmem.perception.tracking import overlap
from mmmem.retrieval.tracking import tracker_of
from mmmem.sources.video_file import VideoFile
from mmmem.types import Box, Frame, Mask

HELD_IOU, OUTLINE_TOLERANCE = 0.3, 0.008
HALVES = "for tuning", "held out"


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("footage", type=Path, help="a DAVIS folder, or a video with --people")
    parser.add_argument("--people", type=Path, help="the XML file with the video's boxes")
    parser.add_argument("--preset", default="default", help="or `copy`, for the first mask")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--from-box", action="store_true", help="start from a box, not a mask")
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--repeat", type=int, help="play one sequence to and fro, and show the RAM")


def run(given: Namespace) -> None:
    preset = "default" if given.preset == "copy" else given.preset
    with Memory(preset=preset, overrides=parse_assignments(given.set)) as memory:
        if given.repeat:
            _at_length(given, memory)
            return
        results = defaultdict(list)
        for half, name, scores in (_people if given.people else _sequences)(given, memory):
            print(f"{name}: {np.mean(scores):.3f} over {len(scores)} frames", flush=True)
            results[half].append(scores)
    results["all"] = [each for own in results.values() for each in own]
    for half, own in results.items():
        by_object, by_frame = np.mean(list(map(np.mean, own))), np.concatenate(own).mean()
        print(f"{half}: {by_object:.3f} by object, {by_frame:.3f} by frame")


def _frames(path: Path) -> Iterator[Frame]:
    return VideoFile(path).frames_at_ticks(1000, 4096)


def _labelled(video: Path) -> list[Mask]:
    return [
        np.array(Image.open(e).convert("L")) > 0 for e in sorted(video.with_suffix("").iterdir())
    ]


def _sequences(given: Namespace, memory: Memory) -> Iterator[tuple[str, str, list[float]]]:
    for number, video in enumerate(sorted(given.footage.glob("*.mp4"))):
        if given.half in (None, half := HALVES[number % 2]):
            (first, *frames), (prompt, *masks) = _frames(video), _labelled(video)
            found, started = [prompt for _ in frames], perf_counter()
            if given.preset != "copy":
                tracker = tracker_of(memory.models, memory.settings.track)
                tracker.start(
                    first.picture, first.time, box_of(prompt) if given.from_box else prompt
                )
                started, nothing = perf_counter(), np.zeros_like(prompt)
                followed = (tracker.follow(each.picture, each.time) for each in frames)
                found = [nothing if each is None else each for each in followed]
            name = f"{video.stem} ({(perf_counter() - started) / len(frames):.3f} s a frame)"
            yield half, name, list(map(j_and_f, found, masks))[:-1]  # as DAVIS leaves the last out


def j_and_f(found: Mask, true: Mask) -> float:
    if not (found.any() and true.any()):
        return float(found.any() == true.any())
    outlines = [each ^ scipy.ndimage.binary_erosion(each, border_value=1) for each in (found, true)]
    ours, theirs = map(np.argwhere, outlines)
    if not len(ours):
        return float(true.mean()) / 2
    tolerance = math.ceil(OUTLINE_TOLERANCE * math.hypot(*true.shape))
    precision, recall = (
        (scipy.spatial.KDTree(other).query(one)[0] <= tolerance).mean()
        for one, other in ((ours, theirs), (theirs, ours))
    )
    outline = 2 * precision * recall / max(precision + recall, 1e-9)
    return float((found & true).sum() / (found | true).sum() + outline) / 2


def _people(given: Namespace, memory: Memory) -> Iterator[tuple[str, str, list[float]]]:
    frames = list(_frames(given.footage))
    boxes = _boxes(given.people, frames[0].picture.shape[1::-1])
    for number, person in enumerate(sorted({person for each in boxes for person in each})):
        shown = [n for n, each in enumerate(boxes) if person in each]
        first = next(n for n in shown if _is_clear(boxes[n], person))
        if given.half in (None, half := HALVES[number % 2]):
            tracker, held = tracker_of(memory.models, memory.settings.track), []
            tracker.start(frames[first].picture, frames[first].time, boxes[first][person])
            for frame, true in islice(zip(frames, boxes, strict=True), first + 1, shown[-1] + 1):
                mask = tracker.follow(frame.picture, frame.time)
                if person in true:
                    held.append(float(mask is not None and _is_held(box_of(mask), true, person)))
            yield half, f"person {person}", held


def _is_held(box: Box, true: dict[int, Box], person: int) -> bool:
    return overlap(box, true[person]) >= max(HELD_IOU, *(overlap(box, e) for e in true.values()))


def _is_clear(boxes: dict[int, Box], person: int) -> bool:
    box = boxes[person]
    others = (overlap(box, each) for other, each in boxes.items() if other != person)
    return min(box) > 0 and max(box) < 1 and max(others, default=0) < 0.05


def _boxes(path: Path, size: tuple[int, ...]) -> list[dict[int, Box]]:
    def box(person: ElementTree.Element) -> Box:
        x, y, width, height = (float(person[0].attrib[name]) for name in ("xc", "yc", "w", "h"))
        edges = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        return tuple((edges / (size * 2)).tolist())

    frames = ElementTree.parse(path).iter("frame")
    return [
        {int(each.attrib["id"]): box(each) for each in frame.iter("object")} for frame in frames
    ]


def _at_length(given: Namespace, memory: Memory) -> None:
    video = min(given.footage.glob("*.mp4"))
    frames, masks = list(_frames(video)), _labelled(video)
    tracker, time = tracker_of(memory.models, memory.settings.track), 0.0
    tracker.start(frames[0].picture, time, masks[0])
    for turn in range(given.repeat):
        scores, started = [], perf_counter()
        for frame, true in list(zip(frames, masks, strict=True))[:: (-1) ** turn][1:]:
            mask = tracker.follow(frame.picture, time := time + frames[1].time)
            scores.append(0 if mask is None else j_and_f(mask, true))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        seconds = (perf_counter() - started) / len(scores)
        print(f"{turn + 1}: J&F {np.mean(scores):.3f}, {peak:.0f} MB, {seconds:.3f} s a frame")
