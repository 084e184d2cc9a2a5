"""Adapters that let a video-LLM take cached visual tokens and KV blocks as input.

A file is named for its `model_type`, and its `ADAPTER` is an `Adapter` with a `Layout` of its own.
"""
