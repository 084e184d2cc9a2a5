import math
from itertools import pairwise

import pytest

from mmmem.ingest.distributed.cluster import join
from mmmem.ingest.identity import stream_for
from mmmem.ingest.pipeline import written_shard
from mmmem.sources.video_file import VideoFile, VideoPiece
from tests.support import found

PIECES = {"sampling.piece_chunks": 1}


def add_pieces(memory, video, edges):
    stream = stream_for(memory.store, VideoFile(video), memory.settings)
    for span in pairwise(edges):
        piece = VideoPiece(video, stream.fingerprint, *span)
        with written_shard(None, piece, memory.models, memory.settings, True) as shard:
            join(memory.store, stream, shard, span, memory.settings)


def keys_of(memory):
    sql = "SELECT time, start_time, end_time, key FROM keyframes ORDER BY time"
    return memory.store.database.run(sql)


@pytest.mark.parametrize(
    "edges", [[0, 16, 32, math.inf], [0, 16, 32, 48, 64, math.inf], [0, 16], [16, 32]]
)
def test_pieces_and_then_the_rest_give_what_one_pass_does(open_toy, talk, edges):
    whole, joined = (open_toy(preset="default", overrides=PIECES) for _ in range(2))
    whole.ingest(talk)
    add_pieces(joined, talk, edges)
    assert joined.info().streams == whole.info().streams or edges[-1] < math.inf
    assert joined.ingest(talk).streams == whole.info().streams
    assert keys_of(joined) == keys_of(whole)
    for text in "lime", "red", "xylophone":
        assert found(joined, text) == found(whole, text)
    assert sum(slot.weight for slot in joined.store.meta.consolidated_slots()) == pytest.approx(45)
    assert joined.check() == []


def test_a_piece_does_not_bring_back_what_was_forgotten(open_toy, talk):
    memory = open_toy(preset="default", overrides=PIECES)
    add_pieces(memory, talk, [0, 16])
    memory.forget(after=19.5, before=39.5)
    add_pieces(memory, talk, [16, 32, math.inf])
    memory.ingest(talk)
    assert (found(memory, "blue"), len(found(memory, "red"))) == ([], 2)
