"""Video-LLMs that read their own tokens and KV blocks.

A file is named for its `model_type`, and its `ADAPTER` is an `Adapter` with a `Layout` of its own.
"""
