"""Writes one stream into the store, with one commit for each chunk of frames."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import StaleError, name_some, stored_content
from mmmem.ingest.writer import StreamWriter
from mmmem.io.images import to_jpeg
from mmmem.io.threads import usable_cores
from mmmem.perception.coarse_to_fine import encode_coarsely
from mmmem.perception.gate import ChangeGate
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Features, Frame, Gap

log = logging.getLogger(__name__)

# A chunk is encoded in rounds of a few frames, so it takes several to keep every core busy.
_CORES_FOR_A_CHUNK, _MAX_CHUNKS_AHEAD = 3, 8


class _Encoded(NamedTuple):
    """A chunk that is ready to be written."""

    features: list[Features]
    jpegs: dict[Features, bytes]
    """Of its keyframes, and of its last frame."""
    gate: dict[str, Tensor]


_Waiting = deque[tuple[Sequence[Frame], Future[_Encoded]]]


def warn_of_kept_settings(names: Collection[str]) -> None:
    if names:
        log.warning(
            "a stream that is already stored keeps its own %s; use a new memory to change that",
            name_some(sorted(names)),
        )


class Committer:
    """Resumes from the stream's last commit. After any failure, make a new one."""

    def __init__(self, store: Store, stream: Stream, models: Models, settings: Settings) -> None:
        self._store = store
        self._models = models
        self._settings = settings
        self.stream = stream
        self._load()
        if not stream.frames_seen:
            store.budget.check_room(settings, [stream.name])

    def _load(self) -> None:
        store, stream = self._store, self.stream
        self._read = store.revision()
        self._forgotten = store.marks.of(stream.id, "forgotten")
        self.writer, self._last_gated = StreamWriter(stream.settings, stream.id), stream.last_time
        if stream.frames_seen:
            with stored_content(f"the state of {stream.name}"):
                self.writer.load_state_dict(store.states.get(stream))

    def refresh(self) -> None:
        """Reloads after another program has forgotten something, which RAM would bring back."""
        if self._read.is_stale():
            self._load()

    def write(self, chunk: Sequence[Frame]) -> None:
        while True:
            self.refresh()
            with suppress(StaleError):
                self._commit(self._gated(chunk)())
                return

    def write_all(self, chunks: Iterator[Sequence[Frame]]) -> Iterator[float]:
        """Encodes the next chunks while one is committed, and yields the time that is stored."""
        # The first chunk loads the model, which Ctrl-C could not stop in another thread.
        for chunk in chunks:
            self.write(chunk)
            yield self.stream.end_time
            if getattr(self._models.encoder, "is_thread_safe", False):
                break
        ahead = min(_MAX_CHUNKS_AHEAD, 1 + math.ceil(usable_cores() / _CORES_FOR_A_CHUNK))
        waiting: _Waiting = deque()
        with ThreadPoolExecutor(ahead, "encode") as threads:
            while True:
                try:
                    if not (chunk := next(chunks, ())):
                        break
                except BaseException:
                    self._commit_waiting(waiting, 0)  # what came before a failure or Ctrl-C is kept
                    raise
                waiting.append((chunk, threads.submit(self._gated(chunk))))
                self._commit_waiting(waiting, ahead)
                yield self.stream.end_time
            self._commit_waiting(waiting, 0)

    def _commit_waiting(self, waiting: _Waiting, most: int) -> None:
        """Commits the chunks that are encoded, and waits for more until `most` are left."""
        try:
            while len(waiting) > most or (waiting and waiting[0][1].done()):
                self._commit(waiting[0][1].result())
                waiting.popleft()
        except StaleError:
            while waiting:
                self.write(waiting.popleft()[0])

    def _gated(self, chunk: Sequence[Frame]) -> Callable[[], _Encoded]:
        """Passes a chunk through the gate, and returns its encoding, which any thread can run."""
        writer, settings, encoder = self.writer, self.stream.settings, self._models.encoder
        if frames := list(self._not_forgotten(chunk)):
            if self._begins_a_piece(frames[0]):
                writer.gate = ChangeGate(settings.gate)
            self._last_gated = frames[-1].time
        changed, gate = writer.changed(frames), writer.gate.state_dict()

        def encoded() -> _Encoded:
            batch_size, quality = self._settings.encoder.batch_size, settings.pictures.quality
            features = encode_coarsely(frames, changed, encoder, batch_size, settings)
            kept = (each for each in features if each.key is not None or each is features[-1])
            return _Encoded(
                features, {each: to_jpeg(each.frame.picture, quality) for each in kept}, gate
            )

        return encoded

    def _not_forgotten(self, chunk: Sequence[Frame]) -> Iterator[Frame]:
        last = self._last_gated
        for frame in chunk:
            passed = [end for start, end in self._forgotten if start <= frame.time and end >= last]
            if not any(end >= frame.time for end in passed):
                yield replace(frame, gap=frame.gap or "forgotten") if passed else frame
                last = frame.time

    def _commit(self, encoded: _Encoded) -> None:
        """Commits the keyframes, the tiers, the gate and the resume position together."""
        if not (chunk := [each.frame for each in encoded.features]):
            return
        store, encoder, writer = self._store, self._models.encoder, self.writer
        world = self.stream.world or next((f.pose.world for f in chunk if f.pose), None)
        # The map is loaded for each chunk, since other streams may share the world.
        poses = [f.pose for f in chunk if f.depth and f.pose]
        writer.world = store.worlds.around(world, poses) if world and poses else None
        if writer.world:
            writer.world.proposer = self._models.proposer
            writer.find_floor(chunk)
        events = {each: writer.write(each, encoder) for each in encoded.features}
        stream = self._advanced(encoded.features, world)
        jpegs = {each: jpeg for each, jpeg in encoded.jpegs.items() if each.key is not None}
        state = writer.state_dict() | encoded.gate
        save_latent = store.latent.written(stream, jpegs, self._models)
        with store.write(self._read):
            store.meta.note_first_embeddings(encoder.identity, self._settings)
            store.streams.save(stream)
            store.keyframes.drop_preview(stream.id, stream.end_time)
            if writer.world:
                store.worlds.save(writer.world, stream)
            save_latent()
            self._save_keyframes(events, jpegs)
            store.states.save(stream, state)
            store.states.save_newest_jpeg(stream, encoded.jpegs[encoded.features[-1]])
        self.stream = stream

    def _save_keyframes(self, events: dict[Features, int], jpegs: dict[Features, bytes]) -> None:
        keyframes, stream, end = self._store.keyframes, self.stream.id, self.stream.end_time
        for features, event in events.items():
            frame = features.frame
            if frame.gap:
                keyframes.add_gap(stream, Gap(end, frame.time, frame.gap))
            if features.key is not None:
                keyframes.hold_last_until(stream, end if frame.gap else frame.time)
                keyframes.add(stream, event, features, jpegs[features])
            end = frame.time + frame.duration
        keyframes.hold_last_until(stream, end)
        first = min(events.values())
        for event in max(0, first - 1), first:
            self._store.texts.follow_event((stream, event))

    def _begins_a_piece(self, frame: Frame) -> bool:
        """A file's gate restarts with each piece, so that a cluster picks the same keyframes."""
        seconds = self.stream.settings.sampling.piece_length()
        is_next = frame.time // seconds != self._last_gated // seconds
        return is_next and self.stream.fingerprint is not None

    def finish(self) -> None:
        store = self._store
        stream = replace(self.stream, complete=True)
        with store.write():
            self.refresh()
            store.states.consolidate(self.writer.hierarchy.slots, self._settings.abstract)
            store.streams.save(stream)
            store.keyframes.drop_preview(stream.id)
            store.states.save(stream, self.writer.hierarchy.state_dict())
        self.stream = stream

    def _advanced(self, features: Sequence[Features], world: str | None) -> Stream:
        stream, first, last = self.stream, features[0].frame, features[-1].frame
        return replace(
            stream,
            settings=self.writer.settings,
            world=world,
            first_time=stream.first_time if stream.frames_seen else first.time,
            last_time=last.time,
            end_time=last.time + last.duration,
            frames_seen=stream.frames_seen + len(features),
            frames_encoded=stream.frames_encoded + sum(each.key is not None for each in features),
            last_write=self._store.streams.next_write(),
        )
