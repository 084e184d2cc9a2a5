import logging
import sys

import pytest

from mmmem.cli.main import main


@pytest.fixture
def mmmem(capsys, monkeypatch, tmp_path):
    log = logging.getLogger("mmmem")
    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(log, "propagate", True)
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
