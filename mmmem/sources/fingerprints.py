"""The SHA-256 of a file's content, kept in the cache so that a known file is not read whole."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import av

from mmmem.errors import SourceError
from mmmem.io.journal import digest
from mmmem.io.paths import cache_folder, cache_part, private_file
from mmmem.sources.container import moving_streams, open_media, open_video

_BLOCK_BYTES, _SAMPLE_BYTES = 1 << 20, 1 << 16
_QUICK_TO_READ = 4_000_000


def of_first_bytes(path: Path, size: int) -> str:
    """Hashes only the first `size` bytes, since a recording may still be growing."""
    content = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, size, _BLOCK_BYTES):
            content.update(file.read(min(_BLOCK_BYTES, size - start)))
    return content.hexdigest()


def of_file(path: Path, size: int | None = None) -> str:
    size = path.stat().st_size if size is None else size
    return cached([path], lambda: of_first_bytes(path, size), size)


def of_packets(path: Path) -> str:
    """Hashes the video, audio and subtitle packets, which stay the same when only tags change."""
    with open_media(path) as container:
        videos = moving_streams(container)
        played = [*videos, *container.streams.audio, *container.streams.subtitles]
        parts = {stream.index: hashlib.sha256() for stream in played}
        shapes = [str(each.sample_aspect_ratio) for each in videos]
        with suppress(av.FFmpegError):  # the video decoder reports damage
            for packet in container.demux(played):
                if packet.size:
                    time = round(float((packet.pts or 0) * packet.time_base), 2)
                    parts[packet.stream.index].update(f"{time} {packet.is_discard}".encode())
                    parts[packet.stream.index].update(memoryview(packet))
    with suppress(av.FFmpegError, SourceError), open_video(path) as (container, stream):
        shapes += [str(frame.rotation) for frame in islice(container.decode(stream), 1)]
    return digest([each.hexdigest() for each in parts.values()], shapes)


def cached(files: Sequence[Path], read: Callable[[], str], size: int | None = None) -> str:
    """Caches `read()` by the files' sizes, mtimes and sampled bytes, so that they may be moved."""
    if (entry := _entry(files, size)) is None:
        return read()
    with suppress(OSError, UnicodeDecodeError):
        if len(known := entry.read_text("ascii")) == 64:
            return known
    fingerprint = read()
    with suppress(OSError):  # a cache that cannot be written only costs time
        cache_part(entry.parent.name)
        private_file(entry).write_text(fingerprint)
    return fingerprint


def is_quick(path: Path) -> bool:
    entry = _entry([path], None)
    return entry is None or entry.exists()


def _entry(files: Sequence[Path], size: int | None) -> Path | None:
    facts = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]
    if (total := sum(each for each, _ in facts)) < _QUICK_TO_READ:
        return None
    samples = hashlib.sha256()
    with files[0].open("rb") as file:
        for start in 0, facts[0][0] // 2, max(0, facts[0][0] - _SAMPLE_BYTES):
            file.seek(start)
            samples.update(file.read(_SAMPLE_BYTES))
    return cache_folder() / "fingerprints" / digest(facts, size or total, samples.hexdigest())
