import shutil

import numpy as np
import pytest

from mmmem import save_evidence
from mmmem.errors import ModelError
from mmmem.types import Passage
from tests.support import ColourEncoder, Loudness, beeps, write_sound, write_subtitles


class Counting:
    """Says how many utterances it has heard, and fails at one of them."""

    name = "counting"

    def __init__(self, fails_at=None):
        self.count, self.fails_at = 0, fails_at

    def transcribe(self, samples, language, usual):
        self.count += 1
        if self.count == self.fails_at:
            raise KeyboardInterrupt
        seconds = len(samples) / 16_000
        return [Passage(0, seconds, f"Lasting {seconds:.0f} seconds.", "speech", "en")]


@pytest.fixture
def listening(open_toy, tmp_path):
    def open_memory(transcriber, **overrides):
        memory = open_toy(tmp_path / "heard.mem", "default", overrides=overrides)
        memory.models.transcriber, memory.models.voice_detector = transcriber, Loudness
        return memory

    return open_memory


@pytest.fixture
def podcast(tmp_path):
    return write_sound(tmp_path / "podcast.wav", beeps(40, (2, 3.4), (10, 12.4), (30, 33.4)))


def test_an_audio_file_is_searched_asked_and_saved(listening, podcast, tmp_path):
    memory = listening(Counting())
    info = memory.ingest(podcast)
    assert (info.seconds, info.keyframes, info.passages) == (40, 0, {"speech": 3})
    best = memory.search("lasting 3")[0]
    assert (round(best.time), best.origin, best.jpeg) == (10, "speech", b"")
    assert memory.ask("What is lasting 4?").evidence[0].text == "Lasting 4 seconds."
    assert save_evidence([best], tmp_path / "saved").is_file()
    assert memory.summarize().chapters[0].picture is None
    assert not memory.tokens().mask.any()


def test_an_interrupted_transcription_resumes(listening, podcast):
    with pytest.raises(KeyboardInterrupt):
        listening(Counting(fails_at=3)).ingest(podcast)
    memory = listening(second := Counting())
    memory.ingest(podcast)
    memory.ingest(podcast)
    assert second.count == 1
    assert [round(each.start) for each in memory.texts()] == [2, 10, 30]


def test_another_model_replaces_the_transcript_unless_it_fails(listening, podcast):
    listening(Counting()).ingest(podcast)
    with pytest.raises(KeyboardInterrupt):
        listening(Counting(fails_at=1), **{"words.speech_model": "other"}).ingest(podcast)
    memory = listening(other := Counting(), **{"words.speech_model": "other"})
    assert len(memory.texts()) == 3
    memory.ingest(podcast)
    assert (other.count, len(memory.texts())) == (3, 3)


def test_subtitles_spare_the_transcription_and_follow_their_file(listening, podcast):
    memory = listening(transcriber := Counting())
    for text in "A first draft.", "The final words.":
        memory.ingest(write_subtitles(podcast, (1, 2, text)))
        assert [each.text for each in memory.texts()] == [text]
    assert transcriber.count == 0


def test_subtitles_that_come_later_replace_the_transcript(listening, podcast):
    memory = listening(Counting())
    memory.ingest(podcast)
    assert memory.ingest(write_subtitles(podcast, (1, 2, "Hello."))).passages == {"subtitle": 1}


def test_fast_writes_no_words(open_toy, talk):
    assert open_toy().ingest(talk).passages == {}


def test_on_screen_text_that_no_keyframe_shows_keeps_its_own_picture(open_toy, colours):
    class Reader:
        def lines(self, picture):
            return ["Chapter two"] * int(
                ColourEncoder().encode_pictures([picture])[0].argmax() == 1
            )

    blind_gate = {"gate.frame_change": 2, "gate.region_change": 2}
    memory = open_toy(preset="default", overrides=blind_gate)
    memory.models.screen_reader = Reader()
    assert memory.ingest(colours).keyframes == 1
    found = memory.search("chapter")[0]
    assert (found.start, found.end, found.origin) == (10, 20, "screen")
    assert found.jpeg != memory.search("red")[0].jpeg


def test_keys_of_two_sentence_models_never_mix(heard):
    heard.models.sentence_encoder.name = "another"
    with pytest.raises(ModelError, match="word counts"):
        heard.search("a key")


def test_subtitles_that_a_shell_names_with_their_video_are_no_error(open_toy, talk):
    info = open_toy(preset="default").ingest(talk, talk.with_suffix(".srt"))
    assert (len(info.streams), info.passages) == (1, {"subtitle": 5})


def test_words_go_when_their_file_is_deleted_and_speech_takes_their_place(listening, podcast):
    memory = listening(Counting())
    memory.ingest(write_subtitles(podcast, (1, 2, "Hello.")))
    podcast.with_suffix(".srt").unlink()
    assert memory.ingest(podcast).passages == {"speech": 3}


def test_a_copy_without_subtitles_does_not_take_them_away(open_toy, talk):
    for name in "a.mp4", "z.mp4":
        shutil.copy(talk, talk.with_name(name))
    assert open_toy(preset="default").ingest(talk.parent).passages == {"subtitle": 5}
    (memory := open_toy(preset="default")).ingest(talk)
    assert memory.ingest(talk.with_name("a.mp4")).passages == {"subtitle": 5}


class ByPitch:
    """A low beep is Anne's, a higher one Ben's, and the highest is Anne in German."""

    name = "by pitch"

    def transcribe(self, samples, language, usual):
        pitch = np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples)
        text, language = [("Anne speaks.", "en"), ("Ben replies.", "en"), ("Sie spricht.", "de")][
            round(pitch / 400) - 1
        ]
        return [Passage(0, len(samples) / 16_000, text, "speech", language)]


def test_every_track_is_heard_once_but_no_dub(listening, ffmpeg, colours, tmp_path):
    anne, ben, dub = (
        f"0.5*sin(2*PI*{pitch}*t)*between(t,{start},{start + 2})"
        for pitch, start in ((400, 2), (800, 8), (1200, 2))
    )
    marked = "0.5*sin(2*PI*1200*t)*between(t,14,16)"
    tracks = anne, ben, f"{anne}+{ben}", dub, marked
    inputs = [part for each in tracks for part in ("-f", "lavfi", "-i", f"aevalsrc='{each}':d=20")]
    maps = [part for number in range(6) for part in ("-map", number)]
    languages = "-metadata:s:a:0", "language=eng", "-metadata:s:a:4", "language=ger"
    ffmpeg("-i", colours, *inputs, *maps, *languages, "-c:a", "flac", film := tmp_path / "obs.mkv")
    memory = listening(ByPitch())
    for _ in range(2):
        memory.ingest(film, captions=False)
        assert [(round(t.start), t.text) for t in memory.texts()] == [
            (2, "Anne speaks."),
            (8, "Ben replies."),
        ]
