"""The optional dependencies, and the error that says how to install a missing one."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from mmmem.errors import MissingError

log = logging.getLogger(__name__)

# As in pyproject.toml. A pip command that names the packages works however mmmem was installed.
EXTRAS = {
    "archive": ["faiss-cpu>=1.16; sys_platform != 'darwin'"],
    "mcp": ["mcp>=2.4,<3"],
    "mqtt": ["paho-mqtt>=2.1"],
    "ocr": ["rapidocr>=3.10,<4"],
    "open-clip": ["open-clip-torch>=3.0"],
    "parquet": ["pyarrow>=18"],
    "ray": ["ray>=2.50"],
    "ros": ["mcap>=1.2", "mcap-protobuf-support>=0.5", "rosbags>=0.10", "websockets>=15"],
    "sim": ["gymnasium>=1.1", "mujoco>=3.4"],
    "web": ["yt-dlp>=2025.11.12"],
}


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import inside the block into an error that names the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError:
        raise missing(extra, purpose) from None


@cache
def is_installed(extra: str, purpose: str, package: str) -> bool:
    """Whether `package` can be imported. If not, it warns once, and the work goes on without."""
    if not (is_there := bool(find_spec(package))):
        log.warning("%s", missing(extra, purpose))
    return is_there


def missing(extra: str, purpose: str) -> MissingError:
    command = shlex.join(["pip", "install", *EXTRAS[extra]])
    return MissingError(f"{purpose} needs mmmem[{extra}]; run: {command}")
