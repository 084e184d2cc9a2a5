"""Frames in, features out; only what has changed reaches the model."""
