"""Lays recordings over a video at even steps, then searches by paraphrase and asks about them.

A recording is found if the first result begins within 2 s of the span in which it sounds. An answer
is right if it contains the label's word. Needs the ffmpeg program.
"""

import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from mmmem import load_settings
from mmmem.config.presets import parse_assignments
from mmmem.evaluation.cache import ResultCache
from mmmem.evaluation.replay import scratch_memory
from mmmem.io.tables import read_rows
from mmmem.sources.media_file import AudioFile
from mmmem.sources.video_file import VideoFile

LABELS = Path(__file__).parent / "labels/speech.jsonl"
SLACK_SECONDS = 2


def lay_over(video: Path, starts: dict[Path, int], out: Path) -> None:
    """In place of the video's own sound."""
    inputs = [part for file in (video, *starts) for part in ("-i", str(file))]
    delayed = (f"[{n}:a]adelay={1000 * at}:all=1[{n}]" for n, at in enumerate(starts.values(), 1))
    names = "".join(f"[{n + 1}]" for n in range(len(starts)))
    mix = ";".join([*delayed, f"{names}amix={len(starts)}:normalize=0[sound]"])
    output = ["-filter_complex", mix, "-map", "0:v", "-map", "[sound]", "-c:v", "copy", str(out)]
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *inputs, *output], check=True)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    parser.add_argument("recordings", type=Path, help="their folder")
    parser.add_argument("--labels", type=Path, default=LABELS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")


def run(given: Namespace) -> None:
    settings = load_settings(overrides=parse_assignments(given.set))
    labels = {given.recordings / row["file"]: row for row in read_rows(given.labels, ["file"])}
    step = (VideoFile(given.video).describe(1).seconds or 0) / (len(labels) + 1)
    starts = {file: round(step * number) for number, file in enumerate(labels, 1)}
    rows, found, right = [], [], []
    with (
        TemporaryDirectory() as folder,
        closing(ResultCache()) as cache,
        scratch_memory(settings, "auto", cache) as memory,
    ):
        lay_over(given.video, starts, spoken := Path(folder, "spoken.mkv"))
        memory.ingest(spoken)
        for file, label in labels.items():
            start, seconds = starts[file], AudioFile(file).describe(1).seconds or 0
            hits = memory.search(label["paraphrase"], 1)
            offsets = [hit.start - start for hit in hits if hit.origin == "speech"]
            found.append(any(-SLACK_SECONDS <= at <= seconds + SLACK_SECONDS for at in offsets))
            row = [file.name, found[-1], *([f"{offsets[0]:+.1f}"] if offsets else [""])]
            if question := label.get("question"):
                answer = memory.ask(question).answer
                right.append(label["answer"].lower() in answer.lower())
                row += [right[-1], answer[:70]]
            rows.append(row)
    print(tabulate(rows, ["recording", "found", "off by", "right", "answer"], "github"))
    print(f"found {sum(found)}/{len(found)}, answered {sum(right)}/{len(right)}")
