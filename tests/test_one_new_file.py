"""Sources, an encoder and a policy are each added by one file, in a copy of the package."""

import shutil
import subprocess
import sys

from tests.support import ROOT

FILES = {
    "sources/formats/shades.py": """
import numpy as np
from mmmem import Frame, SourceInfo

def recognises(named):
    return getattr(named, "suffix", "") == ".shades"

def as_source(path, options):
    return Shades(path)

class Shades:
    def __init__(self, path):
        self.path = path

    def describe(self, fps):
        return SourceInfo(self.path.name, self.path)

    def fingerprint(self):
        return self.path.read_text()

    def frames(self, fps, longest_side, after=None):
        for second, shade in enumerate(self.path.read_text().split()):
            yield Frame(second, np.full((8, 8, 3), int(shade), np.uint8), 1)
""",
    "backends/image_text/brightness.py": """
import numpy as np
from mmmem import EncoderIdentity

class ENCODER:
    def __init__(self, checkpoint, precision, device):
        self.identity = EncoderIdentity("brightness", checkpoint.name, checkpoint.revision, "")

    def encode_pictures(self, pictures):
        keys = np.eye(4, dtype="f4")[[int(each.mean()) // 64 for each in pictures]]
        return keys, keys[:, None, None]

    def encode_texts(self, texts):
        return np.eye(4, dtype="f4")[[3 * (each == "bright") for each in texts]]
""",
    "sources/feeds/lamp.py": """
import numpy as np
from mmmem.sources.live import Address, Kind, PendingFrame, RawFrame

def parse(text, folder):
    return Address("lamp", text[7:], text, "lamp") if text.startswith("lamp://") else None

def shine(shade, rig):
    shot = PendingFrame(np.full((8, 8, 3), int(shade), np.uint8))
    yield RawFrame(shot.clock, lambda: shot)
    shot.written.result()
    rig.threads.stopping.set()

KIND = Kind(parse, shine)
""",
    "memory/policies/newest.py": """
def newest(slots, size):
    return slots[-size:]
""",
}
PROGRAM = """
import mmmem
from mmmem.live.plan import LiveSource, Plan
from mmmem.live.watch import Watch

settings = {"encoder.backend": "brightness", "encoder.model": "weights"}
settings |= {"abstract.policy": "newest", "abstract.slots": 2}
with mmmem.Memory.open(preset="fast", overrides=settings) as memory:
    memory.ingest("footage")
    (moment,), tokens = memory.search("bright"), memory.tokens()
    print(moment.source, moment.time, tokens.time[tokens.tier == 1].tolist())
plan = Plan([LiveSource.parse("lamp://255")])
with Watch("seen", plan, preset="fast", overrides=settings) as watch:
    watch.wait()
    with watch.searching() as memory:
        print(memory.search("bright")[0].source)
"""


def test_each_is_found_by_its_file(tmp_path):
    for folder in "mmmem", "configs":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    others = {"footage/day.shades": "0 100 255 150", "weights/none.safetensors": ""}
    for name, content in ({f"mmmem/{name}": code for name, code in FILES.items()} | others).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, cwd=tmp_path)
    assert done.stdout.splitlines() == [b"day.shades 2.0 [2.0, 3.0]", b"lamp"], done.stderr
