"""Perception before memory: the change gate, encoding, regions, tracking, speech and OCR."""
