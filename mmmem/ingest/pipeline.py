"""The passes of an ingest, in order: frames first, then words and objects, then captions."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from mmmem.backends.models import Models
from mmmem.config.settings import Settings, StorageSettings
from mmmem.errors import SourceError, name_some
from mmmem.ingest.captions import caption_events
from mmmem.ingest.committer import Committer, warn_of_kept_settings
from mmmem.ingest.identity import stream_for, unchanged_stream
from mmmem.ingest.objects import write_objects
from mmmem.ingest.words import WordPasses
from mmmem.ingest.writer import fitted, read_ahead
from mmmem.io.terminal import Progress
from mmmem.io.times import format_seconds
from mmmem.sources.media_file import AudioFile, MediaFile
from mmmem.sources.source import Source
from mmmem.sources.video_file import VideoPiece
from mmmem.store.store import Store
from mmmem.store.streams import Stream

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pipeline:
    """One ingest into one store. The caller holds the ingest lock."""

    store: Store
    models: Models
    settings: Settings
    captions: bool
    name: str | None = None
    started_at: datetime | None = None

    def run(self, sources: Sequence[Source], tell_known: bool = True) -> list[SourceError]:
        """Writes the frames of all sources first, which makes them searchable soonest."""
        store, failures = self.store, list[SourceError]()
        written: dict[int, tuple[Stream, Source]] = {}
        known, kept = [], set[str]()
        for number, source in enumerate(sources, 1):
            with failing_alone(failures):
                if self.is_evicted(source):
                    known.append(source.describe(self.settings.sampling.fps).name)
                    continue
                stream = self.stream_of(source)
                kept |= set(stream.settings.differences(self.settings))
                if stream.complete:
                    known.append(stream.name)
                else:
                    place = f" ({number} of {len(sources)})" * (len(sources) > 1)
                    stream = self._write_frames(stream, source, place)
                # Of copies of one file, the words come from one that has subtitles beside it.
                is_copy = stream.id in written
                if not is_copy or (isinstance(source, MediaFile) and source.subtitle_files()):
                    written[stream.id] = stream, source
        if known and tell_known:
            log.info("Already in the memory: %s", name_some(list(dict.fromkeys(known))))
        warn_of_kept_settings(kept)
        store.states.consolidate_if_discarded()
        for stream, source in written.values():
            with failing_alone(failures):
                if store.streams.with_id(stream.id):  # the budget may have evicted it
                    for stage in WordPasses(
                        store, stream, source, self.models, self.settings
                    ).stages():
                        stage.run(store, stream)
            if self.settings.objects.enabled:
                write_objects(store, stream, self.models, self.settings.objects)
        if self.captions:
            caption_events(store, self.models, self.settings)
        return failures

    def stream_of(self, source: Source) -> Stream:
        return stream_for(self.store, source, self.settings, self.name, self.started_at)

    def is_evicted(self, source: Source) -> bool:
        """Whether the budget has evicted the whole source, and would do so again."""
        if not self.store.meta.limits().budget:
            return False
        is_known = unchanged_stream(self.store, source, source.describe(self.settings.sampling.fps))
        return not is_known and self.store.budget.is_evicted(source.fingerprint())

    def _write_frames(self, stream: Stream, source: Source, place: str) -> Stream:
        """Writes the frames that the stream still lacks, and returns it as complete."""
        store = self.store
        if stream.frames_seen:
            log.info("Resuming %s at %s", stream.name, format_seconds(stream.end_time))
        if isinstance(source, AudioFile):
            end, last_write = stream.stated_seconds or 0, store.streams.next_write()
            stream = replace(stream, end_time=end, complete=True, last_write=last_write)
            store.streams.save(stream)
            return stream
        committer = Committer(store, stream, self.models, self.settings)
        sampling, side = stream.settings.sampling, stream.settings.pictures.longest_side
        decoded = source.frames(
            sampling.fps, side, stream.last_time if stream.frames_seen else None
        )
        frames = (fitted(frame, stream.settings, self.models) for frame in decoded)
        label = f"Ingesting {stream.name}{place}"
        with (
            closing(read_ahead(frames, sampling.chunk_seconds)) as chunks,
            Progress(label, stream.stated_seconds, "s", stream.end_time) as bar,
        ):
            for time in committer.write_all(chunks):
                bar.advance_to(time)
        is_forgotten = store.marks.of(stream.id, "forgotten")
        if not (committer.stream.frames_seen or is_forgotten or isinstance(source, VideoPiece)):
            raise SourceError(f"{stream.name} gave no frames; check the source")
        if stream.settings.gate.metres and not committer.stream.world:  # a robot's preset
            log.warning("%s has no poses, so it gives no things, map or routes", stream.name)
        committer.finish()
        store.index.update()
        return committer.stream


@contextmanager
def written_shard(
    folder: Path | None, source: Source, models: Models, settings: Settings, captions: bool
) -> Iterator[Store]:
    """Ingests one source into a store of its own. Limits and objects wait for the full memory."""
    apart = {
        "storage": StorageSettings(budget=None, max_keyframes=None),
        "objects": settings.objects.model_copy(update={"enabled": False}),
    }
    settings, store = settings.model_copy(update=apart), Store(folder)
    with store:
        store.meta.set_settings(settings)
        if failures := Pipeline(store, models, settings, captions).run([source]):
            raise failures[0]
        yield store


@contextmanager
def failing_alone(failures: list[SourceError]) -> Iterator[None]:
    """A source that is damaged, or has vanished meanwhile, does not stop the others."""
    try:
        yield
    except SourceError as failure:
        failures.append(failure)
    except (FileNotFoundError, PermissionError) as error:
        cause = f"cannot read {error.filename} ({error.strerror})"
        failures.append(SourceError(f"{cause}; check the path and its permissions"))
