import logging
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from filelock import FileLock
from hypothesis import settings

from mmmem import Memory, load_settings
from mmmem.backends import models
from mmmem.cli.main import main
from tests.support import (
    GPU,
    SAMPLE,
    SMALL_LLM,
    Blind,
    ColourEncoder,
    Pitches,
    ScriptedLLM,
    WordCounts,
    time_zone,
    toy_memory,
    write_subtitles,
    write_video,
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail on a skip, except for a GPU.")
    parser.addoption("--kills", type=int, default=12, help="In tests/store/test_kills.py.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and GPU is None:
        pytest.skip("needs a GPU")


@pytest.fixture(scope="module", params=["cpu", pytest.param(GPU, marks=pytest.mark.gpu, id="gpu")])
def device(request):
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and "gpu" not in item.keywords:
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """A folder that all of this run's workers share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, made_once):
    cache = tmp_path_factory.mktemp("cache")
    (made_once / "int8").mkdir(exist_ok=True)
    with suppress(OSError):  # Windows may refuse, and each worker then quantises for itself
        (cache / "int8").symlink_to(made_once / "int8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMMEM_CACHE", str(cache))
        yield


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """For a test that looks at all that the cache holds."""
    monkeypatch.setenv("MMMEM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def in_bangkok():
    with time_zone("Asia/Bangkok"):
        yield


@pytest.fixture(scope="session")
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")

    def run(*arguments, **options):
        command = ["ffmpeg", "-v", "error", "-y", "-nostdin", *map(str, arguments)]
        subprocess.run(command, check=True, **options)

    return run


@pytest.fixture
def open_toy():
    """Opens memories with stand-in models, and closes them afterwards."""
    opened = []

    def open_memory(path=None, preset="fast", **options):
        opened.append(toy_memory(path, preset, **options))
        return opened[-1]

    yield open_memory
    for memory in opened:
        memory.close()


@pytest.fixture
def colours(tmp_path):
    """Red until 10 s, lime until 20 s, blue until 40 s, red again until 45 s."""
    scenes = [("red", 10), ("lime", 10), ("blue", 20), ("red", 5)]
    return write_video(tmp_path / "colours.mp4", scenes)


@pytest.fixture
def talk(colours):
    return write_subtitles(
        colours,
        (2, 4, "The spare key is under the flowerpot."),
        (12, 14, "We bought an automobile yesterday."),
        (14.5, 16, "It cost a fortune."),
        (25, 27, "The password is xylophone."),
        (41, 43, "I moved the spare key to the drawer."),
    )


@pytest.fixture
def heard(open_toy, talk, tmp_path):
    memory = open_toy(tmp_path / "talk.mem", "default")
    memory.ingest(talk)
    return memory


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory, made_once):
    """The sample video, remembered and captioned by the real models."""
    folder = tmp_path_factory.mktemp("sample") / "sample.mem"
    with FileLock(made_once / "sample.lock"):
        with Memory(made_once / "sample.mem", model=SMALL_LLM) as memory:
            memory.ingest(SAMPLE)
        return shutil.copytree(made_once / "sample.mem", folder)


@pytest.fixture(scope="session")
def sample_memory(sample_folder):
    with Memory.open(sample_folder) as memory:
        yield memory


@pytest.fixture
def mmmem(capsys, monkeypatch, tmp_path):
    log = logging.getLogger("mmmem")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
    monkeypatch.setattr("mmmem.io.terminal.SECONDS_BETWEEN_LINES", float("inf"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["mmmem", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        output = capsys.readouterr()
        assert (ended.value.code or 0) == status, output.err
        return output

    return run


@pytest.fixture
def toy_command(mmmem, monkeypatch, own_cache):
    """The command with stand-in models. With `typed`, it runs on a terminal that answers so."""
    encoder = ColourEncoder()
    encoder.identity = replace(encoder.identity, model=load_settings().encoder.model)
    monkeypatch.setattr(models, "shared_encoder", lambda *_: encoder)
    monkeypatch.setattr(models, "shared_video_llm", lambda *_: ScriptedLLM())
    monkeypatch.setattr(models, "check_video_llm", lambda _: None)
    monkeypatch.setattr(models, "shared_sentence_encoder", lambda _: WordCounts())
    monkeypatch.setattr(models, "shared_screen_reader", Blind)
    monkeypatch.setattr(models, "shared_sound_encoder", lambda *_: Pitches())
    monkeypatch.setattr(models, "shared_proposer", lambda *_: None)

    def run(*arguments, status=0, typed=None):
        terminal = SimpleNamespace(isatty=lambda: typed is not None, readline=lambda: typed)
        monkeypatch.setattr(sys, "stdin", terminal)
        return mmmem(*arguments, status=status)

    return run
