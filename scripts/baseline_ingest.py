"""The usual way to index a video: decord, SigLIP2 in fp32 at a frame a second, and FAISS.

Usage: baseline_ingest.py VIDEO INDEX. Entry n of the index is the frame at n seconds.
"""

import sys

import decord
import faiss
import torch
from transformers import AutoImageProcessor, SiglipVisionModel

MODEL = "google/siglip2-base-patch16-224"
BATCH_SIZE = 16


@torch.inference_mode()
def main(video: str, index_path: str) -> None:
    processor = AutoImageProcessor.from_pretrained(MODEL)
    model = SiglipVisionModel.from_pretrained(MODEL, dtype=torch.float32)
    reader = decord.VideoReader(video)
    rate = reader.get_avg_fps()
    numbers = [int(second * rate) for second in range(int(len(reader) / rate))]
    index = faiss.IndexFlatIP(model.config.hidden_size)
    for start in range(0, len(numbers), BATCH_SIZE):
        frames = list(reader.get_batch(numbers[start : start + BATCH_SIZE]).asnumpy())
        reader.seek(0)  # else decord decodes on while the model runs, and hoards the frames
        keys = model(**processor(images=frames, return_tensors="pt")).pooler_output
        index.add(torch.nn.functional.normalize(keys).numpy())
    faiss.write_index(index, index_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
