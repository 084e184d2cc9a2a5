"""The embeddings of one range of ids, product-quantised and scanned exhaustively.

Each pair of dimensions takes four bits. Inverted lists would scan less, but a text's embedding is
far from every image's, so the nearest lists often miss its nearest frames.
"""

from functools import cache
from typing import Any, Self

import faiss
import numpy as np
import safetensors.numpy

from mmmem.store.index.index import ENTRY, Entries, Filter
from mmmem.types import Floats

_TRAINED_ON, _FEWEST_TO_TRAIN = 4096, 640


class Segment:
    def __init__(self, index: Any = None, entries: Entries | None = None) -> None:
        """Without an `index`, the embeddings that are added are kept in half precision."""
        self._index = index
        self._on_gpu: Any = None
        self.entries = np.empty(0, ENTRY) if entries is None else entries
        self._streams = np.unique(self.entries["stream"])

    @classmethod
    def compressed(cls, entries: Entries, embeddings: Floats) -> Self:
        segment = cls()
        if len(embeddings) >= _FEWEST_TO_TRAIN:
            embeddings = _even(embeddings)
            width = embeddings.shape[1]
            segment._index = faiss.IndexPQFastScan(width, width // 2, 4, faiss.METRIC_INNER_PRODUCT)
            segment._index.train(embeddings[:: max(1, len(embeddings) // _TRAINED_ON)])
        segment.add(entries, embeddings)
        return segment

    def add(self, entries: Entries, embeddings: Floats) -> None:
        if not len(embeddings):
            return
        embeddings = _even(embeddings)
        self._index = self._index or faiss.IndexScalarQuantizer(
            embeddings.shape[1], faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        self._index.add(embeddings)
        self.entries = np.concatenate([self.entries, entries])
        self._streams, self._on_gpu = np.union1d(self._streams, entries["stream"]), None

    def nearest(self, embedding: Floats, count: int, allowed: Filter) -> tuple[Floats, Entries]:
        """Returns approximate scores, and their entries."""
        mask = allowed(self.entries, self._streams) if len(self.entries) else False
        if not np.any(mask):
            return np.empty(0, np.float32), self.entries[:0]
        query, count = _even(embedding[None]), min(count, len(self.entries))
        if np.all(mask):
            scores, places = self._for_unfiltered().search(query, count)
        else:
            bits = np.packbits(mask, bitorder="little")
            only = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
            scores, places = self._index.search(query, count, params=only)
        return scores[places >= 0], self.entries[places[places >= 0]]

    def _for_unfiltered(self) -> Any:
        """FAISS has no fast scan or filters on a GPU, so the GPU gets decoded embeddings."""
        if self._on_gpu is None and faiss.get_num_gpus():
            decoded, options = faiss.IndexFlatIP(self._index.d), faiss.GpuClonerOptions()
            decoded.add(self._index.reconstruct_n(0, self._index.ntotal))
            options.useFloat16 = True
            self._on_gpu = faiss.index_cpu_to_gpu(_gpu(), 0, decoded, options)
        return self._on_gpu or self._index

    def to_bytes(self) -> bytes:
        index = faiss.serialize_index(self._index) if self._index else np.empty(0, np.uint8)
        return safetensors.numpy.save({"index": index, "entries": self.entries.view(np.uint8)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        parts = safetensors.numpy.load(content)
        index = faiss.deserialize_index(parts["index"]) if parts["index"].size else None
        return cls(index, parts["entries"].view(ENTRY))


@cache
def _gpu() -> Any:
    return faiss.StandardGpuResources()


def _even(embeddings: Floats) -> Floats:
    return np.pad(embeddings, ((0, 0), (0, 1))) if embeddings.shape[1] % 2 else embeddings
