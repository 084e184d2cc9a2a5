"""Frames in fixed chunks of stream time, decoded one chunk ahead of the encoder."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from mmmem.values import Frame

MAX_CHUNK_FRAMES = 64
"""Splits the chunks of a fast stream, which would otherwise fill the RAM."""


def ends_chunk(chunk: list[Frame], following: Frame, chunk_seconds: float) -> bool:
    if not chunk:
        return False
    crosses = following.time // chunk_seconds != chunk[0].time // chunk_seconds
    return crosses or len(chunk) >= MAX_CHUNK_FRAMES


def read_ahead(frames: Iterable[Frame], chunk_seconds: float) -> Generator[list[Frame], None, None]:
    chunks = _chunks(frames, chunk_seconds)
    with ThreadPoolExecutor(1, "decode") as thread:
        coming = thread.submit(next, chunks, None)
        while chunk := coming.result():
            coming = thread.submit(next, chunks, None)
            yield chunk


def _chunks(frames: Iterable[Frame], chunk_seconds: float) -> Iterator[list[Frame]]:
    chunk: list[Frame] = []
    for frame in frames:
        if ends_chunk(chunk, frame, chunk_seconds):
            yield chunk
            chunk = []
        chunk.append(frame)
    yield chunk
