"""The tiers as tensors in RAM, with no store and no pretrained model."""
