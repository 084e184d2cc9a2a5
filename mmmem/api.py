"""`Memory`, the one door to everything below."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Self, Unpack

from torch import Tensor

from mmmem.archive.ingesting import ingest
from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder, VideoLLM
from mmmem.care.backup import back_up
from mmmem.care.checking import check
from mmmem.care.merging import merge, opened_together
from mmmem.care.reindexing import reindex
from mmmem.clock import When, parse_date, parse_zone
from mmmem.depths import as_depth
from mmmem.editing.clipping import clip
from mmmem.editing.forgetting import (
    check_may_forget,
    erase_note,
    finish_forgetting,
    forget,
    scrub,
    scrub_if_interrupted,
    with_versions,
)
from mmmem.editing.notes import add_note
from mmmem.editing.pins import pin, unpin
from mmmem.editing.rebuilding import finish_latent
from mmmem.editing.spans import Stretch, check_are_offsets, one_stretch, stretches
from mmmem.errors import InputError, SourceError
from mmmem.memory.occupancy import Map
from mmmem.memory.tokens import Tokens
from mmmem.paths import cache_folder
from mmmem.pictures import PictureLike, as_picture
from mmmem.presets import Overrides, load_settings, with_shorthands
from mmmem.qa.answering import answer_from, find_evidence
from mmmem.qa.captions import caption_events, caption_scope
from mmmem.qa.chat import Chat
from mmmem.qa.question import checked_question
from mmmem.recall.fifo import fifo_features, present_stream
from mmmem.recall.locating import locate
from mmmem.recall.objects import label_named, seen_objects
from mmmem.recall.present import map_of, places_of, tokens_of
from mmmem.recall.query import DEFAULT_RADIUS, Filters, check_count, filter_query, make_query
from mmmem.recall.scope import Scope, scope_of
from mmmem.recall.search import search
from mmmem.recall.shortlist import at_its_end
from mmmem.recall.visits import find_visits
from mmmem.sources.discover import SourceLike, readable_sources
from mmmem.sources.logs.options import LogOptions
from mmmem.store.budget import note_uses, set_limits
from mmmem.store.folded import refold_if_discarded
from mmmem.store.store import Store
from mmmem.store.summary import summarise
from mmmem.store.value_cache import Values
from mmmem.summaries.chapters import chapters_of, summary_of, written_by
from mmmem.summaries.fusing import texts_in_scope
from mmmem.values import (
    Answer,
    Fault,
    Features,
    Info,
    Location,
    Moment,
    Passage,
    Place,
    Pose,
    Query,
    SeenObject,
    Summary,
    Visit,
)
from mmmem.writing.objects import write_objects
from mmmem.writing.observers import Observers
from mmmem.writing.recognising import redate

_log = logging.getLogger(__name__)


class Memory:
    """Remembers streams of frames and answers for them. Use it from one thread at a time."""

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        preset: str | None = None,
        config: str | Path | None = None,
        overrides: Overrides | None = None,
        budget: str | int | None = None,
        model: str | None = None,
        device: str = "auto",
        create: bool = True,
        encoder: Encoder | None = None,
        video_llm: VideoLLM | None = None,
        shrink: bool | Callable[[str], bool] = False,
    ) -> None:
        """Opens the memory in the folder `path`, or one in RAM without it.

        Its settings are those it was first written with, unless a `preset` or a `config` file is
        named; `overrides`, such as `{"sampling.fps": 2}`, apply on top. A `budget`, such as "50MB",
        holds from the next write on, and "none" lifts it. If it would thin what is stored, that
        write is refused, unless `shrink` is true or a function that agrees to what it is told.
        `model` names the video-LLM. The objects `encoder` and `video_llm` replace the models that
        the settings name.
        """
        overrides = with_shorthands(overrides, model, budget)
        load_settings(preset, config, overrides)  # a typing error must not leave a folder behind
        self.store = store = Store(None if path is None else Path(path).expanduser(), create)
        self.settings = load_settings(preset, config, overrides, store.meta.settings())
        if store.meta.settings() is None:
            store.meta.set_settings(self.settings)
        self._stored_limits, self._shrink = store.meta.limits(), shrink
        self._was_interrupted = scrub_if_interrupted(store)
        store.index.rules = self.settings.archive
        cache_bytes = self.settings.video_llm.cache_megabytes * 1e6
        limits = self.settings.storage
        if limits.budget or limits.live_budget:  # whoever has one minds the whole folder
            cache_bytes = 0
            store.database.keep_log_short()
        # Latent presets each read every frame, so their memories share one cache.
        is_shared = path is not None and self.settings.latent.method
        self._values = values = Values(
            cache_folder() if is_shared else store.database.folder, cache_bytes
        )
        self.models = Models(self.settings, device, store.meta.encoder, values, encoder, video_llm)
        self._observers = Observers(store, self.models, self.settings)

    @classmethod
    def open(cls, path: str | Path | None = None, **options: Any) -> Self:
        """The same as `Memory(path, ...)`."""
        return cls(path, **options)

    def ingest(
        self,
        *sources: SourceLike,
        start: str | datetime | None = None,
        name: str | None = None,
        captions: bool = True,
        log: LogOptions | None = None,
        ray: str | None = None,
        zone: str | tzinfo | None = None,
    ) -> Info:
        """Remembers recordings, logs, folders and decord readers: pictures, words, captions.

        What is already there is skipped, and what was interrupted is resumed. A source that cannot
        be read does not stop the others: `SourceError` is raised after them. `ray` is the
        address of a cluster that does the work, or "" for the one that Ray finds or starts.
        `zone`, such as "Europe/Paris", is that of the files' dates which do not state theirs.
        """
        fps, hears = self.settings.sampling.fps, self.settings.words.enabled
        zone = None if zone is None else parse_zone(zone)
        found, failures = readable_sources(sources, fps, log or LogOptions(), hears, zone)
        if (start or name) and len(found) > 1:
            raise InputError("a start date or name fits one source; ingest them one by one")
        started_at = None if start is None else parse_date(start)
        captions = captions and self.settings.captions.enabled
        if found:
            self.flush()
            with self.store.locks.for_files():
                self.models.check(with_video_llm=captions)
                self.apply_limits(found[0].describe(fps).name)
                failures += ingest(
                    self.store, found, self.models, self.settings, name, started_at, captions, ray
                )
                if zone and not start:
                    redate(self.store, found, fps)
        if failures:
            raise SourceError.of(failures)
        return self.info()

    def observe(
        self,
        image: PictureLike,
        time: float | None = None,
        source: str = "camera",
        *,
        pose: Pose | None = None,
        depth: Any = None,
        intrinsics: Any = None,
        start: str | datetime | None = None,
        gap: str | None = None,
    ) -> None:
        """Takes the next frame of the stream `source`: a NumPy array, PIL image or torch tensor.

        Without `time`, the clock gives it, and the stream starts now. Frames are encoded in
        chunks; any read, `flush` or `close` writes those that wait. `depth`, in metres, needs a
        `pose` and the picture's `intrinsics`; with it, the memory also keeps things and a map.
        `gap` says why frames are missing before this one, and has that recorded.
        """
        picture = as_picture(image)
        if not isinstance(pose, Pose | None) or (depth is not None and pose is None):
            raise InputError("give the pose as mmmem.Pose(position, quaternion); depth needs one")
        depth = None if depth is None else as_depth(depth, intrinsics, picture.shape)
        if self._observers.hierarchy(source) is None:
            self.apply_limits(source)
            self._observers.begin(source, start or (datetime.now() if time is None else None))
        self._observers.observe(source, picture, time, pose, depth, gap)

    def flush(self) -> None:
        """Commits the observed frames that wait for their chunk to fill."""
        self._observers.flush()

    def caption(self) -> int:
        """Captions every event that has none, and returns how many that was."""
        self.flush()
        return caption_events(self.store, self.models, self.settings)

    def search(
        self,
        text: str | None = None,
        k: int = 5,
        *,
        image: PictureLike = None,
        after: When | None = None,
        before: When | None = None,
        source: str | Sequence[str] | None = None,
        always: bool = False,
        near: Sequence[float] | None = None,
        radius: float = DEFAULT_RADIUS,
    ) -> list[Moment]:
        """Up to `k` moments that match, best first. With `always`, the nearest in any case.

        `near` and `radius` keep to frames that were taken within so many metres of a point.
        """
        check_count(k)
        query = make_query(text, image, after, before, source, near, radius)
        self.flush()
        return search(self.store, query, self.models, self.settings.recall, k, always)

    def ask(
        self,
        question: str,
        options: Sequence[str] | None = None,
        *,
        after: When | None = None,
        before: When | None = None,
        source: str | Sequence[str] | None = None,
        on_text: Callable[[str], None] | None = None,
        on_evidence: Callable[[list[Moment]], None] | None = None,
        read: str | None = None,
        rounds: int | None = None,
    ) -> Answer:
        """Answers with evidence. `on_evidence` gets that first, and `on_text` each piece.

        `read` replaces the setting `answer.read`: "auto", "pictures" or "attention". `rounds`
        replaces `agent.rounds`: it looks again while it is unsure, and `trace` tells how.
        """
        settings = self.settings
        given = {"answer.read": read, "agent.rounds": rounds}
        if changes := {key: value for key, value in given.items() if value is not None}:
            settings = load_settings(overrides=changes, remembered=settings.model_dump())
        question, options = checked_question(question, options)
        query = make_query(question, None, after, before, source)
        self.flush()
        evidence = find_evidence(self.store, query, options, self.models, settings)
        note_uses(self.store, evidence.moments)
        if on_evidence:
            on_evidence(evidence.moments)
        return answer_from(evidence, question, options, self.models, settings.answer, on_text)

    def chat(self, **filters: Unpack[Filters]) -> Chat:
        """A conversation, whose `ask` takes follow-ups. It is kept in RAM."""
        filter_query(**filters)
        return Chat(self.store, self.models, self.settings, self.flush, **filters)

    def objects(self, label: str | None = None, **filters: Unpack[Filters]) -> list[SeenObject]:
        """The objects seen, the earliest first. Keyframes are searched for them once."""
        labels, query = self.models.object_labels, filter_query(**filters)
        if label is not None and label_named(label, labels) is None:
            raise InputError(f"the detector knows no {label!r}; it knows {', '.join(labels)}")
        with self._scope(query) as scope:
            streams = scope.streams_inside()
        for stream in streams:
            write_objects(self.store, stream, self.models, self.settings.objects)
        with self._scope(query) as scope:
            return seen_objects(scope, label and label_named(label, labels))

    def texts(self, **filters: Unpack[Filters]) -> list[Passage]:
        """The text tier in order of time: captions, speech, subtitles, on-screen text and notes."""
        with self._scope(filter_query(**filters)) as scope:
            return texts_in_scope(scope)

    def summarize(
        self, chapters: int | None = None, *, write: bool = False, **filters: Unpack[Filters]
    ) -> Summary:
        """Up to so many `chapters` for each stream. With `write`, the video-LLM words it."""
        if chapters is not None and chapters < 1:
            raise InputError(f"there cannot be {chapters} chapters; ask for 1 or more")
        query = filter_query(**filters)
        self.flush()
        if self.settings.captions.enabled:
            caption_scope(self.store, query, self.models, self.settings)
        with self._scope(query) as scope:
            found = chapters_of(scope, self.models, chapters)
        if write:
            return written_by(self.models.video_llm, found, self.settings.answer.max_tokens)
        return summary_of(found)

    def note(
        self,
        text: str,
        at: When | None = None,
        *,
        until: When | None = None,
        source: str | None = None,
        correct: bool = False,
    ) -> Passage:
        """Adds a fact at a time, or at the end. With `correct`, it replaces the caption."""
        self.flush()
        when = filter_query(at, at if until is None else until, source)
        return add_note(self.store, text, when, correct, self.models)

    def remove_note(self, note: int) -> None:
        """Deletes the note with this `id` for good, as `forget` does."""
        if self.store.passages.is_note(note):
            erase_note(self.store, note)
        elif not self._finish_forgetting():
            raise InputError(f"there is no note {note}; `mmmem note TARGET` lists them")

    def pin(self, *, remove: bool = False, **filters: Unpack[Filters]) -> list[Stretch]:
        """Protects a span from a limit and from `forget`, or with `remove` ceases to."""
        self.flush()
        spans = stretches(self.store, filter_query(**filters))
        (unpin if remove else pin)(self.store, spans)
        return spans

    def forget(
        self, *, confirm: Callable[[str], bool] | None = None, **filters: Unpack[Filters]
    ) -> list[Stretch]:
        """Removes a span, or with only a `source` all of it, from every tier and cache for good.

        Other versions of its file lose it too. `confirm` is told what would go, and must agree.
        """
        query = filter_query(**filters)
        self.flush()
        is_whole = query.after is None and query.before is None
        if is_whole and not query.sources:
            raise InputError("name what to forget: a source, or a time with --after and --before")
        try:
            spans = with_versions(self.store, stretches(self.store, query), is_whole, query.sources)
        except InputError as error:
            if is_whole and self._finish_forgetting():  # the same call again, after an interruption
                _log.warning("An interrupted `forget` is now finished. Beyond that, %s", error)
                return []
            raise
        check_are_offsets(spans, filters.get("after"), filters.get("before"))
        check_may_forget(self.store, spans, confirm)
        for span in spans if is_whole else ():
            self._observers.close(span.stream.name)
        forget(self.store, spans, is_whole)
        self._finish_forgetting()
        return spans

    def apply_limits(self, *sources: str) -> None:
        """Applies the `budget` that it was opened with now, and not at the next write.

        It is refused if streams with the names of `sources` would then have no room.
        """
        # Only if they were changed here, since another process may have set its own meanwhile.
        if self.settings.storage != self._stored_limits:
            shrink = self._shrink
            agrees = shrink if callable(shrink) else lambda _: bool(shrink)
            set_limits(self.store, self.settings, agrees, sources)
            self._stored_limits = self.settings.storage

    def check(self, dry_run: bool = False) -> list[Fault]:
        """What is wrong with the memory. Unless it is a `dry_run`, what is derived is remade."""
        self.flush()
        return check(self.store, self.models, not dry_run and self.store.database.is_writable())

    def backup(self, path: str | Path) -> None:
        """Copies the memory into a new folder, as it is now. Others may write meanwhile."""
        self.flush()
        back_up(self.store, Path(path).expanduser())

    def merge(self, *others: str | Path) -> Info:
        """Adds the streams of the memories in these folders, which stay as they are."""
        self.flush()
        with opened_together(others, self.store) as stores, self.store.locks.for_files():
            self.apply_limits()
            for each in stores:
                merge(self.store, each)
            self.store.index.update()
        return self.info()

    def reindex(self) -> Info:
        """Makes all keys anew with the encoder that the memory was opened with, and keeps to it."""
        self._observers.close_all()
        with self.store.locks.for_files():
            encoder, stored = self.models.next_encoder(), self.store.meta.encoder()
            if stored and not stored.same_keys(encoder.identity):
                reindex(self.store, encoder, self.settings)
            else:
                self.store.meta.set_settings_but_limits(self.settings)
            scrub(self.store)
            self.store.index.update()
            finish_latent(self.store, self.models)
        return self.info()

    def clip(
        self, path: str | Path, moment: Moment | None = None, **filters: Unpack[Filters]
    ) -> Stretch:
        """Writes a moment, or the span between the filters, as a video or an audio file."""
        if moment:
            filters = {"after": moment.start, "before": moment.end, "source": moment.source}
        self.flush()
        stream, start, end = one_stretch(self.store, filter_query(**filters))
        clip(self.store, span := Stretch(stream, start, min(end, stream.expected_end)), Path(path))
        return span

    def locate(
        self,
        text: str | None = None,
        *,
        image: PictureLike = None,
        source: str | None = None,
        always: bool = False,
    ) -> Location | None:
        """Where a thing is now. None if it was never seen, or is gone and has not turned up."""
        query = make_query(text, image, source=source)
        with self._scope(query) as scope:
            return locate(scope, query, self.models.encoder, self.settings.recall, always)

    def visits(
        self,
        text: str,
        *,
        after: When | None = None,
        before: When | None = None,
        source: str | Sequence[str] | None = None,
    ) -> list[Visit]:
        """Each time that a thing came and went, oldest first; the last 1,000 at most."""
        query = make_query(text, None, after, before, source)
        with self._scope(query) as scope:
            return find_visits(scope, query.text or "", self.models.encoder, self.settings.visits)

    def map(self, source: str | None = None) -> Map | None:
        """The occupancy of this stream's world, or the last written one's. None without depth."""
        self.flush()
        return map_of(self.store, source)

    def places(self, source: str | None = None) -> list[Place]:
        """The graph of places of this stream, or of the present one."""
        with self._scope_of(source) as scope:
            return places_of(scope)

    def attend(self, attention: Tensor, source: str) -> None:
        """Takes what a reader paid to each row of `tokens(source)`, to forget places by."""
        if (hierarchy := self._observers.hierarchy(source)) is None:
            raise InputError(f"{source!r} is not being observed; only such a stream forgets places")
        hierarchy.attend(attention)

    def tokens(self, source: str | None = None) -> Tokens:
        """The tiers at a fixed size, of one stream or of the whole memory."""
        with self._scope_of(source) as scope:
            return tokens_of(scope, self.models, self.settings)

    def recent(self, source: str | None = None) -> list[Features]:
        """The FIFO of a stream, oldest first, with pictures, keys and patch grids."""
        with self._scope_of(source) as scope:
            if (stream := present_stream(at_its_end(scope))) is None:
                return []
            in_ram = self._observers.hierarchy(stream.name)
            return fifo_features(scope, stream, in_ram, self.models.encoder)

    def info(self) -> Info:
        """What the memory holds."""
        self.flush()
        return summarise(self.store, self.settings)

    def plot(
        self, path: str | Path, question: str | None = None, source: str | None = None
    ) -> None:
        """Draws a stream's timeline and slots, and where the question's attention goes."""
        from mmmem.qa.inside import plot_inside

        text = None if question is None else checked_question(question, None)[0]
        with self._scope_of(source) as scope:
            plot_inside(scope, text, self.models, Path(path))

    def close(self) -> None:
        """Commits the frames that wait, and frees the streams' locks."""
        with closing(self.store.database):
            self._observers.close_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish_forgetting(self) -> bool:
        """Tells whether anything was left to do, now or when the memory was opened."""
        self._values.clear_ram()
        was_unfinished = finish_forgetting(self.store) or self._was_interrupted
        self._was_interrupted = False
        refold_if_discarded(self.store)
        finish_latent(self.store, self.models)
        return was_unfinished

    def _scope_of(self, source: str | None) -> AbstractContextManager[Scope]:
        return self._scope(Query(sources=(source,) if source else ()))

    def _scope(self, query: Query) -> AbstractContextManager[Scope]:
        self.flush()
        return scope_of(self.store, query)
