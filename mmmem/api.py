"""`Memory`, the one door to everything below."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Self, Unpack

from torch import Tensor

from mmmem.backends.held import Held, as_encoder, as_video_llm
from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder, VideoLLM
from mmmem.config.presets import Overrides, load_settings, with_shorthands
from mmmem.config.settings import Settings
from mmmem.errors import InputError, SourceError, StoreError
from mmmem.geometry import as_depth
from mmmem.ingest.cached import cached_folder, link_to_file
from mmmem.ingest.captions import caption_events
from mmmem.ingest.identity import (
    redate,
)
from mmmem.ingest.objects import write_objects
from mmmem.ingest.observer import Observers
from mmmem.ingest.run import ingest
from mmmem.ingest.words import word_stages
from mmmem.io.images import NO_IMAGE, ImageLike, as_image
from mmmem.io.paths import cache_folder
from mmmem.io.times import When, parse_date, parse_zone
from mmmem.memory.spatial.occupancy import Map
from mmmem.memory.tokens import Tokens
from mmmem.qa.answer import answer_from, find_evidence
from mmmem.qa.chat import Chat
from mmmem.qa.choice import checked_question
from mmmem.qa.gathering import caption_view
from mmmem.qa.summaries import chapters_of, summary_of, written_by
from mmmem.qa.time_filter import for_search
from mmmem.qa.wording import label_named, subject
from mmmem.retrieval.intervals import find_visits, seen_objects
from mmmem.retrieval.positions import locate, map_of, places_of
from mmmem.retrieval.query import (
    DEFAULT_RADIUS,
    Filters,
    check_count,
    checked_text,
    filter_query,
    make_query,
)
from mmmem.retrieval.search import search
from mmmem.retrieval.text import texts_in_view
from mmmem.retrieval.tiers import at_its_end, fifo_features, present_stream, tokens_of
from mmmem.retrieval.view import View, view_of
from mmmem.sources.discover import SourceLike, discover, readable_sources
from mmmem.sources.formats import format_of
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.source import Source
from mmmem.store import cache
from mmmem.store.cache import TokenCache
from mmmem.store.clips import clip
from mmmem.store.edits import add_note, check_are_offsets, one_stretch, pin, stretches, unpin
from mmmem.store.forgetting import (
    check_may_forget,
    erase_note,
    finish_forgetting,
    forget,
    scrub,
    scrub_if_interrupted,
    with_versions,
)
from mmmem.store.info import summarise
from mmmem.store.maintenance import back_up, check
from mmmem.store.merging import merge, opened_together
from mmmem.store.passes import DONE
from mmmem.store.reindexing import reindex
from mmmem.store.store import Store
from mmmem.store.streams import Stretch
from mmmem.types import (
    Answer,
    Fault,
    Features,
    Frame,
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
        encoder: Encoder | Held | None = None,
        video_llm: VideoLLM | Held | None = None,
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
        encoder, video_llm = as_encoder(encoder), as_video_llm(video_llm)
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
        self._values = values = TokenCache(
            cache_folder() if is_shared else store.folder, cache_bytes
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
        image: ImageLike = None,
        time: float | None = None,
        source: str = "camera",
        *,
        pose: Pose | None = None,
        depth: Any = None,
        intrinsics: Any = None,
        start: str | datetime | None = None,
        gap: str | None = None,
        features: Any = None,
    ) -> None:
        """Takes the next frame of the stream `source`: a NumPy array, PIL image or torch tensor.

        Without `time`, the clock gives it, and the stream starts now. Frames are encoded in
        chunks; any read, `flush` or `close` writes those that wait. `depth`, in metres, needs a
        `pose` and the picture's `intrinsics`; with it, the memory also keeps things and a map.
        `gap` says why frames are missing before this one, and has that recorded.
        """
        picture = NO_IMAGE if image is None and features is not None else as_image(image)
        if not isinstance(pose, Pose | None) or (depth is not None and pose is None):
            raise InputError("give the pose as mmmem.Pose(position, quaternion); depth needs one")
        if depth is not None and picture is NO_IMAGE:
            raise InputError("depth needs the frame's image; give it beside the features")
        depth = None if depth is None else as_depth(depth, intrinsics, picture.shape)
        if self._observers.hierarchy(source) is None:
            self.apply_limits(source)
            self._observers.begin(source, start or (datetime.now() if time is None else None))
        self._observers.observe(source, Frame(0, picture, 0, pose, depth, gap, features), time)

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
        image: ImageLike = None,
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
        query = for_search(self.store, query)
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
        self.store.budget.note_uses(evidence.moments)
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
        with self._view(query) as view:
            streams = view.streams_inside()
        for stream in streams:
            write_objects(self.store, stream, self.models, self.settings.objects)
        with self._view(query) as view:
            return seen_objects(view, label and label_named(label, labels))

    def texts(self, **filters: Unpack[Filters]) -> list[Passage]:
        """The text tier in order of time: captions, speech, subtitles, on-screen text and notes."""
        with self._view(filter_query(**filters)) as view:
            return texts_in_view(view)

    def summarize(
        self, chapters: int | None = None, *, write: bool = False, **filters: Unpack[Filters]
    ) -> Summary:
        """Up to so many `chapters` for each stream. With `write`, the video-LLM words it."""
        if chapters is not None and chapters < 1:
            raise InputError(f"there cannot be {chapters} chapters; ask for 1 or more")
        query = filter_query(**filters)
        self.flush()
        if self.settings.captions.enabled:
            caption_view(self.store, query, self.models, self.settings)
        with self._view(query) as view:
            found = chapters_of(view, self.models, chapters)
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
        return add_note(self.store, checked_text(text, "note"), when, correct, self.models)

    def remove_note(self, note: int) -> None:
        """Deletes the note with this `id` for good, as `forget` does."""
        if self.store.texts.is_note(note):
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
            self.store.budget.set_limits(self.settings, agrees, sources)
            self._stored_limits = self.settings.storage

    def check(self, dry_run: bool = False) -> list[Fault]:
        """What is wrong with the memory. Unless it is a `dry_run`, what is derived is remade."""
        self.flush()
        return check(self.store, self.models, not dry_run)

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
            if stored and not stored.is_compatible(encoder.identity):
                reindex(self.store, encoder, self.settings)
            else:
                self.store.meta.set_settings_but_limits(self.settings)
            scrub(self.store)
            self.store.index.update()
            self.store.latent.rebuild_due(self.models)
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
        image: ImageLike = None,
        source: str | None = None,
        always: bool = False,
    ) -> Location | None:
        """Where a thing is now. None if it was never seen, or is gone and has not turned up."""
        query = make_query(text, image, source=source)
        with self._view(query) as view:
            return locate(view, query, self.models.encoder, self.settings.recall, always)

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
        with self._view(query) as view:
            return find_visits(
                view, subject(query.text or ""), self.models.encoder, self.settings.visits
            )

    def map(self, source: str | None = None) -> Map | None:
        """The occupancy of this stream's world, or the last written one's. None without depth."""
        self.flush()
        return map_of(self.store, source)

    def places(self, source: str | None = None) -> list[Place]:
        """The graph of places of this stream, or of the present one."""
        with self._view_of(source) as view:
            return places_of(view)

    def attend(self, attention: Tensor, source: str) -> None:
        """Takes what a reader paid to each row of `tokens(source)`, to forget places by."""
        if (hierarchy := self._observers.hierarchy(source)) is None:
            raise InputError(f"{source!r} is not being observed; only such a stream forgets places")
        hierarchy.attend(attention)

    def tokens(self, source: str | None = None) -> Tokens:
        """The tiers at a fixed size, of one stream or of the whole memory."""
        with self._view_of(source) as view:
            return tokens_of(view, self.models, self.settings)

    def recent(self, source: str | None = None) -> list[Features]:
        """The FIFO of a stream, oldest first, with pictures, keys and patch grids."""
        with self._view_of(source) as view:
            if (stream := present_stream(view := at_its_end(view))) is None:
                return []
            in_ram = self._observers.hierarchy(stream.name)
            return fifo_features(view, stream, in_ram, self.models.encoder)

    def info(self) -> Info:
        """What the memory holds."""
        self.flush()
        return summarise(self.store, self.settings)

    def plot(
        self, path: str | Path, question: str | None = None, source: str | None = None
    ) -> None:
        """Draws a stream's timeline and slots, and where the question's attention goes."""
        from mmmem.viz.timeline import plot_inside

        text = None if question is None else checked_question(question, None)[0]
        with self._view_of(source) as view:
            plot_inside(view, text, self.models, Path(path))

    def close(self) -> None:
        """Commits the frames that wait, and frees the streams' locks."""
        with self.store:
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
        self.store.states.consolidate_if_discarded()
        self.store.latent.rebuild_due(self.models)
        return was_unfinished

    def _view_of(self, source: str | None) -> AbstractContextManager[View]:
        return self._view(Query(sources=(source,) if source else ()))

    def _view(self, query: Query) -> AbstractContextManager[View]:
        self.flush()
        return view_of(self.store, query)


def open_target(
    target: str | Path,
    *,
    preset: str | None = None,
    config: str | Path | None = None,
    overrides: Overrides | None = None,
    will_ask: bool = False,
    **options: Any,
) -> Memory:
    """Opens a memory. A video is first made searchable, unless an earlier call has done that.

    With `will_ask`, a video-LLM that cannot be had fails before that work and not after it.
    """
    overrides = with_shorthands(overrides, options.pop("model", None), options.pop("budget", None))
    path = Path(target).expanduser()
    if path.is_dir() and not format_of(path):
        return Memory(
            path, preset=preset, config=config, overrides=overrides, create=False, **options
        )
    if not path.exists():
        first = " first, and then the text" if " " in path.name and not path.suffix else ""
        raise StoreError(f"{path} does not exist; give a video file or a memory's folder{first}")
    (source,) = discover(path)
    settings = load_settings(preset, config, overrides)
    memory = open_cached(source, settings, **options)
    try:
        store, models = memory.store, memory.models
        stream = store.streams.with_fingerprint(source.fingerprint())
        if not (stream and stream.complete) or any(
            stage.position(store, stream) != DONE
            for stage in word_stages(store, stream, source, models, memory.settings, tell=False)
        ):
            models.check(with_video_llm=will_ask)
            cache.hold_to_bound(memory.ingest(source, captions=False).bytes)
    except BaseException:
        memory.close()
        raise
    return memory


def open_cached(source: Source, settings: Settings, **options: Any) -> Memory:
    """Opens the cache's memory of one source, without ingesting it."""
    folder = cached_folder(source, settings)
    memory = Memory(folder, overrides=settings.model_dump(), **options)
    link_to_file(memory.store, folder, source, settings)
    return memory
