"""Optical character recognition, with RapidOCR and the models in its package."""

from typing import Any

from PIL import Image

import mmmem.backends.onnx_runtime  # noqa: F401 (turns ONNX Runtime's telemetry off first)
from mmmem.config.extras import needing
from mmmem.io.images import shrink
from mmmem.types import RGBImage

_MIN_CONFIDENCE = 0.85
_PREVIEW_SIDE = 640


class RapidReader:
    name = "RapidOCR"

    def __init__(self) -> None:
        with needing("ocr", "reading on-screen text"):
            from rapidocr import RapidOCR
        options = {
            "Global.log_level": "critical",
            "Global.text_score": _MIN_CONFIDENCE,
            "Global.use_cls": False,
            "Det.limit_side_len": 32,
            # Each core reads a frame of its own, which is faster than sharing one.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
        self._reader: Any = RapidOCR(params=options)
        self._finder: Any = RapidOCR(params=options | {"Global.use_rec": False})

    def lines(self, image: RGBImage) -> list[str]:
        """Lines of text from the top down. A small copy is tried first: most frames have none."""
        if max(image.shape) > _PREVIEW_SIDE:
            preview = Image.fromarray(shrink(image, _PREVIEW_SIDE))
            if self._finder(preview).boxes is None:
                return []
        found = self._reader(Image.fromarray(image))
        return [str(line) for line in getattr(found, "txts", None) or ()]
