"""Retrieval from a view of the memory: frames, texts, intervals, positions and slots."""
