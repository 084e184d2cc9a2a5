"""Image-text encoders. A file is named as `encoder.backend` names it, and has one class:

ENCODER(checkpoint: Checkpoint, precision: str, device: str) -> Encoder
"""
