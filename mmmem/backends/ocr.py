"""Reads the text in a picture, with RapidOCR and the models in its package."""

from typing import Any

from PIL import Image

import mmmem.backends.onnx_runtime  # noqa: F401 (turns ONNX Runtime's telemetry off first)
from mmmem.config.extras import needing
from mmmem.io.images import shrink
from mmmem.types import RGBImage

_LEAST_CONFIDENCE = 0.85
_SIDE_FOR_A_GLANCE = 640


class RapidReader:
    name = "RapidOCR"

    def __init__(self) -> None:
        with needing("ocr", "reading on-screen text"):
            from rapidocr import RapidOCR
        self._engine: Any = RapidOCR(
            params={
                "Global.log_level": "critical",
                "Global.text_score": _LEAST_CONFIDENCE,
                "Det.limit_side_len": 32,
            }
        )

    def lines(self, image: RGBImage) -> list[str]:
        """From the top down. Most footage has none, which a small copy tells for less."""
        if max(image.shape) > _SIDE_FOR_A_GLANCE:
            glance = Image.fromarray(shrink(image, _SIDE_FOR_A_GLANCE))
            if self._engine(glance, use_cls=False, use_rec=False).boxes is None:
                return []
        found = self._engine(Image.fromarray(image), use_cls=False, use_rec=True)
        return [str(line) for line in getattr(found, "txts", None) or ()]
