import pytest

from mmmem import Memory
from tests.support import COLOURS, WiderEncoder, flat


@pytest.mark.parametrize("preset", ["flash-vstream", "rekv"])
def test_slots_of_files_and_cameras_are_merged_and_reindexed(
    open_latent, colours, tmp_path, preset
):
    with open_latent(tmp_path / "a", preset) as first:
        first.ingest(colours)
    with open_latent(tmp_path / "b", preset) as second:
        for time, colour in enumerate(COLOURS[3:6]):
            second.observe(flat(colour), time)
        second.merge(tmp_path / "a")
        assert second.ask("What is blue?", ["a", "b"]).evidence[0].tier == "latent"
    with Memory(tmp_path / "b", encoder=WiderEncoder()) as moved:
        moved.reindex()
        for colour, source in ("blue", "colours.mp4"), ("cyan", "camera"):
            best = moved.ask(f"What is {colour}?", ["a", "b"]).evidence[0]
            assert (best.source, best.tier) == (source, "latent")
        assert moved.check() == []
