"""Floors for recall and refusal under the default thresholds, on the real encoder's embeddings.

The stand-in encoder's cosines are 0 or 1, so no other test would notice a threshold that has moved.
The footage is the sample's drawings, and photographs of materials that MiniWorld installs. The
labels are model-labelled, from the scenes' and the files' names.
"""

from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import pytest

from mmmem import Memory
from mmmem.retrieval import frames
from tests.support import SAMPLE

# For each scene, in order, the wordings that should find it.
DRAWINGS = [
    ["a house", "a small home with a roof", "cottage", "a building with a door and windows"],
    ["a boat", "a sailing boat on the sea", "sailboat", "a red ship"],
    ["a bus", "a yellow school bus on a road", "vehicle with wheels", "public transport"],
    ["a balloon", "a hot air balloon in the sky", "something floating with a basket"],
    ["a snowman", "a figure of snow with a hat", "winter", "a carrot nose"],
    ["a rocket", "a spaceship among the stars", "launch into space", "night sky"],
]
PHOTOGRAPHS = {
    "brick_wall_1": ["a brick wall", "bricks", "masonry"],
    "grass_1": ["grass", "a green lawn"],
    "water_1": ["water", "ripples on a pool"],
    "lava_1": ["lava", "glowing molten rock"],
    "wood_planks_1": ["wooden planks", "boards"],
    "picket_fence_1": ["a fence", "a picket fence"],
    "marble_1": ["marble", "polished stone with veins"],
    "cardboard_1": ["cardboard", "the side of a parcel"],
    "asphalt_1": ["asphalt", "the surface of a road"],
    "door_garage_red": ["a red garage door", "a roller shutter"],
    "floor_tiles_bw_1": ["black and white tiles", "a chequered floor"],
    "airduct_grate_1": ["an air vent", "a ventilation grille"],
}
ABSENT = [
    *("a surgeon washing her hands", "a dog catching a frisbee", "a plate of spaghetti"),
    *("two people playing chess", "a laptop on a desk", "a giraffe", "a guitar", "a cat"),
    *("a woman reading a newspaper", "a cup of coffee", "a football match", "a bicycle"),
    *("a train", "an aeroplane", "a tractor", "a lighthouse", "a tent", "a submarine"),
    *("a staircase", "a carpet", "a window with curtains", "a bookshelf", "a person", "shoes"),
]


@pytest.fixture(scope="module")
def footage():
    """The memory, and for each wording its source and its time range."""
    textures = Path(find_spec("miniworld").origin).parent / "textures"
    truth = {t: ("sample.mp4", 5 * n, 5 * n + 5) for n, texts in enumerate(DRAWINGS) for t in texts}
    with Memory(preset="fast", overrides={"words.enabled": False, "sampling.fps": 0.4}) as memory:
        memory.ingest(SAMPLE)
        for number, (name, texts) in enumerate(PHOTOGRAPHS.items()):
            memory.observe(textures / f"{name}.png", 10 * number, gap="a cut")
            truth |= dict.fromkeys(texts, ("camera", 10 * number, 10 * number + 1))
        yield memory, truth


def shares(footage):
    memory, truth = footage

    def is_first(text, source, start, end):
        return any(m.source == source and start <= m.time < end for m in memory.search(text, 1))

    return {
        "right first": fmean(is_first(text, *place) for text, place in truth.items()),
        "present refused": fmean(not memory.search(text) for text in truth),
        "absent refused": fmean(not memory.search(text) for text in ABSENT),
    }


def is_above_the_floors(figures):
    return (
        figures["right first"] >= 0.9
        and figures["present refused"] <= 0.05
        and figures["absent refused"] >= 0.75
    )


def test_recall_and_refusal(footage):
    assert is_above_the_floors(figures := shares(footage)), figures


@pytest.mark.parametrize("shift", [-0.7, 1])
def test_the_floors_notice_thresholds_that_have_moved(footage, monkeypatch, shift):
    for name in "PLAUSIBLE", "SURE", "_ABOVE_CHANCE":
        monkeypatch.setattr(frames, name, getattr(frames, name) + shift)
    assert not is_above_the_floors(shares(footage))


def test_an_article_changes_nothing(footage):
    for noun in "house", "boat", "bus", "balloon", "fence":
        found = (footage[0].search(text, 1) for text in (noun, f"a {noun}", f"the {noun}"))
        assert len({(best.source, best.time // 5) for (best,) in found}) == 1
