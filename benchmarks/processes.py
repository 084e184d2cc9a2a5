"""Runs a checkout of mmmem as whole processes, and measures them. Unix only."""

import os
import platform
import re
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import NamedTuple

from mmmem.io.threads import usable_cores

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "assets/sample.mp4"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of its resident memory."""
    output: str


class Checkout(NamedTuple):
    name: str
    folder: Path
    settings: list[str]
    """As `KEY=VALUE`, for its ingests."""

    def python(self, *arguments: object) -> Run:
        line = [sys.executable, "-P", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
        with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
            began = perf_counter()
            process = subprocess.Popen(line, env=environment, stdout=output, stderr=errors)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = perf_counter() - began
            for file in output, errors:
                file.seek(0)
            if process.returncode:
                sys.exit(f"{' '.join(line)} failed:\n{errors.read()}")
            unit = 1 if sys.platform == "darwin" else 1024
            return Run(seconds, usage.ru_maxrss * unit / 1e6, output.read())

    def ingest(self, video: Path, memory: Path, preset: str) -> Run:
        flags = [f"--preset={preset}", *(f"--set={each}" for each in self.settings)]
        return self.python("-m", "mmmem", "ingest", video, f"--memory={memory}", *flags)


def declare_settings(parser: ArgumentParser) -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")


def declare_checkouts(parser: ArgumentParser) -> None:
    declare_settings(parser)
    parser.add_argument("--against", type=Path, metavar="FOLDER", help="another checkout")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="keeps the memories and times")


def checkouts(given: Namespace) -> list[Checkout]:
    folders = {"this": ROOT} | ({"other": given.against.resolve()} if given.against else {})
    return [Checkout(name, folder, given.set) for name, folder in folders.items()]


def memory_of(out: Path, checkout: Checkout, preset: str, video: Path) -> Path:
    return out / checkout.name / preset / f"{video.name}.mem"


def processor() -> str:
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", details)
    units = sorted(set(re.findall(r"\b(?:avx2|avx512_vnni|avx_vnni|amx_int8|asimddp)\b", details)))
    return ", ".join(
        [f"{usable_cores()} cores of {name[1] if name else platform.machine()}", *units]
    )
