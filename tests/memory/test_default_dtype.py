"""A model that loads on another thread changes torch's default dtype while frames are written."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest
import torch

from mmmem import Frame, Hierarchy, Pose, load_settings
from mmmem.backends.hub import Checkpoint, pretrained
from mmmem.config.plugins import built_in
from mmmem.types import Features
from tests.support import flat

KEYS = torch.nn.functional.normalize(
    torch.randn(20, 32, generator=torch.Generator().manual_seed(0))
)


@pytest.fixture(autouse=True)
def restored():
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("policy", built_in("abstract.policy"))
def test_the_tiers_are_the_same_under_any_default(policy):
    def written():
        changes = {"abstract.slots": 4, "abstract.policy": policy, "places.tokens": True}
        hierarchy = Hierarchy(load_settings(overrides=changes))
        for number, key in enumerate(KEYS):
            frame = Frame(1.01 * number, flat("red"), 1.01, Pose((100.1 + number, 0, 0)))
            hierarchy.write(Features(frame, key))
        return hierarchy.state_dict() | vars(hierarchy.tokens(KEYS.shape[1]))

    usual = written()
    torch.set_default_dtype(torch.bfloat16)
    torch.testing.assert_close(written(), usual, rtol=0, atol=0)


def test_loads_on_two_threads_leave_the_default_as_it_was(tmp_path):
    first_began, second_began, first_ended = Event(), Event(), Event()
    (tmp_path / "config.json").write_text("{}")

    def load(dtype, began, awaited):
        def from_pretrained(folder, **options):
            before = torch.get_default_dtype()
            torch.set_default_dtype(dtype)
            began.set()
            awaited.wait(0.3)
            torch.set_default_dtype(before)
            return None, {"missing_keys": []}

        kind = SimpleNamespace(from_pretrained=from_pretrained)
        pretrained(kind, Checkpoint("model", tmp_path, None), dtype)
        first_ended.set()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(load, torch.bfloat16, first_began, second_began)
        assert first_began.wait(60)
        pool.submit(load, torch.float32, second_began, first_ended).result()
        first.result()
    assert torch.get_default_dtype() == torch.float32
