"""Frames at given times, decoded from the recording, or else taken from the keyframes."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from mmmem.errors import InputError
from mmmem.io.images import LARGEST_SIDE, from_jpeg, shrink, to_jpeg
from mmmem.io.times import format_seconds
from mmmem.retrieval.view import View, view_of
from mmmem.sources.video_file import VideoFile
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.types import Box, Frame, Moment, Query, RGBImage

# A screen recording has no frames while nothing changes.
_MAX_LATENESS_SECONDS = 0.5


def even_frames(
    store: Store, query: Query, count: int, side: int, box: Box | None
) -> tuple[list[Moment], list[str]]:
    """Returns the middle frame of each of `count` equal parts, and sentences on what is missing."""
    found, notices = dict[tuple[str, float], Moment](), []
    with view_of(store, query) as view:
        files: dict[int, object] = {}
        for stretch, time in _even_times(_stretches(view), count):
            stream = stretch.stream
            if store.marks.is_forgotten(stream.id, time):
                notices.append("A part of that range has been forgotten.")
                continue
            if stream.id not in files:
                files[stream.id] = store.files.recording_of(stream)
            if not isinstance(file := files[stream.id], VideoFile):
                notices.append(f"No recording of {stream.name} is at hand; these are keyframes.")
                file = None
            if frame := _frame(view, stream.id, file, time, LARGEST_SIDE if box else side):
                image = _zoomed(frame.picture, box, side) if box else shrink(frame.picture, side)
                moment = view.moment_over(stream.id, time, time, time, 0)
                time = round(frame.time, 3)
                times = {"start": time, "end": time, "time": time, "at": stream.date_of(time)}
                fields = times | {"jpeg": to_jpeg(image, 90), "box": None}
                found.setdefault((stream.name, time), replace(moment, **fields))  # type: ignore[arg-type]
    notices += ["No frame of that time is kept."] * (not found)
    return list(found.values()), list(dict.fromkeys(notices))


def _stretches(view: View) -> list[Stretch]:
    filmed = [each for each in view.streams.values() if each.frames_seen]
    found = []
    for stream in sorted(filmed, key=lambda each: view.order(each.id, 0)):
        after, before = view.windows[stream.id]
        if (start := max(after, stream.first_time)) <= (end := min(before, stream.expected_end)):
            found.append(Stretch(stream, start, end))
    if not found:
        length = format_seconds(max((each.expected_end for each in filmed), default=0))
        cause = f"at that time; the footage ends at {length}" if filmed else "in that source"
        raise InputError(f"nothing was filmed {cause}")
    return found


def _even_times(stretches: list[Stretch], count: int) -> list[tuple[Stretch, float]]:
    ends = np.cumsum([each.end - each.start for each in stretches])
    if not ends[-1]:
        return [(each, each.start) for each in stretches[:count]]
    places = (np.arange(count) + 0.5) * ends[-1] / count
    pairs = zip(ends.searchsorted(places).tolist(), places.tolist(), strict=True)
    return [(stretches[n], stretches[n].end - float(ends[n] - place)) for n, place in pairs]


def _frame(view: View, stream: int, file: VideoFile | None, time: float, side: int) -> Frame | None:
    marks = view.store.marks
    frame = file and (
        file.frame_at(time, side) or file.frame_at(max(0, time - _MAX_LATENESS_SECONDS), side)
    )
    is_on_time = frame and frame.time <= time + _MAX_LATENESS_SECONDS
    if frame and is_on_time and not marks.is_forgotten(stream, frame.time):
        return frame
    row = view.row_at(stream, time)
    if row is None or not (jpeg := view.store.keyframes.jpeg(int(view.table.id[row]))):
        return None
    # A keyframe stands for all the time in which the view stayed the same.
    is_covered = view.table.start[row] - 0.001 <= time <= view.table.end[row] + 0.001
    taken = time if file else float(np.clip(view.table.time[row], *view.windows[stream]))
    return Frame(taken, from_jpeg(jpeg)) if is_covered else None


def _zoomed(image: RGBImage, box: Box, side: int) -> RGBImage:
    """A small region is enlarged, since a model spends its tokens by the pixel."""
    height, width, _ = image.shape
    left, top = min(int(box[0] * width), width - 1), min(int(box[1] * height), height - 1)
    region = image[top : math.ceil(box[3] * height), left : math.ceil(box[2] * width)]
    scale = side / max(region.shape[:2])
    size = (max(1, round(region.shape[1] * scale)), max(1, round(region.shape[0] * scale)))
    return np.asarray(Image.fromarray(region).resize(size, Image.Resampling.BICUBIC))
