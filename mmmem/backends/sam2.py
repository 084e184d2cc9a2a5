"""SAM 2's own tracker through transformers, frame by frame and at a fixed size."""

from typing import Any

import numpy as np
from transformers import Sam2VideoModel, Sam2VideoProcessor

from mmmem.backends.devices import choose_device, choose_dtype, inference, using
from mmmem.backends.hub import Checkpoint, loading, pretrained, quiet_transformers
from mmmem.types import Box, Mask, RGBImage


class Sam2Tracker:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self._device = choose_device(device)
        self._dtype = choose_dtype("auto", self._device)
        with using(self._device):
            self._model = pretrained(Sam2VideoModel, checkpoint, self._dtype).to(self._device)
        with loading(checkpoint.name), quiet_transformers():
            self._processor: Any = Sam2VideoProcessor.from_pretrained(checkpoint.folder)

    @inference
    def start(self, image: RGBImage, time: float, prompt: Box | Mask) -> Mask | None:
        self._session = self._processor.init_video_session(
            inference_device=self._device, dtype=self._dtype
        )
        given: dict[str, Any] = {"input_masks": prompt}
        if not isinstance(prompt, np.ndarray):
            given = {"input_boxes": [[np.multiply(prompt, image.shape[1::-1] * 2).tolist()]]}
        self._processor.add_inputs_to_inference_session(
            self._session, 0, 1, original_size=image.shape[:2], **given
        )
        self._number = -1
        return self.follow(image, time)

    @inference
    def follow(self, image: RGBImage, time: float) -> Mask | None:
        session, self._number = self._session, self._number + 1
        pixels = self._processor(images=image, return_tensors="pt").pixel_values[0]
        logits = self._model(session, self._number, pixels).pred_masks
        # A session keeps every frame and output, though the model reads only the last few.
        session.processed_frames.clear()
        stale = self._number - self._model.config.max_object_pointers_in_encoder
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(stale, None)
        session.frames_tracked_per_obj[0].pop(stale, None)
        mask = self._processor.post_process_masks([logits.float()], [image.shape[:2]])[0][0, 0]
        return np.asarray(mask.cpu()) if mask.any() else None
