"""Loops a video through `mmmem watch` at full speed, searching it, and follows RAM and disk."""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

import psutil

from benchmarks.watch_process import watching


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video")
    parser.add_argument("--hours", type=float, default=24, help="of stream time")
    parser.add_argument("--search", default="a person")
    parser.add_argument("flags", nargs="*", help="for mmmem watch, after --")


def run(given: Namespace) -> None:
    print("| Hours | Frames | Encoded | Keyframes | Captions | Most RAM, MB | Most disk, MB |")
    with watching(
        given.video, "--loop", "--speed=inf", f"--alert={given.search}", *given.flags
    ) as watched:
        process, reported, ram, disk = psutil.Process(watched.pid), 0, 0, 0
        while reported < 8:
            time.sleep(1)
            watched.client.search(given.search)
            info = watched.client.info()
            ram = max(ram, process.memory_info().rss)
            disk = max(disk, sum(file.stat().st_size for file in Path(watched.folder).iterdir()))
            if (hours := info["seconds"] / 3600) >= (reported + 1) * given.hours / 8:
                counts = [
                    info[name]
                    for name in ("frames_seen", "frames_encoded", "keyframes", "captions")
                ]
                cells = [f"{hours:.1f}", *map(str, counts), f"{ram / 1e6:.0f}", f"{disk / 1e6:.1f}"]
                print(f"| {' | '.join(cells)} |", flush=True)
                reported, ram, disk = reported + 1, 0, 0
