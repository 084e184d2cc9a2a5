import numpy as np

from mmmem.store.embeddings import load_table
from tests.support import COLOURS, flat


def test_a_table_that_is_kept_up_to_date_equals_one_that_is_loaded(open_toy):
    memory = open_toy(preset="live", overrides={"storage.max_keyframes": 40})
    random = np.random.default_rng(0)
    for time in range(90):
        image, left = flat("black", 72, 128), random.integers(100)
        image[30:50, left : left + 20] = flat(random.choice(COLOURS), 20, 20) * (time > 5)
        memory.observe(image, time, random.choice(["door", "yard", "shed"]))
        if random.random() < 0.5:
            memory.flush()
            kept, loaded = memory.store.keyframes.table(), load_table(memory.store.database)
            for name in "id", "start", "end":
                assert np.array_equal(getattr(kept, name), getattr(loaded, name))
            assert np.array_equal(kept.embeddings(slice(None)), loaded.embeddings(slice(None)))
            for query in np.eye(9, dtype=np.float32):
                assert np.array_equal(
                    kept.best(kept.pooled @ query), loaded.best(loaded.pooled @ query)
                )
    assert len(loaded.pooled) > len(loaded.id) + 10
