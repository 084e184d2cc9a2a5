"""`Memory`, the façade over ingest, storage, retrieval and question answering."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Self, Unpack

from torch import Tensor

from mmmem.backends.models import Models
from mmmem.backends.protocols import Encoder, VideoLLM
from mmmem.backends.user_models import Held, as_encoder, as_video_llm
from mmmem.config.presets import Overrides, load_settings, with_shorthands
from mmmem.config.settings import Settings
from mmmem.errors import InputError, SourceError, StoreError
from mmmem.geometry import as_depth
from mmmem.ingest.cached import cached_folder, link_to_file
from mmmem.ingest.captions import caption_events
from mmmem.ingest.distributed.cluster import spread
from mmmem.ingest.identity import redate
from mmmem.ingest.objects import write_objects
from mmmem.ingest.observer import Observers
from mmmem.ingest.pipeline import Pipeline
from mmmem.ingest.preview import prepare_if_big
from mmmem.ingest.still_views import keep_view_after
from mmmem.ingest.teaching import Lesson, check_name, teach
from mmmem.ingest.words import WordPasses
from mmmem.io.images import NO_IMAGE, ImageLike, as_image
from mmmem.io.paths import cache_folder
from mmmem.io.times import When, parse_date, parse_zone
from mmmem.memory.spatial.demonstration import Demonstration, Follower
from mmmem.memory.spatial.occupancy import Map
from mmmem.memory.tokens import Tokens
from mmmem.qa.answer import answer_from, find_evidence
from mmmem.qa.captioning import caption_view
from mmmem.qa.chat import Chat
from mmmem.qa.choice import checked_question
from mmmem.qa.planning import checked_plan
from mmmem.qa.searching import checked_label, search_for, visits_of
from mmmem.qa.summaries import summarize
from mmmem.qa.tools.toolbox import Tools
from mmmem.retrieval.experiences import checked_attempt, experience_numbered, recall
from mmmem.retrieval.intervals import seen_objects
from mmmem.retrieval.names import listed_names
from mmmem.retrieval.positions import locate, map_of, places_of
from mmmem.retrieval.query import (
    DEFAULT_RADIUS,
    Filters,
    check_count,
    checked_text,
    filter_query,
    make_query,
)
from mmmem.retrieval.routes import ROBOT_RADIUS, Waypoint, plan_route
from mmmem.retrieval.scene import Scene
from mmmem.retrieval.text import texts_in_view
from mmmem.retrieval.tiers import at_its_end, fifo_features, present_stream, tokens_of
from mmmem.retrieval.tracking import checked_request, track_box, track_text
from mmmem.retrieval.unusual import find_unusual
from mmmem.retrieval.view import View, view_of
from mmmem.sources.addresses import download, is_address
from mmmem.sources.discover import SourceLike, discover, readable_sources
from mmmem.sources.formats import format_of
from mmmem.sources.logs.options import LogOptions
from mmmem.sources.source import Source
from mmmem.store import cache
from mmmem.store.cache import TokenCache
from mmmem.store.clips import clip
from mmmem.store.correction import Poses, correct_poses
from mmmem.store.edits import (
    add_experience,
    add_note,
    check_are_offsets,
    one_stretch,
    pin,
    stretches,
    unpin,
)
from mmmem.store.forgetting import (
    check_may_forget,
    erase_name,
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
    Experience,
    Fault,
    Features,
    Frame,
    Info,
    Instance,
    Location,
    Moment,
    Name,
    NameKind,
    Passage,
    Place,
    Pose,
    Query,
    QuestionPlan,
    Room,
    Route,
    SeenObject,
    Summary,
    TrackPoint,
    Visit,
)
from mmmem.viz.ros_map import save_ros_map

_log = logging.getLogger(__name__)


class Memory:
    """A searchable memory of video streams. Use it from one thread at a time."""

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
        """Opens a memory. Its models are loaded when they are first needed.

        It keeps the settings that it was first written with, unless `preset` or `config` is given.

        Args:
            path: The memory's folder, or None for a memory in RAM.
            preset: The name of a set of settings, such as "robot".
            config: A YAML file of settings.
            overrides: Single settings that apply on top, such as `{"sampling.fps": 2}`.
            budget: A limit on the memory's size, in bytes or as a text such as "50MB". It holds
                from the next write on, and "none" lifts it.
            model: The video-LLM, by its Hugging Face name, its folder or `NAME@URL`.
            device: The torch device of the models. "auto" takes CUDA, then MPS, then the CPU.
            create: Whether to make the memory if `path` holds none.
            encoder: Replaces the encoder that the settings name. It is a transformers model such
                as CLIP, SigLIP or DINOv2, a pair `(model, processor)`, or an `Encoder` of your
                own. A model that comes alone needs its processor beside its weights, and no model
                is moved or cast. With `mmmem.Precomputed(name, width)` there is no model: frames
                come as `observe(features=...)`, and the memory gives tokens but cannot be searched.
            video_llm: Replaces the video-LLM that the settings name. It is an image-text-to-text
                model of transformers, a pair `(model, processor)`, or a `VideoLLM` of your own.
            shrink: Whether a new `budget` may evict what is already stored; by default that write
                is refused. A function is told what would be evicted, and returns true to agree.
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
        store.index.settings = self.settings.archive
        cache_bytes = self.settings.video_llm.cache_megabytes * 1e6
        limits = self.settings.storage
        if limits.budget or limits.live_budget:  # a budget is meant for the whole folder
            cache_bytes = 0
            store.database.keep_log_short()
        # Latent presets each read every frame, so their memories share one cache.
        is_shared = path is not None and self.settings.latent.method
        self._token_cache = TokenCache(cache_folder() if is_shared else store.folder, cache_bytes)
        self.models = Models(
            self.settings, device, store.meta.encoder, self._token_cache, encoder, video_llm
        )
        self._observers = Observers(store, self.models, self.settings)

    @classmethod
    def open(cls, path: str | Path | None = None, **options: Any) -> Self:
        """Opens the memory in the folder `path`, or one in RAM. `options` are as for `Memory`."""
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
        """Adds recordings to the memory: their keyframes, speech, on-screen text and captions.

        What is already there is skipped, and what was interrupted is resumed. A source that cannot
        be read does not stop the others: `SourceError` is raised after them.

        Args:
            sources: Paths of files, folders or robot logs, web addresses, decord readers, or your
                own `Source`s.
            start: The date of the first frame, such as "2026-05-01T14:30", for a single source.
                By default it is the date that the file states, if any.
            name: The stream's name, for a single source. By default it is named after its file.
            captions: Whether to caption the events now. Otherwise `caption` does that later.
            log: How to read a robot's log.
            ray: The address of a Ray cluster that does the work, or "" for the one that Ray finds
                or starts. By default this process does it.
            zone: The time zone, such as "Europe/Paris", of file dates that do not state theirs.
        """
        fps, with_words = self.settings.sampling.fps, self.settings.words.enabled
        zone = None if zone is None else parse_zone(zone)
        found, failures = readable_sources(sources, fps, log or LogOptions(), with_words, zone)
        if (start or name) and len(found) > 1:
            raise InputError("a start date or name fits one source; ingest them one by one")
        started_at = None if start is None else parse_date(start)
        captions = captions and self.settings.captions.enabled
        if found:
            self.flush()
            with self.store.locks.for_files():
                self.models.check(with_video_llm=captions)
                self.apply_limits(found[0].describe(fps).name)
                pipeline = Pipeline(
                    self.store, self.models, self.settings, captions, name, started_at
                )
                failures += self._ingest(pipeline, found, ray)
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
        """Adds the next frame of a stream, as an image, a precomputed embedding, or both.

        Frames are encoded in chunks; any read, `flush` or `close` commits those that are pending.
        With depth, the memory also keeps a map and the positions of things.

        Args:
            image: A PIL image, or a NumPy array or torch tensor in RGB order with channels first
                or last, of integers from 0 to 255 or floats from 0 to 1.
            time: Seconds from the stream's start, rising from frame to frame. By default the
                clock gives it, and a new stream starts now.
            source: The name of the stream, which is created by its first frame.
            pose: The camera's pose in the world.
            depth: [height, width], in metres along the optical axis, with 0 or NaN for unknown.
                It shows the image's view at any size, and needs `image`, `pose` and `intrinsics`.
            intrinsics: Of the image, in pixels: a 3 x 3 matrix, (fx, fy, cx, cy) or `Intrinsics`.
            start: The date at time 0. It is read only when the stream is created.
            gap: Why frames are missing before this one. The gap is recorded with that cause.
            features: The frame's precomputed embedding, [width], which is stored at unit length
                in place of the encoder's. It must come from the memory's encoder, or from the
                model that `Precomputed` names. `image` may then be left out, but the video-LLM
                cannot be shown such a frame, and latent presets refuse it.
        """
        image = NO_IMAGE if image is None and features is not None else as_image(image)
        if not isinstance(pose, Pose | None) or (depth is not None and pose is None):
            raise InputError("give the pose as mmmem.Pose(position, quaternion); depth needs one")
        if depth is not None and image is NO_IMAGE:
            raise InputError("depth needs the frame's image; give it beside the features")
        depth = None if depth is None else as_depth(depth, intrinsics, image.shape)
        if self._observers.hierarchy(source) is None:
            self.apply_limits(source)
            self._observers.begin(source, start or (datetime.now() if time is None else None))
        self._observers.observe(source, Frame(0, image, 0, pose, depth, gap, features), time)

    def flush(self) -> None:
        """Commits the observed frames that are still waiting for their chunk to fill."""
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
        judge: bool = False,
    ) -> list[Moment]:
        """Returns up to `k` moments that match a text, an example image or both, best first.

        The list is empty if nothing matches, unless `always` is set.

        Args:
            text: What was seen, said or written. A time that it names, such as "in the last five
                minutes", becomes a filter, and "A, then B" finds one after the other.
            k: The largest number of moments, from 1 to 1,000.
            image: An example image, in any form that `observe` takes. With one, only frames are
                searched.
            after: Leaves out what is earlier. A number, or a text such as "90", "1:30" or
                "0:01:30", is a time from the start of each stream, in seconds. A `datetime`, or a
                text such as "2026-05-01T14:30", is a date, which is local unless it has a zone
                and leaves out the streams without a start date. By default there is no limit.
            before: Leaves out what is later, in the same forms.
            source: One stream or camera, or a list of them, each by the name that `info` shows or
                by its file's path. By default all are searched.
            always: Whether to return the nearest moments even if they do not match.
            near: Keeps only the frames taken near this point: x, y and optionally z, in metres.
                The streams must have poses in one world.
            radius: The largest distance from `near`, in metres.
            judge: Whether the video-LLM chooses among the ten best frames, which takes a large one.
        """
        check_count(k)
        query = make_query(text, image, after, before, source, near, radius)
        self.flush()
        return search_for(self.store, query, self.models, self.settings, k, always, judge)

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
        plan: QuestionPlan | str | None = None,
    ) -> Answer:
        """Answers a question, and cites the moments that it rests on.

        Args:
            question: The question. A time that it names becomes a filter.
            options: Up to 26 answers to choose from. Without them the answer is free text, and
                the memory may abstain.
            after: As in `search`.
            before: As in `search`.
            source: As in `search`.
            on_text: Is called with each piece of the answer as it is generated.
            on_evidence: Is called with the cited moments, before `on_text`.
            read: Replaces the setting `answer.read`. The model reads retrieved frames with
                "pictures", and the visual tokens of the most attended slots with "attention".
                With "auto" it reads tokens if the stream has a latent method, and else frames.
            rounds: Replaces the setting `agent.rounds`: the most rounds of retrieval, from 1 to
                10. An agent goes on while it is unsure, and the answer's `trace` lists its steps.
            plan: Replaces the planner's reading of the question. It is a `QuestionPlan`, such as
                a changed copy of an earlier answer's `plan`, or one as JSON.
        """
        settings = self.settings
        given = {"answer.read": read, "agent.rounds": rounds}
        if changes := {key: value for key, value in given.items() if value is not None}:
            settings = load_settings(overrides=changes, remembered=settings.model_dump())
        question, options = checked_question(question, options)
        query = make_query(question, None, after, before, source)
        plan = None if plan is None else checked_plan(plan)
        self.flush()
        evidence = find_evidence(self.store, query, options, self.models, settings, plan)
        self.store.budget.note_uses(evidence.moments)
        if on_evidence:
            on_evidence(evidence.moments)
        return answer_from(evidence, question, options, self.models, settings.answer, on_text)

    def chat(self, **filters: Unpack[Filters]) -> Chat:
        """Starts a conversation whose `ask` takes follow-up questions. It is kept in RAM.

        Args:
            filters: `after`, `before` and `source`, as in `search`, for all its questions.
        """
        filter_query(**filters)  # refuses a bad filter now, and not at the first question
        return Chat(self.store, self.models, self.settings, self.flush, **filters)

    def tools(self, *, read_only: bool = False, **filters: Unpack[Filters]) -> Tools:
        """Returns the memory as tools for a model that calls functions.

        Args:
            read_only: Whether to leave out the tool `note`.
            filters: `after`, `before` and `source`, as in `search`. No tool reads beyond them.
        """
        scope = filter_query(**filters)
        return Tools(self.store, self.models, self.settings, scope, read_only, self.flush)

    def objects(self, label: str | None = None, **filters: Unpack[Filters]) -> list[SeenObject]:
        """Lists the objects that were seen, in order of first appearance.

        The first call runs the detector over the keyframes, and its tracks are stored.

        Args:
            label: One of the detector's classes, such as "person" or "cars". By default all.
            filters: `after`, `before` and `source`, as in `search`.
        """
        label, query = checked_label(label, self.models), filter_query(**filters)
        with self._view(query) as view:
            streams = view.streams_inside()
        for stream in streams:
            write_objects(self.store, stream, self.models, self.settings.objects)
        with self._view(query) as view:
            return seen_objects(view, label)

    def texts(self, **filters: Unpack[Filters]) -> list[Passage]:
        """Lists the captions, speech, subtitles, on-screen text and notes, in order of time.

        Args:
            filters: `after`, `before` and `source`, as in `search`.
        """
        with self._view(filter_query(**filters)) as view:
            return texts_in_view(view)

    def summarize(
        self, chapters: int | None = None, *, write: bool = False, **filters: Unpack[Filters]
    ) -> Summary:
        """Divides each stream into titled chapters, and summarises them.

        Events that lack a caption get one first, unless captions are turned off. The titles and
        a line for each whole stream are kept, and answer later questions about all of it.

        Args:
            chapters: The largest number of chapters for each stream. By default it depends on the
                stream's length, and is at most 20.
            write: Whether the video-LLM writes the titles and the summary. By default every
                sentence is taken from the memory.
            filters: `after`, `before` and `source`, as in `search`.
        """
        if chapters is not None and chapters < 1:
            raise InputError(f"there cannot be {chapters} chapters; ask for 1 or more")
        query = filter_query(**filters)
        self.flush()
        if self.settings.captions.enabled:
            caption_view(self.store, query, self.models, self.settings)
        max_tokens = self.settings.answer.max_tokens if write else None
        return summarize(self.store, query, self.models, chapters, max_tokens)

    def note(
        self,
        text: str,
        at: When | None = None,
        *,
        until: When | None = None,
        source: str | None = None,
        correct: bool = False,
    ) -> Passage:
        """Adds a note or a corrected caption, which is searched and quoted like speech.

        Args:
            text: The note, of up to 2,000 characters.
            at: Its time, in the forms of `after` in `search`. By default the stream's end.
            until: The end of its time range. By default it is about one instant.
            source: Its stream. With several streams, only a date in `at` can do without it.
            correct: Whether it replaces the caption of its event, or all captions up to `until`.
        """
        self.flush()
        when = filter_query(at, at if until is None else until, source)
        return add_note(self.store, checked_text(text, "note"), when, correct, self.models)

    def remove_note(self, note: int) -> None:
        """Permanently deletes the note whose `id` is `note`, as `forget` would."""
        if self.store.texts.is_note(note):
            erase_note(self.store, note)
        elif not self._finish_forgetting():
            raise InputError(f"there is no note {note}; `mmmem note TARGET` lists them")

    def pin(self, *, remove: bool = False, **filters: Unpack[Filters]) -> list[Stretch]:
        """Protects a time range from eviction and from `forget`, and returns it for each stream.

        Args:
            remove: Whether to lift that protection instead.
            filters: `after`, `before` and `source`, as in `search`. With several streams, times
                in seconds need a `source`.
        """
        self.flush()
        ranges = stretches(self.store, filter_query(**filters))
        (unpin if remove else pin)(self.store, ranges)
        return ranges

    def forget(
        self,
        *,
        confirm: Callable[[str], bool] | None = None,
        versions: bool = True,
        **filters: Unpack[Filters],
    ) -> list[Stretch]:
        """Permanently removes a time range, or a whole stream, from every tier and cache.

        Other versions of the same file lose it too. Returns the time ranges that were removed.

        Args:
            confirm: A function that is told what would be removed, and must return true. By
                default nothing is asked.
            versions: Whether the file's versions of another length lose it too.
            filters: `after`, `before` and `source`, as in `search`. A `source` alone means all of
                it. With several streams, times in seconds need a `source`.
        """
        query = filter_query(**filters)
        self.flush()
        is_whole = query.after is None and query.before is None
        if is_whole and not query.sources:
            raise InputError("name what to forget: a source, or a time with --after and --before")
        if any("*" in name and not self.store.streams.with_name(name) for name in query.sources):
            raise InputError("a pattern could forget more than you mean; name each source")
        try:
            ranges = with_versions(
                self.store, stretches(self.store, query), is_whole, query.sources, versions
            )
        except InputError as error:
            if is_whole and self._finish_forgetting():  # the same call again, after an interruption
                _log.warning("An interrupted `forget` is now finished. Beyond that, %s", error)
                return []
            raise
        check_are_offsets(ranges, filters.get("after"), filters.get("before"))
        check_may_forget(self.store, ranges, confirm)
        for each in ranges if is_whole else ():
            self._observers.close(each.stream.name)
        forget(self.store, ranges, is_whole, lambda *each: keep_view_after(self.models, *each))
        self._finish_forgetting()
        return ranges

    def apply_limits(self, *sources: str) -> None:
        """Applies the `budget` that the memory was opened with now, instead of at the next write.

        The budget is refused if it would leave no room for the streams named in `sources`.
        """
        # Only if they were changed here, since another process may have set its own meanwhile.
        if self.settings.storage != self._stored_limits:
            shrink = self._shrink
            agrees = shrink if callable(shrink) else lambda _: bool(shrink)
            self.store.budget.set_limits(self.settings, agrees, sources)
            self._stored_limits = self.settings.storage

    def check(self, dry_run: bool = False) -> list[Fault]:
        """Lists the memory's faults and, unless `dry_run` is set, rebuilds faulty derived data."""
        self.flush()
        return check(self.store, self.models, not dry_run)

    def backup(self, path: str | Path) -> None:
        """Copies a snapshot of the memory into the new folder `path`, even while others write."""
        self.flush()
        back_up(self.store, Path(path).expanduser())

    def merge(self, *others: str | Path) -> Info:
        """Adds the streams of the memories in the folders `others`, which are left unchanged."""
        self.flush()
        with opened_together(others, self.store) as stores, self.store.locks.for_files():
            self.apply_limits()
            for each in stores:
                merge(self.store, each)
            self.store.index.update()
        return self.info()

    def reindex(self) -> Info:
        """Recomputes all embeddings with the encoder that the memory was opened with.

        That encoder is the memory's own from then on.
        """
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
        """Writes a moment or a time range as a video or an audio file, and returns that range.

        Args:
            path: The file to write, which must not exist yet.
            moment: A moment from `search` or `ask`. It replaces the filters.
            filters: `after`, `before` and `source`, as in `search`. They must select one stream.
        """
        if moment:
            filters = {"after": moment.start, "before": moment.end, "source": moment.source}
        self.flush()
        stream, start, end = one_stretch(self.store, filter_query(**filters))
        time_range = Stretch(stream, start, min(end, stream.expected_end))
        clip(self.store, time_range, Path(path))
        return time_range

    def locate(
        self,
        text: str | None = None,
        *,
        image: ImageLike = None,
        source: str | None = None,
        always: bool = False,
    ) -> Location | None:
        """Returns where a thing is now, in a memory with poses.

        The result is None if the thing was never seen, or is gone and has not turned up elsewhere.

        Args:
            text: The thing, such as "the green mug".
            image: A close image of it. With a text too, the thing must fit both.
            source: One stream, named as in `search`. Streams in one world share their things.
            always: Whether to return the most similar thing even if none matches.
        """
        query = make_query(text, image, source=source)
        with self._view(query) as view:
            return locate(view, query, self.models, self.settings.recall, always)

    def things(self, text: str | None = None, *, source: str | None = None) -> list[Instance]:
        """Lists every thing that is there now, the surest first, in a memory with depth.

        Args:
            text: Keeps to the instances of this, such as "chair". By default each thing is listed
                under its likeliest everyday name.
            source: One stream, named as in `search`. Streams in one world share their things.
        """
        text = text if text is None else checked_text(text, "search text")
        with self._view_of(source) as view:
            scene = Scene(view, self.models, self.settings.recall)
            return list(map(scene.instance, scene.matching(text) if text else scene.things.named))

    def rooms(self, source: str | None = None) -> list[Room]:
        """Lists the rooms on the map of the stream `source`, the largest first.

        By default it is the map of the last written stream that has poses.
        """
        with self._view_of(source) as view:
            return Scene(view, self.models, self.settings.recall).rooms()

    def route(
        self,
        goal: Waypoint,
        start: Waypoint | None = None,
        *,
        source: str | None = None,
        radius: float = ROBOT_RADIUS,
    ) -> Route | None:
        """Plans a way over the map. It is None if a place is unknown or cannot be reached.

        Args:
            goal: A room or a thing in words, a point x, y, a `Location` or a `Pose`. Of several
                that fit the words, the nearest on foot is taken.
            start: In the same forms. By default it is where the camera was last.
            source: The stream whose map is used, as in `map`.
            radius: The metres that the way keeps from every obstacle.
        """
        with self._view_of(source) as view:
            return plan_route(Scene(view, self.models, self.settings.recall), goal, start, radius)

    def correct_poses(self, poses: Poses, source: str | None = None) -> None:
        """Replaces a stream's poses, as after a loop closure. Its things and its map follow.

        Args:
            poses: The new trajectory, as a dict from each time to its `Pose`, or as a pose file.
                It may leave out frames, and what came before its first pose stays in place.
            source: The stream. It may be left out if only one has poses.
        """
        self.flush()
        correct_poses(self.store, source, poses)

    def add_experience(
        self,
        task: str,
        plan: Sequence[str] = (),
        succeeded: bool = True,
        outcome: str = "",
        *,
        demonstration: Demonstration | None = None,
        **filters: Unpack[Filters],
    ) -> Experience:
        """Stores how an agent tried a task during a time range that the memory has seen.

        Args:
            task: What was to be done, such as "fetch the mug".
            plan: Its steps, in the agent's own words.
            succeeded: Whether the plan worked.
            outcome: What came of it, or why it failed.
            demonstration: The route that was taken, for `follow`.
            filters: `after`, `before` and `source`, as in `search`. They must select one stream.
        """
        attempt = checked_attempt(task, plan, succeeded, outcome)
        self.flush()
        stretch = one_stretch(self.store, filter_query(**filters))
        number = add_experience(self.store, stretch, attempt, demonstration, self.models)
        with self._view_of(stretch.stream.name) as view:
            return experience_numbered(view, number)

    def experiences(
        self,
        task: str | None = None,
        k: int = 5,
        *,
        image: ImageLike = None,
        succeeded: bool | None = None,
    ) -> list[Experience]:
        """Recalls up to `k` experiences of tasks like this one, by default the newest.

        Args:
            task: The present task. Only experiences whose task means about the same are given.
            k: The largest number of them, from 1 to 1,000.
            image: The present view. Those that began with the most similar view come first.
            succeeded: Keeps to those that worked, or to those that failed. By default both count.
        """
        check_count(k)
        query = Query() if task is None and image is None else make_query(task, image)
        with self._view(Query()) as view:
            return recall(view, query, self.models, self.settings.recall, succeeded, k)

    def follow(self, experience: Experience, reverse: bool = False) -> Follower:
        """Returns a guide along the route of an `experience`, or with `reverse` back along it."""
        return Follower(self.store.experiences.demonstration(experience.id), reverse)

    def visits(self, text: str, **filters: Unpack[Filters]) -> list[Visit]:
        """Lists each time that `text`, such as "a van", came into view and left, oldest first.

        It gives the last 1,000 at most. The `filters` are as in `search`.
        """
        query = make_query(text, **filters)
        self.flush()
        return visits_of(self.store, query, self.models, self.settings)

    def unusual(
        self, k: int = 10, *, always: bool = False, **filters: Unpack[Filters]
    ) -> list[Moment]:
        """Returns up to `k` moments that are unlike the rest of their stream, the clearest first.

        Args:
            k: The largest number of moments, from 1 to 1,000.
            always: Whether to return the least usual moments even if none stands out.
            filters: `after`, `before` and `source`, as in `search`.
        """
        check_count(k)
        with self._view(filter_query(**filters)) as view:
            return find_unusual(view, always)[:k]

    def track(
        self,
        text: str | None = None,
        *,
        at: When | None = None,
        box: Sequence[float] | str | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[TrackPoint]:
        """Follows one object, and yields its box and mask in each frame as it goes.

        It reads the recording, or the keyframes if that is not at hand. It yields nothing if no
        region fits the text.

        Args:
            text: The object, such as "the red ball". The track begins where that is first found.
            at: The time of `box`, in the forms of `after` in `search`. By default the start.
            box: In place of a text, the object's left, top, right and bottom edges, from 0 to 1.
            filters: `after`, `before` and `source`, as in `search`. A box needs one stream.
        """
        query, edges = checked_request(text, at, box, **filters)
        self.flush()
        if edges:
            return track_box(self.store, query, edges, self.models, self.settings.track)
        moments = self.search(text, **filters) or self.search(text, always=True, **filters)
        return track_text(self.store, query, moments, self.models, self.settings)

    def teach(
        self,
        name: str,
        *,
        images: Sequence[ImageLike] = (),
        sounds: Sequence[str | Path] = (),
        kind: NameKind | None = None,
        wrong: bool = False,
        **filters: Unpack[Filters],
    ) -> Name:
        """Adds examples to a name, which searches, visits, questions and alerts then know.

        Args:
            name: Such as "Rex" or "the gate opening", of up to 100 characters.
            images: A list of close pictures of a thing, each in any form that `observe` takes.
            sounds: A list of audio files, each of one sound.
            kind: "thing", "action" (for which order counts) or "sound". By default it is that of
                the name's earlier examples, or else what the example suggests.
            wrong: Whether the examples show what the name is not, such as a wrong hit.
            filters: `after`, `before` and `source`, as in `search`. They mark one time range.
        """
        check_name(name := checked_text(name, "name"), kind)
        query, span = filter_query(**filters), None
        if isinstance(images, str | Path) or isinstance(sounds, str | Path):
            raise InputError("images and sounds are lists; put a single file in one")
        self.flush()
        has_files = bool(len(images) or sounds)
        if query.is_timed or (query.sources and not has_files):
            span = one_stretch(self.store, query)
        elif not has_files:
            raise InputError("give an example: a time range, a picture or a sound file")
        paths = [Path(each).expanduser() for each in sounds]
        lesson = Lesson(name, span, list(map(as_image, images)), paths, kind, wrong)
        teach(self.store, lesson, self.models, self.settings)
        return next(each for each in self.names() if each.name.casefold() == name.casefold())

    def names(self) -> list[Name]:
        """Lists the taught names, each with its examples."""
        with self.store.snapshot():
            return listed_names(self.store)

    def remove_name(self, name: str, example: int | None = None) -> None:
        """Permanently deletes a taught `name`, or only its `example` of that id."""
        erase_name(self.store, checked_text(name, "name"), example)

    def map(self, source: str | None = None) -> Map | None:
        """Returns the occupancy map of the world of the stream `source`, or None without depth.

        By default it is the world of the last written stream that has poses.
        """
        self.flush()
        return map_of(self.store, source)

    def save_map(self, path: str | Path, source: str | None = None) -> None:
        """Writes the map of `source` for ROS's map server: the YAML file `path`, and an image."""
        if (known := self.map(source)) is None:
            raise InputError("there is no map, since no frame came with depth and a pose")
        save_ros_map(known, Path(path).expanduser())

    def places(self, source: str | None = None) -> list[Place]:
        """Lists the nodes of the place graph of the stream `source`, by default the newest one."""
        with self._view_of(source) as view:
            return places_of(view)

    def attend(self, attention: Tensor, source: str) -> None:
        """Records a reader's `attention` weights, one for each row of `tokens(source)`.

        When the place graph is full, the least attended place is evicted. `source` names a stream
        that is being observed. It has no effect unless the setting `places.tokens` adds their rows.
        """
        if (hierarchy := self._observers.hierarchy(source)) is None:
            raise InputError(f"{source!r} is not being observed; only such a stream evicts places")
        hierarchy.attend(attention)

    def tokens(self, source: str | None = None) -> Tokens:
        """Returns the memory as a fixed number of tokens, for a model to attend to.

        They are the FIFO and the slots of the stream `source`, or by default the newest stream's
        FIFO and the slots of the whole memory. Settings add rows for places and things.
        """
        with self._view_of(source) as view:
            return tokens_of(view, self.models, self.settings)

    def recent(self, source: str | None = None) -> list[Features]:
        """Returns the FIFO of the stream `source`, by default the newest one, oldest frame first.

        Each entry has its image, its embedding and its patch grid.
        """
        with self._view_of(source) as view:
            if (stream := present_stream(view := at_its_end(view))) is None:
                return []
            in_ram = self._observers.hierarchy(stream.name)
            batch_size = self.settings.encoder.batch_size
            return fifo_features(view, stream, in_ram, self.models.encoder, batch_size)

    def info(self) -> Info:
        """Describes what the memory holds: its streams, counts and size."""
        self.flush()
        return summarise(self.store, self.settings)

    def plot(
        self, path: str | Path, question: str | None = None, source: str | None = None
    ) -> None:
        """Draws a stream's timeline and slots into an image file.

        Args:
            path: The file to write. Without a suffix it is a PNG.
            question: If given, its attention over the slots is drawn too.
            source: The stream. By default it is the one that best matches the question, or
                without a question the newest.
        """
        from mmmem.viz.plots import plot_inside

        text = None if question is None else checked_question(question, None)[0]
        with self._view_of(source) as view:
            plot_inside(view, text, self.models, Path(path))

    def close(self) -> None:
        """Commits the pending frames, and releases the streams' locks."""
        with self.store:
            self._observers.close_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ingest(
        self, pipeline: Pipeline, found: list[Source], ray: str | None
    ) -> list[SourceError]:
        """On this machine after a preview pass, or on a cluster and then here for what is left."""
        failed, losses = {}, self.store.budget.losses()
        if ray is None:
            prepare_if_big(pipeline, found)
        else:
            failed = spread(pipeline, found, ray)
        failures = pipeline.run([each for each in found if each not in failed], ray is None)
        self.store.index.update()
        if (more := self.store.budget.losses() - losses) > 0:
            _log.info(
                "To stay within its limit, the memory has thinned %d more of its sources", more
            )
        return [*failed.values(), *failures]

    def _finish_forgetting(self) -> bool:
        """Returns whether a `forget` was unfinished, now or when the memory was opened."""
        self._token_cache.clear_ram()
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
    """Opens a memory's folder, or a recording's cached memory, as the commands do.

    A recording is first ingested without captions, unless an earlier call has done that.

    Args:
        target: A memory's folder, a recording, or a recording's web address.
        preset: As for `Memory`.
        config: As for `Memory`.
        overrides: As for `Memory`.
        will_ask: Whether to check that the video-LLM is available before a long ingest.
        options: Other arguments of `Memory`, such as `model`, `budget` and `device`.
    """
    overrides = with_shorthands(overrides, options.pop("model", None), options.pop("budget", None))
    path = download(str(target)) if is_address(target) else Path(target).expanduser()
    if path.is_dir() and not format_of(path):
        return Memory(
            path, preset=preset, config=config, overrides=overrides, create=False, **options
        )
    if not path.exists():
        first = " first, and then the text" if " " in path.name and not path.suffix else ""
        raise StoreError(f"{path} does not exist; give a video file or a memory's folder{first}")
    source, *others = discover(path)
    if others:
        raise InputError(f"{path} holds several recordings; ingest it with --memory DIR first")
    settings = load_settings(preset, config, overrides)
    memory = open_cached(source, settings, **options)
    try:
        store, models = memory.store, memory.models
        stream = store.streams.with_fingerprint(source.fingerprint())
        if not (stream and stream.complete) or any(
            stage.position(store, stream) != DONE
            for stage in WordPasses(store, stream, source, models, memory.settings).stages(False)
        ):
            models.check(with_video_llm=will_ask)
            cache.hold_to_bound(memory.ingest(source, captions=False).bytes)
    except BaseException:
        memory.close()
        raise
    return memory


def open_cached(source: Source, settings: Settings, **options: Any) -> Memory:
    """Opens the cached memory of one source, without ingesting it."""
    folder = cached_folder(source, settings)
    memory = Memory(folder, overrides=settings.model_dump(), **options)
    link_to_file(memory.store, folder, source, settings)
    return memory
