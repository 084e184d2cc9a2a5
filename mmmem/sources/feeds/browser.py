"""The camera of whoever has the page open."""

from mmmem.sources.live import Address, Kind

KIND = Kind(lambda text, _: Address(text, "", text, text) if text == "browser" else None)
