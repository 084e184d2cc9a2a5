"""Runs the parts on speed with two minutes of one video, in under half an hour on two cores."""

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from benchmarks import processes
from mmmem.sources.container import open_media, video_tracks

SECONDS = 120


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path, nargs="?", default=processes.SAMPLE)
    parser.add_argument("--random-weights", action="store_true", help="download no model")
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="another checkout")
    parser.add_argument("--decord", action="store_true", help="also time the usual script")


def copy_start(video: Path, out: Path) -> None:
    with open_media(video) as source, av.open(out, "w") as copy:
        kept = [video_tracks(video, source)[0], *source.streams.audio[:1]]
        streams = {each.index: copy.add_stream_from_template(each, opaque=True) for each in kept}
        first = (source.start_time or 0) / av.time_base
        for packet in source.demux(kept):
            if packet.size and packet.pts is not None and packet.time_base:
                if packet.pts * packet.time_base - first > SECONDS:
                    break
                packet.stream = streams[packet.stream.index]
                copy.mux(packet)


def run(given: Namespace) -> None:
    with TemporaryDirectory() as scratch:
        copy_start(given.video, video := Path(scratch, f"start{given.video.suffix}"))
        settings = {}
        if given.random_weights:
            from benchmarks.random_models import save_models

            settings = save_models(Path(scratch, "models"))
        models = [f"--set={key}={value}" for key, value in settings.items()]
        against = [f"--against={given.against.resolve()}"] if given.against else []
        whole = video, f"--out={scratch}", *models, *against
        for part in (
            ("stages", video, *models),
            ("ingest", *whole, *["--decord"] * given.decord),
            ("ingest", *whole, "--preset=default"),
            ("answers", *whole),
            ("files", 100, 1000),
        ):
            print(f"\n## {part[0]}\n", flush=True)
            line = [sys.executable, "-m", "benchmarks", *map(str, part)]
            if subprocess.run(line, cwd=processes.ROOT).returncode:
                sys.exit(f"{part[0]} failed; the message above says why")
