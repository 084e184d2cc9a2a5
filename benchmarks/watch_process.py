"""`mmmem watch` as a process of its own, for the benchmarks of live streams."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple

from mmmem.client import Client


class Watched(NamedTuple):
    client: Client
    url: str
    pid: int
    folder: str


@contextmanager
def watching(*arguments: str) -> Iterator[Watched]:
    with TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "mmmem", "watch", *arguments, "--port=0", "--memory", folder]
        with subprocess.Popen(
            line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            assert process.stderr
            try:
                for message in process.stderr:
                    if message.startswith("The page is at "):
                        break
                    sys.stderr.write(message)
                else:
                    sys.exit("mmmem watch did not start")
                Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
                url = message.split()[4].rstrip(";")
                yield Watched(Client(url), url, process.pid, folder)
            finally:
                process.terminate()
                process.wait()
