"""Spreads recordings, and pieces of long ones, over a Ray cluster, and joins what comes back."""

import json
import logging
import math
import os
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mmmem.config import plugins
from mmmem.config.extras import needing
from mmmem.config.settings import Settings
from mmmem.errors import ClusterError, SourceError, first_line
from mmmem.ingest.distributed.worker import write_piece
from mmmem.ingest.pipeline import Pipeline, failing_alone
from mmmem.io.terminal import Progress
from mmmem.io.times import format_seconds
from mmmem.memory.hierarchy import Hierarchy
from mmmem.sources.media_file import AudioFile
from mmmem.sources.source import Source
from mmmem.sources.video_file import VideoFile
from mmmem.store.database import FILE_NAME
from mmmem.store.merging import agree_on_models
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import TimeRange

log = logging.getLogger(__name__)

_CORES, _RETRIES, _CONNECT_SECONDS = 2, 3, 5
# Pieces are joined in order, so a slow one must not leave the other workers idle.
_AHEAD_FOR_EACH_WORKER = 4

PIECES = "pieces"
"""The name of the pass that records up to which time a stream's pieces have been joined."""


class Piece(NamedTuple):
    source: VideoFile | AudioFile
    stream: Stream
    span: TimeRange


def spread(
    pipeline: Pipeline, sources: Sequence[Source], address: str
) -> dict[Source, SourceError]:
    """Returns the sources that failed. Sources that are not recordings are left to the caller."""
    store, settings, failed = pipeline.store, pipeline.settings, dict[Source, SourceError]()
    recordings = (each for each in sources if isinstance(each, VideoFile | AudioFile))
    files = {each: each.describe(1).seconds or 0 for each in recordings}
    common = {"encoder": asdict(pipeline.models.encoder.identity), "captions": pipeline.captions}

    def pieces() -> Iterator[Piece]:
        begun = set()
        for source, seconds in files.items():
            with failing_alone([]):  # the caller tries it again, and reports it
                if not (source.fingerprint() in begun or pipeline.is_evicted(source)):
                    begun.add(source.fingerprint())
                    stream = pipeline.stream_of(source)
                    spans = _spans_left(store, stream, source)
                    bar.advance(min(spans[0][0], seconds) if spans else seconds)
                    if spans and not stream.frames_seen:
                        store.streams.save(stream)  # reserves its name
                    yield from (Piece(source, stream, span) for span in spans)

    with _connected(address) as ray, Progress("Spreading", sum(files.values()), "s") as bar:
        needs, workers = _needs(ray)
        task = ray.remote(**needs, max_retries=_RETRIES, max_calls=0)(write_piece)
        started = ((each, task.remote(_order(each, settings, common))) for each in pieces())
        running = deque(islice(started, workers * _AHEAD_FOR_EACH_WORKER))
        while running:
            piece, result = running.popleft()
            try:
                _take(store, piece, *_outcome(ray, piece, result), settings)
            except SourceError as failure:
                failed.setdefault(piece.source, failure)
            bar.advance(max(0, min(piece.span[1], files[piece.source]) - piece.span[0]))
            running.extend(islice(started, 1))
    return failed


def _spans_left(store: Store, stream: Stream, source: Source) -> list[TimeRange]:
    """Latent slots and places depend on all earlier frames, so such a file is one piece."""
    settings, start = stream.settings, store.passes.position(stream.id, PIECES, "")
    if not _can_join(store, stream, start):
        return []
    is_sequential = settings.latent.method or settings.places.without_poses
    is_whole = is_sequential or isinstance(source, AudioFile)
    length = settings.sampling.piece_length()
    count = 1 if is_whole else math.ceil((stream.stated_seconds or 0) / length)
    later = (number * length for number in range(round(start / length) + 1, count))
    return list(pairwise([start, *later, math.inf]))


def _order(piece: Piece, settings: Settings, common: dict[str, Any]) -> str:
    """Returns the job of one piece as JSON."""
    sections = settings.model_dump(mode="json") | piece.stream.settings.model_dump(mode="json")
    del sections["agent"]
    for setting in plugins.KINDS:  # a worker runs any plug-in, and a memory is untrusted
        section, key = setting.split(".")
        if name := sections.get(section, {}).get(key):
            sections[section][key] = plugins.trusted(setting, name)
    own = {
        "path": str(piece.source.path.resolve()),
        "fingerprint": piece.stream.fingerprint,
        "span": None if isinstance(piece.source, AudioFile) else piece.span,
        "settings": sections,
    }
    return json.dumps(common | own)


def _outcome(ray: Any, piece: Piece, result: Any) -> tuple[dict[str, Any], bytes]:
    try:
        report, shard = ray.get(result)
    except ray.exceptions.RayError as error:
        place = f"{piece.source.path} from {format_seconds(piece.span[0])} on"
        cause = first_line(getattr(error, "cause", error))
        raise SourceError(f"no worker could finish {place} ({cause}); run it again") from None
    return json.loads(report), shard


def _take(
    store: Store, piece: Piece, report: dict[str, Any], content: bytes, settings: Settings
) -> None:
    for warning in report["warnings"]:
        log.warning("%s", warning)
    if error := report["error"]:
        if error["of_source"]:
            raise SourceError(error["cause"])
        raise ClusterError(f"on a worker: {error['cause']}")
    with TemporaryDirectory() as folder:
        Path(folder, FILE_NAME).write_bytes(content)
        with Store(Path(folder), create=False) as shard:
            join(store, piece.stream, shard, piece.span, settings)
    store.index.update()


def _needs(ray: Any) -> tuple[dict[str, float], int]:
    """Returns one piece's resources, and how many run at once. Only GPUs work if there are any."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if gpus := sum(node.get("GPU", 0) for node in nodes):
        return {"num_gpus": 1, "num_cpus": 1}, int(gpus)
    if not (cores := [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]):
        raise ClusterError("the Ray cluster has no cores to work with; add a node")
    each = min(_CORES, *cores)
    return {"num_cpus": each}, sum(count // each for count in cores)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Connects to Ray for the block. A connection that the program already has is left open."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Under `uv run`, Ray would upload the current folder, with whatever footage it holds.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    with needing("ray", "ingest on a cluster"):
        import ray
    if ray.is_initialized():
        yield ray
        return
    try:
        if (url := urlsplit(address if "://" in address else f"//{address}")).port:
            # Ray itself would keep trying for many minutes.
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
        ray.init(address or None, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ClusterError(f"cannot reach Ray ({first_line(error)}); check the address") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _can_join(store: Store, stream: Stream, start: float) -> bool:
    """Not if the stream went on without pieces, or if they could bring back forgotten data."""
    return (
        store.passes.position(stream.id, PIECES, "") == start
        and not (stream.complete or store.marks.of(stream.id, "forgotten"))
        and (stream.last_time < start or not (stream.frames_seen or stream.end_time))
    )


def join(store: Store, stream: Stream, shard: Store, span: TimeRange, settings: Settings) -> None:
    """Appends a piece in one commit. One that no longer fits is dropped, to be ingested later."""
    (piece,), (start, end) = shard.streams.all(), span
    with store.write():
        stream = store.streams.with_fingerprint(stream.fingerprint or "") or stream
        if not _can_join(store, stream, start):
            return
        store.budget.check_room(settings, [stream.name])
        agree_on_models(store, shard)
        earlier, joined = store.states.hierarchy(stream), _longer(store, stream, piece, end)
        store.streams.save(joined)
        store.keyframes.drop_preview(stream.id, end)
        for origin in "speech", "subtitle", "screen":
            # A partly evicted stream that is being restored still has some passages.
            if not start and any(name == origin for name, *_ in shard.passes.of(piece.id)):
                store.texts.remove(stream.id, origin)
        hierarchy, first_event = earlier, earlier.event.number + 1
        if piece.frames_seen:
            store.keyframes.hold_last_until(stream.id, piece.first_time)
            store.texts.follow_event((stream.id, first_event - 1))
        store.copy_stream(shard, piece, joined, first_event)
        if piece.frames_seen:
            hierarchy = Hierarchy(stream.settings, stream.id)
            hierarchy.load_state_dict(shard.states.get(piece))
            hierarchy.continue_from(earlier, piece.first_time)
        store.states.save(joined, hierarchy.state_dict())
        if joined.complete:
            store.states.consolidate(hierarchy.slots, settings.abstract)
        for name, how, _ in [*shard.passes.of(piece.id), (PIECES, "", DONE)]:
            if name == "subtitle" or store.passes.position(stream.id, name, how) == start:
                store.passes.advance(stream.id, name, how, end)


def _longer(store: Store, stream: Stream, piece: Stream, end: float) -> Stream:
    return replace(
        stream,
        first_time=stream.first_time if stream.frames_seen else piece.first_time,
        last_time=max(stream.last_time, piece.last_time),
        end_time=max(stream.end_time, piece.end_time),
        frames_seen=stream.frames_seen + piece.frames_seen,
        frames_encoded=stream.frames_encoded + piece.frames_encoded,
        complete=end == math.inf,
        last_write=store.streams.next_write(),
    )
