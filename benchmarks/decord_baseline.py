"""The usual way to index a video: decord, SigLIP2 at a frame a second, and FAISS.

Usage: decord_baseline.py MODEL VIDEO INDEX. Entry n of the index is the frame at n seconds.
The model runs in fp32 on a CPU, and in fp16 on CUDA.
"""

import sys

import decord
import faiss
import torch
from transformers import AutoImageProcessor, SiglipVisionModel

BATCH_SIZE = 16


@torch.inference_mode()
def main(name: str, video: str, index_path: str) -> None:
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    processor = AutoImageProcessor.from_pretrained(name)
    model = SiglipVisionModel.from_pretrained(name, dtype=dtype).to(device)
    reader = decord.VideoReader(video)
    rate = reader.get_avg_fps()
    numbers = [int(second * rate) for second in range(int(len(reader) / rate))]
    index = faiss.IndexFlatIP(model.config.hidden_size)
    for start in range(0, len(numbers), BATCH_SIZE):
        frames = list(reader.get_batch(numbers[start : start + BATCH_SIZE]).asnumpy())
        reader.seek(0)  # else decord decodes on while the model runs, and hoards the frames
        pooled = model(**processor(images=frames, return_tensors="pt").to(device)).pooler_output
        index.add(torch.nn.functional.normalize(pooled.float()).cpu().numpy())
    faiss.write_index(index, index_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
