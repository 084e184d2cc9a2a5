from threading import Event

import pytest

from mmmem import Frame
from mmmem.ingest.writer import MAX_CHUNK_FRAMES, read_ahead
from tests.support import flat


def chunk_times(times, seconds):
    chunks = read_ahead((Frame(time, flat("red")) for time in times), seconds)
    return [[frame.time for frame in chunk] for chunk in chunks]


def test_chunks_align_to_stream_time_wherever_the_frames_start():
    assert chunk_times([3, 4, 7.9, 8, 30], 4) == [[3], [4, 7.9], [8], [30]]


def test_a_fast_stream_is_split():
    assert max(map(len, chunk_times([n / 100 for n in range(200)], 16))) == MAX_CHUNK_FRAMES


def test_the_next_chunk_is_decoded_meanwhile_and_its_failure_arrives_in_turn():
    decoded = Event()

    def frames():
        yield from (Frame(time, flat("red")) for time in (0, 1))
        decoded.set()
        raise OSError("card pulled")

    chunks = read_ahead(frames(), 1)
    assert len(next(chunks)) == 1
    assert decoded.wait(60)
    with pytest.raises(OSError, match="card pulled"):
        next(chunks)
