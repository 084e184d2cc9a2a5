import tomllib

import pytest

from mmmem.config.extras import EXTRAS, needing
from mmmem.errors import MissingError
from tests.support import ROOT


def test_they_are_those_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = project["optional-dependencies"]
    assert {
        name: listed[name] for name in listed.keys() - {"all", "bench", "dev", "maze"}
    } == EXTRAS


def test_a_missing_one_names_a_command_that_a_shell_takes():
    with (
        pytest.raises(MissingError, match=r"run: pip install 'pyarrow>=18'$"),
        needing("parquet", "it"),
    ):
        import a_package_that_is_not_there  # noqa: F401
