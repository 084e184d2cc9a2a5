"""Frames that a program sends."""

from mmmem.sources.live import Address, Kind

KIND = Kind(lambda text, _: Address(text, "", text, text) if text == "push" else None)
