import pytest

from mmmem.api import open_target
from mmmem.config import plugins
from mmmem.errors import InputError
from mmmem.ingest.distributed import cluster
from mmmem.sources.video_file import VideoFile
from tests.support import ColourEncoder, flat, write_video
from tests.tiny_llms import save_tiny

MINE = """
def newest(slots, size):
    return slots[-size:]

def greedy(slots, size):
    return slots

def nothing(slots, size):
    pass

from tests.support import ColourEncoder

class Stubborn:
    def look_again(self, inquiry, known, wanted):
        return None

class Needy:
    def __init__(self, size): ...

class Last:
    def write(self, tiers, frames):
        tiers["last"] = frames[-1:]

    def read(self, tiers, question):
        return tiers["last"]
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    return tmp_path / "mine.py"


def test_a_preset_names_files_beside_itself(open_toy, mine, colours, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "abstract: {slots: 2, policy: 'mine.py:newest'}\nlatent: {method: 'mine.py:Last'}\n"
        f"video_llm: {{model: {save_tiny('llava_onevision', tmp_path / 'tiny')}}}"
    )
    memory = open_toy(preset=None, config=tmp_path / "mine.yaml", video_llm=None)
    memory.ingest(colours, captions=False)
    assert memory.tokens().time[-2:].tolist() == [20, 40]
    assert [moment.time for moment in memory.ask("blue", ["a", "b"]).evidence] == [40]


def test_an_encoder_and_an_agent_from_a_file(open_toy, mine, colours, tmp_path, monkeypatch):
    encoder = {"encoder.backend": f"{mine}:ColourEncoder"}
    open_toy(tmp_path / "m", overrides=encoder, encoder=None).ingest(colours)
    monkeypatch.setattr(plugins, "_given", {})  # as in another process
    with pytest.raises(InputError, match=r"give it again as encoder\.backend"):
        open_toy(tmp_path / "m", None, encoder=None).search("blue")
    assert not open_toy(tmp_path / "m", None, overrides=encoder, encoder=None).ask("blue").abstained
    agent = {"agent.method": f"{mine}:Stubborn"}
    assert open_toy(tmp_path / "m", None, overrides=agent).ask("blue").abstained


def test_objects_of_one_name_stay_apart(open_toy, colours):
    policies = [lambda slots, size: slots[:size], lambda slots, size: slots[-size:]]
    memories = [open_toy(overrides={"abstract": {"slots": 2, "policy": each}}) for each in policies]
    for memory in memories:
        memory.ingest(colours)
    assert [memory.tokens().time[-2] for memory in memories] == [0, 20]


def test_a_stored_memory_runs_no_code_until_it_is_named_again(
    open_toy, mine, colours, tmp_path, monkeypatch
):
    named = {"abstract.policy": f"{mine}:newest"}
    open_toy(tmp_path / "m", overrides=named | {"abstract.slots": 2}).ingest(colours)
    monkeypatch.setattr(plugins, "_given", {})  # as in another process
    memory = open_toy(tmp_path / "m", None)
    assert memory.search("blue")
    with pytest.raises(InputError, match="if you trust it"):
        for second, colour in enumerate(["red", "blue", "lime"]):
            memory.observe(flat(colour), second)
            memory.flush()
    assert plugins._given == {}
    (tmp_path / "elsewhere").mkdir()
    moved = mine.rename(tmp_path / "elsewhere" / mine.name)
    trusting = open_toy(tmp_path / "m", None, overrides={"abstract.policy": f"{moved}:newest"})
    assert trusting.ingest(write_video(tmp_path / "v.mp4", [("red", 1), ("blue", 1), ("lime", 1)]))


def test_a_cluster_is_not_sent_code_that_only_a_memory_names(open_toy, mine, colours, monkeypatch):
    memory = open_toy(overrides={"abstract.policy": f"{mine}:newest"})
    memory.ingest(colours)
    piece = cluster.Piece(VideoFile(colours), memory.store.streams.all()[0], (0, 1))
    assert f"{mine}:newest" in cluster._order(piece, memory.settings, {})
    monkeypatch.setattr(plugins, "_given", {})
    with pytest.raises(InputError, match="if you trust it"):
        cluster._order(piece, memory.settings, {})


def test_an_edited_file_gets_a_new_cached_memory(mine, colours):
    def folder():
        overrides = {"abstract.policy": f"{mine}:newest"}
        with open_target(colours, overrides=overrides, encoder=ColourEncoder()) as memory:
            return memory.info().path

    before = folder()
    assert folder() == before
    mine.write_text(MINE.replace("slots[-size:]", "slots[:size]"))
    assert folder() != before
    assert plugins.find("abstract.policy", f"{mine}:newest")([1, 2], 1) == [1]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("k-means", "choose from .*kmeans"),
        ("{folder}/none.py:x", "does not exist"),
        ("{folder}/mine.py:x", "defines no x"),
        ("{folder}/broken.py:x", "does not run"),
        ("{folder}/mine.py:Needy", "without arguments"),
        ("{folder}/mine.py:Last", "cannot serve as abstract.policy"),
        ("{folder}/mine.py:nothing", "from 1 to"),
        ("{folder}/mine.py:greedy", "from 1 to"),
    ],
)
def test_mistakes_are_named(open_toy, mine, colours, name, complaint):
    (mine.parent / "broken.py").write_text("def x(:")
    overrides = {"abstract.slots": 2, "abstract.policy": name.format(folder=mine.parent)}
    with pytest.raises(InputError, match=complaint):
        open_toy(overrides=overrides).ingest(colours)
