"""Writes one stream, chunk by chunk: gate, encode, update the tiers, commit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mmmem.backends.models import Models
from mmmem.encoders.gate import ChangeGate
from mmmem.encoders.streaming import encode_changed
from mmmem.pictures import to_jpeg
from mmmem.settings import Settings
from mmmem.store.budget import check_room, enforce
from mmmem.store.folded import fold_in
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.values import Features, Frame, Gap
from mmmem.writing.latent import LatentWrite
from mmmem.writing.surveying import Survey


class StreamWriter:
    """Goes on from the stream's last commit. After any failure, make a new one."""

    def __init__(self, store: Store, stream: Stream, models: Models, settings: Settings) -> None:
        self._store = store
        self._models = models
        self._settings = settings
        self.stream = stream
        self._load()
        if not stream.frames_seen:
            check_room(store, settings, [stream.name])

    def _load(self) -> None:
        store, stream = self._store, self.stream
        self._erasures = store.meta.erasures()
        self._forgotten = store.marks.of(stream.id, "forgotten")
        self.hierarchy = store.streams.hierarchy(stream)
        self._gate = ChangeGate(stream.settings.gate)
        if stream.frames_seen:
            self._gate.load_state_dict(store.streams.state(stream))

    def _is_stale(self) -> bool:
        """The tiers in RAM would bring back what another program has had forgotten."""
        return self._erasures != self._store.meta.erasures()

    def refresh(self) -> None:
        if self._is_stale():
            self._load()

    def write(self, chunk: Sequence[Frame]) -> None:
        while True:
            self.refresh()
            if not (frames := list(self._not_forgotten(chunk))) or self._commit(frames):
                return

    def _not_forgotten(self, chunk: Sequence[Frame]) -> Iterator[Frame]:
        last = self.stream.last_time
        for frame in chunk:
            passed = [end for start, end in self._forgotten if start <= frame.time and end >= last]
            if not any(end >= frame.time for end in passed):
                yield replace(frame, gap=frame.gap or "forgotten") if passed else frame
                last = frame.time

    def _commit(self, chunk: Sequence[Frame]) -> bool:
        """Keyframes, tier state, gate state and the resume position commit together."""
        store, encoder = self._store, self._models.encoder
        quality = self.stream.settings.pictures.quality
        if self._begins_a_piece(chunk[0]):
            self._gate = ChangeGate(self.stream.settings.gate)
        features = encode_changed(chunk, self._gate, encoder, self._settings.encoder.batch_size)
        events = [self.hierarchy.write(each) for each in features]
        stream = self._advanced(features)
        survey = Survey(store, stream, chunk, encoder)
        encoded = (each for each in features if each.key is not None)
        jpegs = {each: to_jpeg(each.frame.picture, quality) for each in encoded}
        latent = LatentWrite(store, stream, jpegs, self._models)
        with store.database.transaction():
            if self._is_stale():
                return False
            store.meta.note_first_keys(encoder.identity, self._settings)
            store.streams.save(stream)
            store.keyframes.drop_sketch(stream.id, stream.end_time)
            survey.save()
            latent.save()
            end = self.stream.end_time
            for each, event in zip(features, events, strict=True):
                frame = each.frame
                if frame.gap:
                    store.gaps.add(stream.id, Gap(end, frame.time, frame.gap))
                if each.key is not None:
                    store.keyframes.hold_last_until(stream.id, end if frame.gap else frame.time)
                    store.keyframes.add(stream.id, event, each, jpegs[each])
                end = frame.time + frame.duration
            store.keyframes.hold_last_until(stream.id, stream.end_time)
            store.texts.follow_event((stream.id, max(0, events[0] - 1)))
            store.texts.follow_event((stream.id, events[0]))
            state = self.hierarchy.state_dict() | self._gate.state_dict()
            store.streams.save_state(stream, state)
            store.streams.save_newest_jpeg(stream, to_jpeg(chunk[-1].picture, quality))
            enforce(store)
        self.stream = stream
        return True

    def _begins_a_piece(self, frame: Frame) -> bool:
        """There a file's gate starts afresh, so that its pieces give the same keys apart."""
        seconds = self.stream.settings.sampling.piece_length()
        is_next = frame.time // seconds != self.stream.last_time // seconds
        return is_next and self.stream.fingerprint is not None

    def finish(self) -> None:
        store = self._store
        stream = replace(self.stream, complete=True)
        with store.database.transaction():
            self.refresh()
            fold_in(store, self.hierarchy.abstract.slots, self._settings.abstract)
            store.streams.save(stream)
            store.keyframes.drop_sketch(stream.id)
            store.streams.save_state(stream, self.hierarchy.state_dict())
            enforce(store)
        self.stream = stream

    def _advanced(self, features: Sequence[Features]) -> Stream:
        stream, first, last = self.stream, features[0].frame, features[-1].frame
        worlds = (each.frame.pose.world for each in features if each.frame.pose)
        return replace(
            stream,
            world=stream.world or next(worlds, None),
            first_time=stream.first_time if stream.frames_seen else first.time,
            last_time=last.time,
            end_time=last.time + last.duration,
            frames_seen=stream.frames_seen + len(features),
            frames_encoded=stream.frames_encoded + sum(each.key is not None for each in features),
            last_write=self._store.streams.next_write(),
        )
