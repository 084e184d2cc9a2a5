"""A memory that is written from live sources while it is read.

Each thread opens its own handle on the memory, so they share only its database.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from mmmem.api import Memory
from mmmem.config.presets import load_settings
from mmmem.errors import InputError, StoreError
from mmmem.ingest.observer import check_observable
from mmmem.io.threads import ThreadGroup
from mmmem.live.alerts import MAX_QUESTION_CHARACTERS, AlertMonitor, StandingQuestions
from mmmem.live.channel import Channel
from mmmem.live.conversations import Conversations
from mmmem.live.ear import Ear
from mmmem.live.events import Events
from mmmem.live.folder import Folder
from mmmem.live.indexer import Indexer
from mmmem.live.llm_worker import LLMWorker
from mmmem.live.mqtt import Broker
from mmmem.live.notifiers import Alert, Notifier, webhook
from mmmem.live.plan import MAX_SOURCES, LiveSource, Plan, StandingQuestion
from mmmem.live.recorder import Recorder
from mmmem.live.replay import Clipper, Replay
from mmmem.live.spoken_alerts import SpeechMonitor
from mmmem.live.taught_alerts import NameMonitor
from mmmem.perception.sounds import Sound
from mmmem.qa.wording import listened_for, sought_by, taught_for
from mmmem.sources.feeds import kind_of, parse_address
from mmmem.sources.live import FeedContext, PendingFrame, checked_name
from mmmem.store.database import holds_memory
from mmmem.store.store import Store
from mmmem.store.streams import Stream
from mmmem.types import SAMPLE_RATE, Floats, Moment, Passage

log = logging.getLogger(__name__)

DEFAULT_LIVE_BUDGET = "250MB"


class Watch:
    """Records live sources and fires alerts. Its threads run inside a `with` block.

    Args:
        folder: The memory's folder. A new memory is made if it holds none.
        plan: The sources, standing questions and webhooks. By default there are none.
        on_alert: Called with each alert, on a thread of its own.
        only_reads: Whether to refuse frames and videos, as for one file's cached memory.
        options: Further arguments of `Memory`.
    """

    def __init__(
        self,
        folder: str | Path,
        plan: Plan | None = None,
        on_alert: Callable[[Alert], None] = lambda alert: None,
        only_reads: bool = False,
        **options: Any,
    ) -> None:
        self._only_reads = only_reads
        self.folder, self.plan = Path(folder).expanduser(), plan or Plan()
        self._options, self.threads, self.events = options, ThreadGroup(), Events()
        callback = Notifier("this program", lambda alert, jpeg: on_alert(alert))
        self._notifiers = [callback, *map(webhook, self.plan.webhooks)]
        self._notifier_threads = ThreadGroup()
        self.channels: dict[str, Channel] = {}
        self._channels_lock, self.conversations = threading.Lock(), Conversations()
        self._broker = None
        if self.plan.mqtt:
            name = self.folder.resolve().stem
            self._broker = Broker(self.plan.mqtt, name, lambda: list(self.channels))
            self._notifiers.append(self._broker.notifier)
        with ExitStack() as self._handles:
            self._prepare()
            self._handles = self._handles.pop_all()

    def __enter__(self) -> Self:
        self.threads.start("recorder", self.recorder.run)
        self.threads.start("llm worker", self.llm_worker.run)
        self.threads.start("indexer", self.indexer.run)
        self.threads.start("clipper", self._clipper.run)
        if self._followed:
            self.threads.start("folder", self._followed.run)
        if self._broker:
            self._handles.enter_context(self._broker)
        self.threads.start("eviction", partial(_evict_ahead, self._handle().store, self.threads))
        for notifier in self._notifiers:
            notifier.start(self._notifier_threads, self.standing.is_remembered)
        for source in self.plan.sources:
            self._follow(self.channels[source.name])
        return self

    def __exit__(self, *_: object) -> None:
        with self._handles:
            self.threads.stop()
            self._notifier_threads.stop()  # last, since the others may fire on their way out

    def wait(self) -> None:
        """Blocks until `threads.stop()` is called. If a thread fails, raises its error."""
        while not self.threads.stopping.wait(1):
            pass  # Windows takes Ctrl-C only between waits
        if self.threads.failure:
            raise self.threads.failure

    def searching(self) -> AbstractContextManager[Memory]:
        """Returns a context manager that lends the memory to one thread at a time."""
        return _locked(*self._searcher)

    def viewing(self) -> AbstractContextManager[Memory]:
        """Like `searching`, but for quick reads, which should not wait for a search."""
        return _locked(*self._viewer)

    def editing(self) -> AbstractContextManager[Memory]:
        """Like `searching`, but for changes, which may take long."""
        return _locked(*self._editor)

    def opened(self) -> Memory:
        """Opens the memory once more, for work that would hold a lent one for too long."""
        return Memory(self.folder, **self._options)

    def add_question(self, question: StandingQuestion) -> StandingQuestion:
        """Adds the standing `question`, once the models that it needs are loaded."""
        with self.searching() as memory:
            _load_models_for(question, memory)
        question = self.standing.add(question)
        self.events.publish("questions", {})
        return question

    def check_takes_footage(self) -> None:
        """Raises `InputError` if this watch only reads."""
        if self._only_reads:
            raise InputError(
                "this serves one file; to add footage, serve a memory: mmmem serve DIR"
            )

    def drop_forgotten(self) -> None:
        """Removes from the event log what another process has since forgotten."""
        with self.viewing() as memory:
            self.events.rewrite(partial(_as_remembered, memory.store))

    def shows_forgotten(self, source: str) -> bool:
        """Returns whether the last frame of the stream `source` is in a forgotten time range."""
        with self.viewing() as memory:
            stream = memory.store.streams.with_name(source)
            return bool(stream and memory.store.marks.is_forgotten(stream.id, stream.last_time))

    def push(self, source: str, pending: PendingFrame) -> float:
        """Writes the frame `pending` to the stream `source`, and returns its time in seconds."""
        self.check_takes_footage()
        with self._channels_lock:
            if is_new := source not in self.channels:
                if len(self.channels) >= MAX_SOURCES:
                    raise InputError(f"there are {MAX_SOURCES} sources; use one of their names")
                self._add_channel(LiveSource(checked_name(source), parse_address("push")))
            channel = self.channels[source]
        if not channel.is_pushed:
            raise InputError(f"{source!r} has frames of its own; use another name")
        pending.gap_if_late = "no frames were sent"
        channel.offer(pending)
        if is_new and pending.written.exception():
            self.channels.pop(source, None)
        return pending.written.result()

    def push_sound(self, source: str, samples: Floats) -> None:
        """Transcribes mono `samples` at 16 kHz that end now, for a `source` that is sent frames."""
        with self._channels_lock:
            if not (channel := self.channels.get(source)) or not channel.is_pushed:
                raise InputError(f"no frames have been sent for {source!r}; send one first")
            self._listen_to(channel)
        channel.hear(time.time() - len(samples) / SAMPLE_RATE, samples)

    def outage(self, source: str) -> str | None:
        """Returns why the last frame of the camera `source` is not the present, or else None."""
        if (channel := self.channels.get(source)) is None:
            with self.viewing() as memory:
                stream = memory.store.streams.with_name(source)
            return "is not being watched" if stream and not stream.fingerprint else None
        status = channel.status()
        if status["state"] in ("live", "ended"):
            return None
        return f"is down ({status['detail'] or 'it sends nothing'})"

    def health(self) -> dict[str, Any]:
        """Returns the body of `GET /api/health`: load, size, problems and each source's state."""
        recorder = self.recorder
        sources = [
            channel.status()
            | {"shed": recorder.inbox.shed[name], "delay": round(recorder.delays.get(name, 0), 3)}
            for name, channel in list(self.channels.items())
        ]
        is_interrupted = any(source["state"] == "interrupted" for source in sources)
        ears = (channel.ear for channel in list(self.channels.values()))
        parts: list[Any] = [self.llm_worker, self._broker, *ears]
        problems = [
            *recorder.problems.values(),
            self._unheard(),
            *(each.problem for each in parts if each),
        ]
        problem = next(filter(None, problems), None)
        is_degraded = is_interrupted or problem or recorder.load.shedding != "nothing"
        with self.viewing() as memory:
            size, limits = memory.store.database.size_bytes(), memory.store.meta.limits()
            revision = memory.store.revision().number
        return {
            "status": "degraded" if is_degraded else "ok",
            "shedding": recorder.load.shedding,
            "problem": problem,
            "questions_waiting": self.llm_worker.waiting("question"),
            "fps": self.settings.sampling.fps,
            "bytes": size,
            "budget": limits.budget,
            "live_budget": limits.live_budget,
            "sources": sources,
            "revision": revision,
            "takes_footage": not self._only_reads,
        }

    def _unheard(self) -> str | None:
        if any(each.ear or each.source.listen for each in list(self.channels.values())):
            return None
        advice = "and no source listens; give --listen, or turn the microphone on"
        for text in (each.question for each in self.standing.all()):
            with self.viewing() as memory:
                is_a_sound = (taught := taught_for(memory.store, text)) and taught.is_a_sound
            if is_a_sound or listened_for(text):
                topic = "a sound" if is_a_sound else "speech"
                return f"the standing question {text!r} is about {topic}, {advice}"
        return None

    def _prepare(self) -> None:
        plan, threads, events = self.plan, self.threads, self.events
        if not holds_memory(self.folder):
            self._options = _with_live_defaults(self._options, plan)
            with Memory(**self._options) as trial:  # a failure must leave no empty memory behind
                self._check_sources_and_models(trial)
        writer = self._handle()
        self.settings = writer.settings
        self._check_sources_and_models(writer)
        self._searcher = self._handle(), threading.Lock()
        self._viewer = self._handle(), threading.Lock()
        self._editor = self._handle(), threading.Lock()
        self.standing = StandingQuestions(self._handle().store, plan.questions)
        for question in self.standing.all():  # the recorder must not wait for the detector to load
            _load_models_for(question, writer)
        self.recorder = Recorder(writer, threads, events, lambda source: monitor.look(source))
        load, captions = self.recorder.load, self.settings.captions.enabled
        # An answer should not wait for the captions of its evidence, nor a camera for a file.
        answering = self._handle({"captions.enabled": False, "objects.keyframes_for_a_question": 0})
        self.llm_worker = LLMWorker(answering, threads, events, load, captions)
        self._followed = None
        if plan.folder:
            self._followed = Folder(plan.folder, self._handle().store, threads, events)
        # A file must never hold the encoder for long while a camera waits for it.
        indexing = self._handle(
            {} if plan.folder and not plan.sources else {"encoder.batch_size": 2}
        )
        self.indexer = Indexer(indexing, self._followed, threads, events, load)
        self._clipper = Clipper(self._handle().store, threads, events)
        self._speech_monitor = SpeechMonitor(self.standing, self._fire)
        monitor = AlertMonitor(writer, self.standing, self.llm_worker, self._fire)
        for source in plan.sources:
            self._add_channel(source)
        writer.apply_limits(*self.channels)  # last, so that a refused plan evicts nothing
        if live_budget := writer.store.meta.limits().live_budget:
            log.info(
                "Cameras keep up to %g MB, and their oldest frames are evicted past that; "
                "--budget sets another limit. Added videos are not evicted",
                live_budget / 1e6,
            )
        known = {*self.channels, *(stream.name for stream in writer.store.streams.all()), None}
        for name in {question.source for question in plan.questions} - known:
            log.warning("a standing question is for %r, and no source has that name yet", name)

    def _check_sources_and_models(self, memory: Memory) -> None:
        for source in self.plan.sources:
            kind_of(source.address).check(source.address.target)
        memory.models.check(with_video_llm=memory.settings.captions.enabled)
        if any(source.listen for source in self.plan.sources):
            memory.models.transcriber, memory.models.sentence_encoder  # noqa: B018
        if memory.settings.latent.method:
            memory.models.latent_llm(memory.store.meta.latent_model())
        # Loads both encoder towers now, so that torch's threads inherit this thread's priority.
        blank = np.zeros((8, 8, 3), np.uint8)
        memory.models.encoder.encode_pictures([blank] * torch.get_num_threads())
        memory.models.encoder.encode_texts(["a blank picture"])
        memory.models.calibration  # noqa: B018

    def _handle(self, changes: dict[str, Any] | None = None) -> Memory:
        overrides = {**(self._options.get("overrides") or {}), **(changes or {})}
        options: dict[str, Any] = self._options | {"overrides": overrides}
        return self._handles.enter_context(Memory(self.folder, **options))

    def _add_channel(self, source: LiveSource) -> None:
        with self.viewing() as memory, memory.store.locks.for_stream(source.name):
            check_observable(memory.store.streams.with_name(source.name))
        if is_patient := kind_of(source.address).is_patient(self.plan.speed):
            self.recorder.patient.add(source.name)
        replay = Replay(lambda: any(q.source in (None, source.name) for q in self.standing.all()))
        inbox = self.recorder.inbox
        self.channels[source.name] = Channel(source, inbox, self.events, is_patient, replay)

    def _listen_to(self, channel: Channel) -> None:
        if channel.ear is None:
            name = channel.source.name
            origin, sounded = (
                partial(self.recorder.origin, name),
                partial(self._sounded, NameMonitor(self._fire)),
            )
            channel.ear = Ear(name, origin, self._heard, sounded, self.threads)
            self.threads.start("ear", partial(channel.ear.run, self.opened))

    def _sounded(
        self, names: NameMonitor, memory: Memory, stream: Stream, sounds: list[Sound]
    ) -> None:
        names.keep_to(standing := self.standing.all())
        for question in standing:
            if question.source in (None, stream.name):
                names.hear(memory, question, stream, sounds)

    def _heard(self, memory: Memory, passage: Passage) -> None:
        self.events.publish("speech", {"source": passage.source, "time": passage.start})
        self._speech_monitor.listen(memory, passage)

    def _follow(self, channel: Channel) -> None:
        source, plan = channel.source, self.plan
        if connect := kind_of(source.address).feed:
            say = partial(channel.report, "live")
            if source.listen:
                self._listen_to(channel)
            context = FeedContext(
                *(
                    source.name,
                    self.settings,
                    plan.speed,
                    plan.loop,
                    self.threads,
                    self.opened,
                    say,
                ),
                hear=channel.hear if source.listen else None,
                verify=source.verify,
            )
            feed = partial(connect, source.address.target, context)
            follow = partial(channel.follow, feed, self.settings.sampling.fps, self.threads)
            self.threads.start("source", follow, 2)

    def _fire(self, question: StandingQuestion, moment: Moment, confirmed: bool | None) -> None:
        alert = {"question": question.question, "confirmed": confirmed, "moment": moment.to_json()}
        if not self.standing.is_remembered(alert):  # forgotten while it was being confirmed
            return
        alert = self.standing.record(alert)
        self.events.publish("alert", alert)
        for notifier in self._notifiers:
            notifier.send(alert, moment.jpeg)
        channel, origin = self.channels.get(moment.source), self.recorder.origin(moment.source)
        if channel and origin is not None:
            self._clipper.request(moment.source, moment.time, channel.replay, origin)


def _load_models_for(question: StandingQuestion, memory: Memory) -> None:
    if (text := question.question[:MAX_QUESTION_CHARACTERS].strip()) and not listened_for(text):
        sought_by(text, memory.models, memory.settings)


def _with_live_defaults(options: dict[str, Any], plan: Plan) -> dict[str, Any]:
    if not (options.get("preset") or options.get("config")):
        presets = {kind_of(source.address).preset for source in plan.sources}
        preset = presets.pop() if len(presets) == 1 else "live"
        options = options | {"preset": "default" if plan.folder and not plan.sources else preset}
    overrides = options.get("overrides") or {}
    chosen = load_settings(options.get("preset"), options.get("config"), overrides)
    is_named = options.get("budget") or overrides.keys() & {"storage.budget", "storage.live_budget"}
    if is_named or chosen.storage.budget or chosen.storage.live_budget:
        return options
    return options | {"overrides": {**overrides, "storage.live_budget": DEFAULT_LIVE_BUDGET}}


def _as_remembered(store: Store, kind: str, content: dict[str, Any]) -> dict[str, Any] | None:
    """Returns an event's content without what has been forgotten, or None if nothing is left."""
    if kind == "alert":
        return next(iter(store.remembered_alerts([content])), None)
    if kind == "caption":
        stream = store.streams.with_name(content["source"])
        caption = stream and store.texts.caption((stream.id, content["event"]))
        return content if caption == content["text"] else None
    if kind == "upload" and content["state"] != "failed":  # its name may have been forgotten
        name = content.get("source") or content["name"]
        return content if store.streams.with_name(name) or store.files.is_queued(name) else None
    return content


@contextmanager
def _locked(memory: Memory, lock: threading.Lock) -> Iterator[Memory]:
    with lock:
        yield memory


def _evict_ahead(store: Store, threads: ThreadGroup) -> None:
    last_write = None
    while True:
        with suppress(StoreError):  # the recorder meets it too, and reports it
            before, last_write = last_write, store.streams.next_write()
            if before not in (None, last_write):
                store.budget.make_room()
        threads.pause(1)
