"""Brings a source's words into the store: its subtitles or else its speech, and on-screen text."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from mmmem.backends.models import Models
from mmmem.encoders.screen import Screen, Shown, worth_reading
from mmmem.encoders.speech import Hearing, is_dubbed, repeats, utterances
from mmmem.extras import is_installed
from mmmem.journal import digest
from mmmem.pictures import shrink, to_jpeg
from mmmem.progress import Progress
from mmmem.settings import Settings
from mmmem.sources.audio_file import AudioFile
from mmmem.sources.image_sequence import ImageSequence
from mmmem.sources.media_file import MediaFile
from mmmem.sources.source import Source
from mmmem.sources.subtitles import Subtitles
from mmmem.sources.video_file import VideoFile
from mmmem.store.budget import enforce
from mmmem.store.passes import DONE
from mmmem.store.store import Store
from mmmem.store.streams import Stream, storable
from mmmem.values import Frame, Origin, Passage

_SIDE_FOR_READING = 1280
_TRACKS = "forced text track", "text track"
_NO_SUBTITLES = "no subtitles"


class Found(NamedTuple):
    passages: Sequence[tuple[Passage, bytes | None]]
    """Each with the picture that shows it, if it was read from one."""
    settled: float
    """All that begins before this time has now been found."""
    reached: float


class Pass(NamedTuple):
    origin: Origin
    how: str
    """The author of its passages. When this changes, they are made again."""
    run: Callable[[float], Iterable[Found]]
    """From that time on."""
    replaces: Origin | None = None
    track: int | None = None
    """Of a sound track other than the main one."""

    @property
    def name(self) -> str:
        return self.origin if self.track is None else f"{self.origin} {self.track}"

    @property
    def label(self) -> str:
        return "Hearing" if self.origin == "speech" else "Reading"


def passes_over(
    source: Source,
    store: Store,
    stream: Stream,
    models: Models,
    settings: Settings,
    tell_missing: bool = True,
) -> Iterator[Pass]:
    rules, is_subtitled = settings.words, False
    if not rules.enabled:
        return
    if isinstance(source, MediaFile) and rules.subtitles:
        how, subtitles = _subtitles(source, store, stream)
        is_subtitled, passages = subtitles.are_whole, subtitles.passages
        found = (
            [Found([(each, None) for each in passages], 0, passages[-1].end)] if passages else []
        )
        yield Pass("subtitle", how, lambda _: found, "speech" if is_subtitled else None)
    if isinstance(source, MediaFile) and rules.speech and not is_subtitled:
        how = " ".join(filter(None, [rules.speech_model, rules.language]))
        hear = partial(_heard, source, store, stream, models, rules.language)
        yield Pass("speech", how, partial(hear, None))
        for track in source.sound_tracks()[1:]:
            yield Pass("speech", f"{how} track {track}", partial(hear, track), track=track)
    if rules.screen and not isinstance(source, AudioFile):
        frames = partial(_sharp_frames, source, store, stream)
        how = f"RapidOCR {rules.screen_seconds:g}"
        purpose = "reading on-screen text (words.screen)"
        if is_installed("ocr", purpose, "rapidocr") if tell_missing else find_spec("rapidocr"):
            yield Pass("screen", how, partial(_read, frames, models, settings))


def _subtitles(source: MediaFile, store: Store, stream: Stream) -> tuple[str, Subtitles]:
    """A track is spread over the whole file and cannot change, so it is read only once."""
    if (beside := source.subtitles_beside()).has_words():
        return digest(repr(beside)), beside
    passes = {name: (how, position) for name, how, position in store.passes.of(stream.id)}
    stored, position = passes.get("subtitle", (_NO_SUBTITLES, 0))
    if (
        position == DONE
        and stored != _NO_SUBTITLES
        and stream.path != storable(str(source.path.resolve()))
    ):
        return stored, Subtitles([], "speech" not in passes)  # they lie beside another copy
    for how in *_TRACKS, _NO_SUBTITLES:
        if (stored, position) == (how, DONE):
            return how, Subtitles([], how == _TRACKS[True])
    subtitles = source.subtitles_inside()
    return _TRACKS[subtitles.are_whole] if subtitles.has_words() else _NO_SUBTITLES, subtitles


def write_words(
    store: Store, stream: Stream, source: Source, models: Models, settings: Settings
) -> None:
    """Each pass goes on from its last commit. The caller holds the ingest lock."""
    for each in passes_over(source, store, stream, models, settings):
        if (position := store.passes.position(stream.id, each.name, each.how)) == DONE:
            continue
        with Progress(f"{each.label} {stream.name}", stream.end_time, "s", position) as bar:
            _write_pass(store, stream, each, position, models, bar)


def has_words_to_come(
    store: Store, stream: Stream, source: Source, models: Models, settings: Settings
) -> bool:
    passes = passes_over(source, store, stream, models, settings, tell_missing=False)
    return any(store.passes.position(stream.id, each.name, each.how) != DONE for each in passes)


def save_passages(
    store: Store,
    stream: Stream,
    found: Sequence[tuple[Passage, bytes | None]],
    author: str,
    models: Models,
    also: Callable[[], None] = lambda: None,
) -> list[int | None]:
    """In one transaction, which begins with `also`."""
    encoder = models.sentences(store.meta.sentence_model()) if found else None
    keys = encoder.encode_texts([passage.text for passage, _ in found]) if encoder else ()
    with store.database.transaction():
        if store.streams.with_id(stream.id) is None:  # the budget has left nothing of it
            return [None] * len(found)
        also()
        if encoder:
            store.meta.set_sentence_model(encoder.name)
        ids = []
        for (passage, jpeg), key in zip(found, keys, strict=True):
            is_shown = jpeg and store.keyframes.is_taken_at(stream.id, passage.start)
            ids.append(
                store.passages.add(stream.id, passage, key, author, None if is_shown else jpeg)
            )
        enforce(store)
    return ids


def _write_pass(
    store: Store, stream: Stream, each: Pass, position: float, models: Models, bar: Progress
) -> None:
    """What an earlier run left past `position` goes only once this one has something to save."""
    stale_from: float | None = position

    def commit(found: Found) -> None:
        nonlocal stale_from

        def advance() -> None:
            if stale_from is not None:
                # The main track's first words replace those of all tracks.
                is_all = each.track is None and (not stale_from or each.origin != "speech")
                store.passages.remove(
                    stream.id, each.origin, stale_from, None if is_all else each.how
                )
                if is_all:
                    store.passes.reset(stream.id, each.origin)
            if each.replaces:
                store.passages.remove(stream.id, each.replaces)
                store.passes.reset(stream.id, each.replaces)
            store.passes.advance(stream.id, each.name, each.how, found.settled)
            if not stream.frames_seen:  # a recording may not state its length
                store.streams.lengthen(stream, max((p.end for p, _ in found.passages), default=0))

        save_passages(store, stream, found.passages, each.how, models, advance)
        stale_from = None

    for found in each.run(position):
        if found.passages:
            commit(found)
        bar.advance_to(max(position, min(found.reached, stream.end_time or found.reached)))
    commit(Found((), DONE, DONE))


def _heard(
    source: MediaFile,
    store: Store,
    stream: Stream,
    models: Models,
    language: str | None,
    track: int | None,
    position: float,
) -> Iterator[Found]:
    """The voice detector always starts at 0, so that a resumed run cuts where the first did."""
    if not source.sound_tracks():
        return
    spoken = store.passages.languages(stream.id) if position or track is not None else Counter()
    hearing = Hearing(lambda: models.transcriber, language, spoken)
    since = position - 0.001  # what began earlier is stored
    stretches = utterances(source.sound(track), models.voice_detector())
    others = [] if track is None else store.passages.spoken(stream.id, f"* track {track}")
    for passages, end in hearing.hear(each for each in stretches if each.end > position):
        new = (each for each in passages if each.start >= since)
        new = (each for each in new if not (repeats(each, others) or is_dubbed(each, others)))
        yield Found([(each, None) for each in new], end, end)


def _read(
    frames: Callable[[float], Iterable[Frame]], models: Models, settings: Settings, position: float
) -> Iterator[Found]:
    rules, end = settings.pictures, position
    screen = Screen(models.screen_reader.lines)

    def found(shown: list[Shown], now: float) -> Found:
        pictures = ((each, shrink(picture, rules.longest_side)) for each, picture in shown)
        passages = [(each, to_jpeg(picture, rules.quality)) for each, picture in pictures]
        return Found(passages, screen.settled_until(now), now)

    for frame, is_wanted in worth_reading(frames(position), settings.words.screen_seconds):
        yield found(screen.look(frame) if is_wanted else [], frame.time)
        end = frame.time + frame.duration
    yield found(screen.close(end), end)


def _sharp_frames(source: Source, store: Store, stream: Stream, position: float) -> Iterator[Frame]:
    """From the file where there is one, since small print is lost in a keyframe."""
    after = position - 0.001 if position else None
    if isinstance(source, VideoFile | ImageSequence):
        fps, side = stream.settings.sampling.fps, stream.settings.pictures.longest_side
        return source.frames(fps, max(side, _SIDE_FOR_READING), after)
    return (frame for _, _, frame in store.keyframes.frames(stream.id, position))
