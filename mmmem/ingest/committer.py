"""Writes one stream into the store, with one commit for each chunk of frames."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.config.settings import Settings
from mmmem.errors import StaleError, stored_content
from mmmem.ingest.writer import StreamWriter, write_frames
from mmmem.io.images import to_jpeg
from mmmem.perception.gate import ChangeGate
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import Features, Frame, Gap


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
        self.writer = StreamWriter(stream.settings, stream.id)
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
                if frames := list(self._not_forgotten(chunk)):
                    self._commit(frames)
                return

    def _not_forgotten(self, chunk: Sequence[Frame]) -> Iterator[Frame]:
        last = self.stream.last_time
        for frame in chunk:
            passed = [end for start, end in self._forgotten if start <= frame.time and end >= last]
            if not any(end >= frame.time for end in passed):
                yield replace(frame, gap=frame.gap or "forgotten") if passed else frame
                last = frame.time

    def _commit(self, chunk: Sequence[Frame]) -> None:
        """Commits the keyframes, the tiers, the gate and the resume position together."""
        store, encoder, writer = self._store, self._models.encoder, self.writer
        quality = self.stream.settings.pictures.quality
        world = self.stream.world or next((f.pose.world for f in chunk if f.pose), None)
        if self._begins_a_piece(chunk[0]):
            writer.gate = ChangeGate(self.stream.settings.gate)
        # The map is loaded for each chunk, since other streams may share the world.
        poses = [f.pose for f in chunk if f.depth and f.pose]
        writer.world = store.worlds.around(world, poses) if world and poses else None
        frames = [(writer, frame) for frame in chunk]
        events = dict(write_frames(frames, encoder, self._settings.encoder.batch_size))
        stream = self._advanced(list(events), world)
        jpegs = {f: to_jpeg(f.frame.picture, quality) for f in events if f.key is not None}
        save_latent = store.latent.written(stream, jpegs, self._models)
        with store.write(self._read):
            store.meta.note_first_embeddings(encoder.identity, self._settings)
            store.streams.save(stream)
            store.keyframes.drop_preview(stream.id, stream.end_time)
            if writer.world:
                store.worlds.save(writer.world, stream)
            save_latent()
            self._save_keyframes(events, jpegs)
            store.states.save(stream, writer.state_dict())
            store.states.save_newest_jpeg(stream, to_jpeg(chunk[-1].picture, quality))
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
        is_next = frame.time // seconds != self.stream.last_time // seconds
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
            world=world,
            first_time=stream.first_time if stream.frames_seen else first.time,
            last_time=last.time,
            end_time=last.time + last.duration,
            frames_seen=stream.frames_seen + len(features),
            frames_encoded=stream.frames_encoded + sum(each.key is not None for each in features),
            last_write=self._store.streams.next_write(),
        )
