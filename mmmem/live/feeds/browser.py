"""The camera of whoever has the page open."""

from mmmem.live.addresses import Address
from mmmem.live.feed import Kind

KIND = Kind(lambda text, _: Address(text, "", text, text) if text == "browser" else None)
