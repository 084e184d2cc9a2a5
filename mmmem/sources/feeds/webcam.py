"""A camera of this computer, as `webcam`, `webcam:1`, `1` or `/dev/video1`."""

import re
import sys
from pathlib import Path

import av

from mmmem.errors import InputError
from mmmem.sources.capture import capture
from mmmem.sources.live import Address, Interruption, Kind, number_in


def _parse(text: str, _: Path) -> Address | None:
    if device := re.fullmatch(r"(?:/dev/video)?(\d{1,3})", text):
        text = f"webcam:{device[1]}"
    if (number := number_in(text, "webcam")) is None:
        return None
    if sys.platform == "linux" and not Path(f"/dev/video{number}").exists():
        raise InputError(f"there is no camera /dev/video{number}; try: mmmem watch browser")
    return Address("webcam", number, text, "webcam" if number == "0" else f"webcam {number}")


def _device(number: str) -> tuple[str, str, dict[str, str]]:
    if sys.platform == "darwin":
        return number, "avfoundation", {"framerate": "30"}
    if sys.platform == "win32":
        cameras = [e for e in av.enumerate_input_devices("dshow") if "video" in e.media_types]
        if int(number) >= len(cameras):
            raise Interruption(f"this computer has {len(cameras)} cameras")
        return f"video={cameras[int(number)].name}", "dshow", {}
    return f"/dev/video{number}", "v4l2", {}


KIND = Kind(_parse, lambda number, context: capture(*_device(number), context))
