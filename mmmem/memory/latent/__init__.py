"""Memories of the video-LLM's own tokens and KV blocks, which it reads in place of images."""
