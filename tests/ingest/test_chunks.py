from itertools import islice
from threading import Event

import pytest

from mmmem import Frame, Source, SourceInfo
from mmmem.errors import SourceError
from mmmem.ingest.writer import MAX_CHUNK_FRAMES, read_ahead
from mmmem.io.threads import in_parallel
from tests.support import COLOURS, ColourEncoder, flat, toy_memory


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


class Once(Source):
    """Like a user's stream, it cannot be read again. It fails at the end if `error` is given."""

    def __init__(self, on_second=lambda second: None, error=None):
        self.seconds, self.on_second, self.error = iter(range(40)), on_second, error

    def describe(self, fps):
        return SourceInfo("once", None, None, None)

    def fingerprint(self):
        return "once"

    def frames(self, fps, longest_side, after=None):
        for second in self.seconds:
            self.on_second(second)
            yield Frame(second, flat(COLOURS[second % len(COLOURS)]), 1)
        if self.error:
            raise self.error


def stored_times(memory):
    stream = memory.store.streams.with_name("once")
    return [frame.time for *_, frame in memory.store.keyframes.frames(stream.id)]


@pytest.mark.parametrize("is_thread_safe", [True, False])
def test_what_is_encoded_ahead_obeys_a_forget_and_loses_nothing_else(
    is_thread_safe, open_toy, tmp_path
):
    (encoder := ColourEncoder()).is_thread_safe = is_thread_safe
    memory = open_toy(tmp_path / "m", encoder=encoder, overrides={"sampling.chunk_seconds": 4})

    def forget(second):
        if second == 24:
            with toy_memory(tmp_path / "m", "fast") as other:
                other.forget(after=1.5, before=2.5)

    memory.ingest(Once(forget))
    assert stored_times(memory) == [0, 1, *range(3, 40)]


def test_chunks_before_a_failure_are_kept(open_toy):
    memory = open_toy(overrides={"sampling.chunk_seconds": 4})
    with pytest.raises(SourceError, match="pulled"):
        memory.ingest(Once(error=SourceError("card pulled")))
    assert stored_times(memory) == list(range(36))


def test_work_in_parallel_comes_in_order_and_a_failure_in_its_turn():
    def numbers():
        yield from range(5)
        raise OSError("card pulled")

    results = in_parallel(lambda number: number**2, numbers(), 3, 4)
    assert list(islice(results, 5)) == [0, 1, 4, 9, 16]
    with pytest.raises(OSError, match="card pulled"):
        next(results)
