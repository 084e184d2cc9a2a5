"""Models in 8-bit integers on ONNX Runtime: the fast path on a CPU. None needs transformers."""
