import os

from mmmem.store.cache import TokenCache


def test_values_outlive_the_process_and_the_least_used_go_first(tmp_path):
    for age, name in enumerate("abc"):
        TokenCache(tmp_path, 30).put(name, name.encode() * 10)
        os.utime(tmp_path / "values" / name, (age, age))
    assert TokenCache(tmp_path, 30).get("a") == b"a" * 10
    TokenCache(tmp_path, 30).put("d", b"d" * 10)
    assert [TokenCache(tmp_path, 30).get(name) is not None for name in "abcd"] == [
        True,
        False,
        True,
        True,
    ]


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    (tmp_path / "values").touch()
    values = TokenCache(tmp_path, 30)
    values.put("a", b"a")
    assert values.get("a") == b"a"
