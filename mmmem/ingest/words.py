"""The stages that store a source's words: its subtitles or else its speech, and on-screen text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import NamedTuple

from mmmem.backends.models import Models
from mmmem.config.extras import is_installed
from mmmem.config.settings import Settings
from mmmem.ingest.sounds import sound_stages
from mmmem.ingest.stages import Commit, Stage
from mmmem.io.images import shrink, to_jpeg
from mmmem.io.journal import digest
from mmmem.io.threads import in_parallel, usable_cores
from mmmem.perception.screen import Screen, Shown, worth_reading
from mmmem.perception.speech import Hearing, is_dubbed, repeats, utterances
from mmmem.sources.image_files import ImageSequence
from mmmem.sources.media_file import AudioFile, MediaFile
from mmmem.sources.source import Source
from mmmem.sources.subtitles import Subtitles
from mmmem.sources.video_file import VideoFile
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable
from mmmem.store.tiers.texts import Found
from mmmem.types import Frame, Origin

_SIDE_FOR_READING = 1280
# Most frames are not read, so it takes several to keep a core busy.
_MAX_READERS, _FRAMES_PER_READER = 8, 8
_TRACKS = "forced text track", "text track"
_NO_SUBTITLES = "no subtitles"


class Words(NamedTuple):
    passages: Sequence[Found]
    settled: float
    """Every passage that begins before this time has now been found."""
    reached: float


class Pass(NamedTuple):
    origin: Origin
    how: str
    """The author of its passages. When this changes, they are made again."""
    run: Callable[[float], Iterable[Words]]
    """Yields the words from the given time on."""
    replaces: Origin | None = None
    track: int | None = None
    """The number of the sound track, unless it is the main one."""

    @property
    def name(self) -> str:
        return self.origin if self.track is None else f"{self.origin} {self.track}"

    @property
    def label(self) -> str:
        return "Hearing" if self.origin == "speech" else "Reading"


@dataclass(frozen=True)
class WordPasses:
    """The passes that find the words of one source. Its sounds are embedded after them."""

    store: Store
    stream: Stream
    source: Source
    models: Models
    settings: Settings

    def stages(self, tell: bool = True) -> Iterator[Stage]:
        """With `tell`, a missing extra is reported. The caller holds the ingest lock."""
        for each in self.passes(tell):
            yield Stage(each.name, each.how, each.label, partial(self._commits, each))
        yield from sound_stages(self.store, self.stream, self.source, self.models, self.settings)

    def passes(self, tell: bool = True) -> Iterator[Pass]:
        source, wanted, is_subtitled = self.source, self.settings.words, False
        if not wanted.enabled:
            return
        if isinstance(source, MediaFile) and wanted.subtitles:
            how, subtitles = self._subtitles(source)
            is_subtitled, passages = (
                subtitles.are_whole,
                [(each, None) for each in subtitles.passages],
            )
            found = [Words(passages, 0, subtitles.passages[-1].end)] if passages else []
            yield Pass("subtitle", how, lambda _: found, "speech" if is_subtitled else None)
        if isinstance(source, MediaFile) and wanted.speech and not is_subtitled:
            how = " ".join(filter(None, [wanted.speech_model, wanted.language]))
            hear = partial(self._transcribe, source)
            yield Pass("speech", how, partial(hear, None))
            for track in source.sound_tracks()[1:]:
                yield Pass("speech", f"{how} track {track}", partial(hear, track), track=track)
        if wanted.screen and not isinstance(source, AudioFile):
            how = f"RapidOCR {wanted.screen_seconds:g}"
            purpose = "reading on-screen text (words.screen)"
            if is_installed("ocr", purpose, "rapidocr") if tell else find_spec("rapidocr"):
                yield Pass("screen", how, self._read)

    def _commits(self, each: Pass, position: float) -> Iterator[Commit]:
        """What an earlier run left after `position` goes only with this run's first commit."""
        store, stream = self.store, self.stream

        def save(words: Words, add: Callable[[], object], is_first: bool) -> None:
            if is_first:
                # The main track's first words replace those of all tracks.
                is_all = each.track is None and (not position or each.origin != "speech")
                store.texts.remove(stream.id, each.origin, position, None if is_all else each.how)
                if is_all:
                    store.passes.reset(stream.id, each.origin)
            if each.replaces:
                store.texts.remove(stream.id, each.replaces)
                store.passes.reset(stream.id, each.replaces)
            if not stream.frames_seen:  # a recording may not state its length
                store.streams.lengthen(stream, max((p.end for p, _ in words.passages), default=0))
            add()

        is_first = True
        for words in chain(each.run(position), [Words((), DONE, stream.end_time)]):
            if words.passages or words.settled == DONE:
                add = store.texts.embedded(stream, words.passages, each.how, self.models)
                yield Commit(partial(save, words, add, is_first), words.settled, words.reached)
                is_first = False
            else:
                yield Commit(None, words.settled, words.reached)

    def _subtitles(self, source: MediaFile) -> tuple[str, Subtitles]:
        """Returns their version and the subtitles. An embedded track is slow, so is read once."""
        if (beside := source.subtitles_beside()).has_words():
            return digest(repr(beside)), beside
        passes = {
            name: (how, position) for name, how, position in self.store.passes.of(self.stream.id)
        }
        stored, position = passes.get("subtitle", (_NO_SUBTITLES, 0))
        is_a_copy = self.stream.path != storable(str(source.path.resolve()))
        if position == DONE and stored != _NO_SUBTITLES and is_a_copy:
            return stored, Subtitles([], "speech" not in passes)  # they lie beside another copy
        for how in *_TRACKS, _NO_SUBTITLES:
            if (stored, position) == (how, DONE):
                return how, Subtitles([], how == _TRACKS[True])
        subtitles = source.subtitles_inside()
        return _TRACKS[subtitles.are_whole] if subtitles.has_words() else _NO_SUBTITLES, subtitles

    def _transcribe(self, source: MediaFile, track: int | None, position: float) -> Iterator[Words]:
        """Voice detection always starts at 0, so that a resumed run cuts where the first did."""
        if not source.sound_tracks():
            return
        texts, stream_id = self.store.texts, self.stream.id
        spoken = texts.languages(stream_id) if position or track is not None else Counter()
        hearing = Hearing(lambda: self.models.transcriber, self.settings.words.language, spoken)
        since = position - 0.001  # what began earlier is stored
        speech = utterances(source.sound(track), self.models.voice_detector())
        others = [] if track is None else texts.spoken(stream_id, f"* track {track}")
        for passages, end in hearing.hear(each for each in speech if each.end > position):
            new = (each for each in passages if each.start >= since)
            new = (each for each in new if not (repeats(each, others) or is_dubbed(each, others)))
            yield Words([(each, None) for each in new], end, end)

    def _read(self, position: float) -> Iterator[Words]:
        side, quality = self.settings.pictures.longest_side, self.settings.pictures.quality
        screen, reader, end = Screen(), self.models.screen_reader, position

        def found(shown: list[Shown], now: float) -> Words:
            passages = [(each, to_jpeg(shrink(image, side), quality)) for each, image in shown]
            return Words(passages, screen.settled_until(now), now)

        def read(flagged: tuple[Frame, bool]) -> tuple[Frame, list[str] | None]:
            frame, is_wanted = flagged
            return frame, reader.lines(frame.picture) if is_wanted else None

        flagged = worth_reading(self._sharp_frames(position), self.settings.words.screen_seconds)
        cores = min(usable_cores(), _MAX_READERS)
        with closing(in_parallel(read, flagged, cores, _FRAMES_PER_READER * cores)) as frames:
            for frame, lines in frames:
                yield found([] if lines is None else screen.look(frame, lines), frame.time)
                end = frame.time + frame.duration
        yield found(screen.close(end), end)

    def _sharp_frames(self, position: float) -> Iterator[Frame]:
        """Decodes from the file if there is one, since small print is lost in a keyframe."""
        after, own = position - 0.001 if position else None, self.stream.settings
        if isinstance(self.source, VideoFile | ImageSequence):
            side = max(own.pictures.longest_side, _SIDE_FOR_READING)
            return self.source.frames(own.sampling.fps, side, after)
        return (frame for _, _, frame in self.store.keyframes.frames(self.stream.id, position))
