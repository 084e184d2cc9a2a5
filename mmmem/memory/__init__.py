"""The tiers of one stream as tensors in RAM."""
