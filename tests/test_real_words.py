"""Speech, on-screen text and objects, with the real models."""

import shutil
import subprocess

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image

from mmmem import Memory
from mmmem.backends.hub import fetch
from mmmem.backends.whisper import without_repetitions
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
        model, written = memory.models.transcriber._model, []

        def generate_once(generate=model.generate, **inputs):
            written.extend([] if written else [generate(**inputs)])
            return written[0]

        monkeypatch.setattr(model, "generate", generate_once)
        memory.ingest(tmp_path / "whole.wav", tmp_path / "cut.wav")
        whole, cut = (
            " ".join(each.text for each in memory.texts(source=name)).lower()
            for name in ("whole.wav", "cut.wav")
        )
    assert "room" in whole and "meeting" in cut and "room" not in cut


def test_a_transcript_that_goes_round_in_circles_loses_only_those():
    texts = ["Oh, yes.", "Oh, yes.", "la " * 40, "Over there!", *["Look!"] * 12]
    kept = without_repetitions([(n, n + 1, text) for n, text in enumerate(texts)])
    assert [text for *_, text in kept] == ["Oh, yes.", "Oh, yes.", "Over there!"]


def test_a_word_on_a_slide_is_found_when_it_appears(tmp_path):
    assert (
        run_python("scripts/make_slides.py", tmp_path / "talk.mp4", "--slides", 1).returncode == 0
    )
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
