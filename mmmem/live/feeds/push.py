"""Frames that a program sends."""

from mmmem.live.addresses import Address
from mmmem.live.feed import Kind

KIND = Kind(lambda text, _: Address(text, "", text, text) if text == "push" else None)
