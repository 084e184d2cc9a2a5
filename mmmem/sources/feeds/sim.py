"""A robot in a simulated house. The simulator is an extra, so it is loaded by name."""

from importlib import import_module
from pathlib import Path

from mmmem.sources.live import Address, Kind, number_in

_SIMULATOR = "mmmem.embodied.feed"


def _parse(text: str, _: Path) -> Address | None:
    house = number_in(text, "sim")
    return None if house is None else Address("sim", house, text, f"house {house}")


KIND = Kind(
    _parse,
    lambda house, context: import_module(_SIMULATOR).roam(house, context),
    check=lambda house: import_module(_SIMULATOR),  # says so if the extra is missing
    is_patient=lambda speed: True,
    preset="robot",
)
