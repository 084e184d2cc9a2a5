"""Speech, on-screen text and objects, with the real models."""

import shutil
import subprocess
from itertools import islice

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image

from mmmem import Memory, load_settings
from mmmem.backends.hub import fetch
from mmmem.backends.whisper import Whisper, _tokenizer, without_repetitions
from mmmem.backends.whisper_network import WhisperNetwork
from tests.support import ColourEncoder, run_python, write_sound


def open_memory(**overrides):
    return Memory(overrides={"captions.enabled": False} | overrides, encoder=ColourEncoder())


def test_speech_is_timed_in_its_language_and_music_is_not_speech(ffmpeg, tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")
    said = {
        "en-us": "Good morning everyone. The meeting will start at nine in the small room.",
        "de": "Guten Abend meine Damen und Herren, heute ist das Wetter sehr schön.",
    }
    for voice, text in said.items():
        subprocess.run(
            ["espeak-ng", "-v", voice, "-s", "140", "-w", tmp_path / voice, text], check=True
        )
    times = np.arange(16_000 * 8) / 16_000
    pitches = 220 * 2 ** (np.array([0, 4, 7, 12])[(times * 3).astype(int) % 4] / 12)
    tune = sum(np.sin(2 * np.pi * n * pitches * times) / n for n in (1, 2, 3)) * (1 - times * 3 % 1)
    music = write_sound(tmp_path / "music.wav", 0.3 * tune)
    mix = "[1]adelay=14000[a];[2]adelay=26000[b];[0][a][b]amix=3:normalize=0"
    inputs = "-i", music, "-i", tmp_path / "en-us", "-i", tmp_path / "de"
    ffmpeg(*inputs, "-filter_complex", mix, tmp_path / "radio.mp3")
    with open_memory() as memory:
        memory.ingest(tmp_path / "radio.mp3")
        texts = memory.texts()
        assert (texts[0].language, texts[-1].language) == ("en", "de")
        assert texts[0].start == pytest.approx(14, abs=1)
        assert 14 <= memory.search("when the conference begins")[0].time + 1 < 21
        assert memory.search("it is a lovely day")[0].time > 25
        assert memory.search("a tractor ploughs a field") == []


def test_a_sentence_that_is_cut_off_is_not_finished(ffmpeg, tmp_path, monkeypatch):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")
    text = "Good morning everyone. The meeting will start at nine in the small room."
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "said.wav", text], check=True)
    in_opposite_phase = "-i", tmp_path / "said.wav", "-af", "pan=stereo|c0=c0|c1=-1*c0"
    ffmpeg(*in_opposite_phase, tmp_path / "whole.wav")
    ffmpeg(*in_opposite_phase, "-t", 3.2, tmp_path / "cut.wav")
    with open_memory(**{"words.language": "en"}) as memory:
        # Whatever it is given from now on, the model writes the whole sentence.
        whisper, sentence = memory.models.transcriber, []

        def repeat_the_first(token, state, written=whisper._written):
            sentence.extend([] if sentence else written(token, state))
            for each in sentence:
                _, attention, state = whisper._network.step(token, state)
                yield each._replace(attention=attention)
                token = each.token

        monkeypatch.setattr(whisper, "_written", repeat_the_first)
        memory.ingest(tmp_path / "whole.wav", tmp_path / "cut.wav")
        whole, cut = (
            " ".join(each.text for each in memory.texts(source=name)).lower()
            for name in ("whole.wav", "cut.wav")
        )
    assert "room" in whole and "meeting" in cut and "room" not in cut


@pytest.mark.parametrize("voice", ["en-us", "de"])
def test_whisper_writes_the_tokens_that_transformers_does(voice, ffmpeg, tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs the espeak-ng program")
    from transformers import AutoProcessor, WhisperForConditionalGeneration

    text = "1, 2, 3, 4. Hotel Berlin. 1984! Computer, Radio, Taxi, Museum. 27, 28, 29."
    subprocess.run(["espeak-ng", "-v", voice, "-w", tmp_path / "said.wav", text], check=True)
    ffmpeg("-i", tmp_path / "said.wav", "-ar", 16_000, "-f", "f32le", tmp_path / "said")
    samples, language = np.fromfile(tmp_path / "said", np.float32), voice[:2]
    checkpoint = fetch(load_settings().words.speech_model)
    inputs = AutoProcessor.from_pretrained(checkpoint.folder)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    theirs = (
        WhisperForConditionalGeneration.from_pretrained(checkpoint.folder)
        .generate(
            **inputs,
            language=language,
            task="transcribe",
            max_new_tokens=40,
            return_timestamps=True,
            force_unique_generate_call=True,
        )[0]
        .tolist()
    )
    whisper = Whisper(checkpoint, "cpu")
    whisper._network = network = WhisperNetwork(checkpoint, torch.device("cpu"), torch.float32)
    with torch.inference_mode():
        state = network.listen(samples)
        for token in theirs[:2]:
            *_, state = network.step(token, state)
        ours = [each.token for each in islice(whisper._written(theirs[2], state), 40)]
    assert len(ours) > 10
    assert ours == theirs[3:]


def test_whisper_reads_a_vocabulary_in_the_older_files(tmp_path):
    folder = fetch(load_settings().words.speech_model).folder
    for name in "vocab.json", "merges.txt":
        shutil.copy(folder / name, tmp_path)
    tokens = _tokenizer(folder).encode(" Schön, 你好.", add_special_tokens=False).ids
    assert _tokenizer(tmp_path).decode(tokens) == " Schön, 你好."


def test_a_transcript_that_goes_round_in_circles_loses_only_those():
    texts = ["Oh, yes.", "Oh, yes.", "la " * 40, "Over there!", *["Look!"] * 12]
    kept = without_repetitions([(n, n + 1, text) for n, text in enumerate(texts)])
    assert [text for *_, text in kept] == ["Oh, yes.", "Oh, yes.", "Over there!"]


def test_a_word_on_a_slide_is_found_when_it_appears(tmp_path):
    drawn = run_python("-m", "benchmarks", "slides", tmp_path / "talk.mp4", "--slides", 1)
    assert drawn.returncode == 0, drawn.stderr
    with open_memory() as memory:
        memory.ingest(tmp_path / "talk.mp4")
        found = [memory.search(word)[0] for word in ("apiary", "beginner")]
    assert [(each.start, each.end, each.origin) for each in found] == [
        (0, 12, "screen"),
        (6, 12, "screen"),
    ]


def test_a_person_who_returns_is_counted_once():
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).resize((200, 240))
    with Memory(preset="fast", overrides={"objects.side": 240}) as memory:
        for time, left in (0, 10), (1, None), (10, 110):
            picture = Image.new("RGB", (320, 240), "grey")
            if left:
                picture.paste(portrait, (left, 0))
            memory.observe(picture, time)
        (person,) = memory.objects("person")
        assert [each.start for each in person.sightings] == [0, 10]
        assert memory.ask("How many people came?").answer.startswith("1 person")


def test_sentence_keys_are_those_of_transformers():
    from transformers import AutoModel, AutoTokenizer

    text = "Où est la clé de secours ?"
    with open_memory() as memory:
        ours = memory.models.sentence_encoder.encode_texts([text])[0]
        folder = fetch(memory.settings.words.sentence_model).folder
    tokens = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].mean(dim=0)
    assert ours == pytest.approx((theirs / theirs.norm()).numpy(), abs=1e-4)
