"""Object detection with any detection model of transformers."""

import torch
from PIL import Image
from torchvision.ops import batched_nms
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from mmmem.backends.devices import choose_device, inference, using
from mmmem.backends.hub import fetch, loading, pretrained, quiet_transformers
from mmmem.backends.protocols import Detection
from mmmem.types import RGBImage

_NMS_IOU = 0.6


class TransformersDetector:
    def __init__(self, name: str, side: int, device: str) -> None:
        self.name, checkpoint = name, fetch(name)
        self._model = pretrained(AutoModelForObjectDetection, checkpoint, torch.float32)
        self._device = choose_device(device)
        with using(self._device):
            self._model.to(self._device)
        with loading(self.name), quiet_transformers():
            self._processor = AutoImageProcessor.from_pretrained(
                checkpoint.folder, trust_remote_code=False
            )
        takes_any_size = "shortest_edge" in checkpoint.image_processing()["size"]
        size = {"shortest_edge": side, "longest_edge": 2 * side}
        self._sizing = {"size": size} if takes_any_size else {}

    @inference
    def detect(self, image: RGBImage, least_score: float) -> list[Detection]:
        inputs = self._processor(Image.fromarray(image), return_tensors="pt", **self._sizing)
        outputs = self._model(**inputs.to(self._model.device))
        (found,) = self._processor.post_process_object_detection(outputs, least_score)
        boxes, scores, labels = found["boxes"].clamp(0, 1), found["scores"], found["labels"]
        names = self._model.config.id2label
        return [
            Detection(names[int(labels[n])].lower(), tuple(boxes[n].tolist()), float(scores[n]))
            for n in batched_nms(boxes, scores, labels, _NMS_IOU)
        ]
