import pytest

from mmmem.config.presets import load_settings, parse_assignments, preset_names
from mmmem.errors import InputError


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_is_valid_and_knows_its_name(name):
    assert load_settings(name).name == name


def test_layers_apply_in_order(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("sampling:\n  fps: 2\n  chunk_seconds: 4\ngate:\n")
    overrides = parse_assignments(["sampling.fps = 3", "captions.prompt=Say: a=b"])
    settings = load_settings(config=file, overrides=overrides, remembered={"spatial.frames": 2})
    assert (settings.name, settings.sampling.fps, settings.sampling.chunk_seconds) == ("mine", 3, 4)
    assert settings.captions.prompt == "Say: a=b"
    assert settings.spatial == load_settings().spatial


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    file = tmp_path / "mine.yaml"
    file.write_bytes("captions:\r\n  prompt: Décris.\r\n".encode(encoding))
    assert load_settings(config=file).captions.prompt == "Décris."


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sampling.fsp": 2}, "did you mean 'sampling.fps'"),
        ({"slots": 2}, "did you mean 'abstract.slots'"),
        ({"abstrct": {"slots": 2}}, "did you mean 'abstract.slots'"),
        ({"sampling.fps": 0}, "sampling.fps cannot be 0"),
        ({"sampling.fps": "nan"}, "sampling.fps cannot be 'nan'"),
        ({"encoder.precision": "int4"}, "'auto', 'int8'"),
    ],
)
def test_a_wrong_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        load_settings(overrides=overrides)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a: [", "not valid YAML"), ("- 1", "has no sections"), ("#" * 200_000, "over 0.1 MB")],
    ids=["syntax", "list", "huge"],
)
def test_a_file_that_is_no_preset(tmp_path, content, message):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_settings(config=tmp_path / "bad.yaml")


def test_an_unknown_preset_lists_the_known():
    with pytest.raises(InputError, match=r"default, .*fast"):
        load_settings("quick")


def test_a_models_folder_is_remembered_by_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    settings = load_settings(overrides={"video_llm.model": "weights"})
    assert settings.video_llm.model == str(tmp_path / "weights")


@pytest.mark.parametrize("level", ["{0}: &{0} [{1}]", "{0}: &{0} {{<<: [{1}]}}"])
def test_aliases_that_multiply_are_refused_in_a_short_line(tmp_path, level):
    levels = (
        level.format(new, ", ".join([f"*{old}"] * 9))
        for old, new in zip("abcdefgh", "bcdefghi", strict=True)
    )
    (file := tmp_path / "a.yaml").write_text("\n".join(["a: &a {x: 1}", *levels, "name: *i"]))
    with pytest.raises(InputError, match="over 100 KB with its aliases"):
        load_settings(config=file)
