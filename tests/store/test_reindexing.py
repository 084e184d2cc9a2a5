import pytest

from mmmem.errors import ModelError
from tests.room import look_around
from tests.support import WiderEncoder, flat, found


def test_the_old_keys_serve_until_the_new_are_whole(heard, open_toy):
    class Interrupted(WiderEncoder):
        def encode_pictures(self, pictures):
            if self.batches:
                raise KeyboardInterrupt
            return super().encode_pictures(pictures)

    folder, before = heard.store.folder, found(heard, "blue")
    with pytest.raises(KeyboardInterrupt):
        open_toy(folder, None, encoder=Interrupted(), overrides={"encoder.batch_size": 3}).reindex()
    assert found(heard, "blue") == before
    heard.observe(flat("yellow"), 0)
    moved = open_toy(folder, None, encoder=(encoder := WiderEncoder()))
    assert "wider" in moved.reindex().encoder
    assert (sum(encoder.batches), found(moved, "blue"), moved.check()) == (2, before, [])
    assert moved.tokens().features.any(dim=0).nonzero().flatten().tolist() == [3, 4, 5, 6]
    assert not (folder / "reindex").exists()
    with pytest.raises(ModelError, match="embeddings come from"):
        heard.observe(flat("red"), 1), heard.flush()
    moved.observe(flat("cyan"), 1)
    assert [found(moved, each)[0][:2] for each in ("yellow", "cyan")] == [
        ("camera", 0),
        ("camera", 1),
    ]


def test_things_and_crops_move_too(open_toy, tmp_path):
    with open_toy(tmp_path / "m", "robot") as robot:
        look_around(robot, {"red": (2, 0), "blue": (-1, 2)})
        position = robot.locate("blue").position
    moved = open_toy(tmp_path / "m", None, encoder=WiderEncoder())
    moved.reindex()
    assert moved.locate("blue").position == position
