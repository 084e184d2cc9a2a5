import shutil
from contextlib import closing

import pytest

from mmmem import Memory
from mmmem.errors import SourceError
from mmmem.store.database import FILE_NAME, Database, connect
from mmmem.store.streams import Streams
from tests.support import COLOURS, SAMPLE, ColourEncoder, ScriptedLLM, run_python, write_video

SAMPLING = {"chunk_seconds": 7, "fps": 0.4}
# Dies without any clean-up, in the middle of the n-th transaction that stores tier state.
KILLED_INGEST = f"""
import os, sys
from mmmem import Memory
from mmmem.store.tiers.states import States

folder, video, fatal = sys.argv[1:]
calls, save_state = iter(range(1, 99)), States.save
States.save = lambda *given: os._exit(9) if next(calls) == int(fatal) else save_state(*given)
Memory.open(folder, preset="fast", overrides={{"sampling": {SAMPLING}}}).ingest(video)
"""


def dump(folder):
    with closing(connect(folder / FILE_NAME)) as connection:
        tables = "meta", "streams", "stream_states", "keyframes", "pictures", "texts"
        return {name: sorted(connection.execute(f"SELECT * FROM {name}")) for name in tables}


def test_only_change_is_encoded_and_the_same_content_only_once(open_toy, colours, tmp_path):
    encoder = ColourEncoder()
    memory = open_toy(encoder=encoder)
    info = memory.ingest(colours)
    assert (info.seconds, info.frames_seen, info.frames_encoded, info.events) == (45, 46, 4, 4)
    assert memory.ingest(colours, shutil.copy(colours, tmp_path / "copy.mp4")) == info
    assert sum(encoder.batches) == 4


def test_batches_keep_to_their_size(open_toy, colours):
    encoder = ColourEncoder()
    encoder.is_thread_safe = False  # chunks that are encoded at once would race for the order
    overrides = {"gate.frame_change": 0, "encoder.batch_size": 10}
    open_toy(encoder=encoder, overrides=overrides).ingest(colours)
    assert encoder.batches == [10, 6, 10, 6, 10, 4]


def test_killed_three_times_with_the_real_encoder(tmp_path):
    for fatal in 1, 2, 3:
        assert run_python("-c", KILLED_INGEST, tmp_path / "killed", SAMPLE, fatal).returncode == 9
    with closing(Database(tmp_path / "unbroken")) as database:
        Streams(database).reserve_id()  # as the kill before the first commit uses one up
    for name in "killed", "unbroken":
        with Memory(tmp_path / name, preset="fast", overrides={"sampling": SAMPLING}) as memory:
            memory.ingest(SAMPLE)
    assert dump(tmp_path / "killed") == dump(tmp_path / "unbroken")


@pytest.mark.parametrize("fatal", [1, 2, 4])
def test_interrupted_and_resumed_under_other_settings(open_toy, tmp_path, fatal):
    class Interrupted(ColourEncoder):
        def encode_pictures(self, pictures):
            if len(self.batches) == fatal:
                raise KeyboardInterrupt
            return super().encode_pictures(pictures)

    video = write_video(tmp_path / "long.mp4", [(colour, 3) for colour in COLOURS * 3])
    open_toy(tmp_path / "unbroken").ingest(video)
    with pytest.raises(KeyboardInterrupt):
        open_toy(tmp_path / "broken", encoder=Interrupted()).ingest(video)
    resumed = open_toy(tmp_path / "broken", overrides={"sampling.fps": 3})
    assert resumed.info().seconds == pytest.approx(16 * fatal, abs=1)
    resumed.ingest(video)
    assert dump(tmp_path / "broken") == dump(tmp_path / "unbroken")


def test_captions_come_after_the_memory_is_searchable_and_resume(open_toy, colours, tmp_path):
    class Interrupted(ScriptedLLM):
        def generate(self, *arguments):
            assert open_toy(tmp_path / "memory").search("blue")
            if len(self.prompts) == 3:
                raise KeyboardInterrupt
            return super().generate(*arguments)

    with pytest.raises(KeyboardInterrupt):
        open_toy(
            tmp_path / "memory",
            "default",
            video_llm=Interrupted(),
            overrides={"captions.batch_size": 2},
        ).ingest(colours)
    video_llm = ScriptedLLM()
    assert (
        open_toy(tmp_path / "memory", "default", video_llm=video_llm).ingest(colours).captions == 4
    )
    assert len(video_llm.prompts) == 2


def test_bad_files_do_not_stop_the_batch(open_toy, colours, tmp_path):
    (tmp_path / "a-empty.mp4").touch()
    memory = open_toy()
    with pytest.raises(SourceError, match=r"missing\.mp4 does not exist.*1 more") as raised:
        memory.ingest(tmp_path / "missing.mp4", tmp_path)
    assert len(raised.value.failures) == 2
    assert [stream.name for stream in memory.info().streams] == [colours.name]


def test_files_of_one_name_get_names_of_their_own(open_toy, tmp_path):
    memory = open_toy()
    for day, colour in ("mon", "red"), ("tue", "blue"), ("tue", "lime"):
        (tmp_path / day).mkdir(exist_ok=True)
        info = memory.ingest(write_video(tmp_path / day / "door.mp4", [(colour, 1)]))
    assert [each.name for each in info.streams] == ["door.mp4", "tue/door.mp4", "door.mp4 (2)"]


def test_a_start_date_can_be_given_later(open_toy, colours):
    memory = open_toy()
    memory.ingest(colours)
    assert memory.search("blue")[0].at is None
    memory.ingest(colours, start="2026-05-01T14:30+02:00")
    assert memory.search("blue")[0].at == "2026-05-01T14:30:20+02:00"
