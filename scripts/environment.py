"""Makes `.venv` in the checkout with mmmem in it. Needs only Python's standard library."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv"
PYTHON = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(extra: str = "") -> None:
    """Installs once for each state of `pyproject.toml`."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before any installer checks it)
        sys.exit("mmmem needs Python 3.11 or later; run this with a newer Python")
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    receipt = FOLDER / f"installed-{extra or 'base'}"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing mmmem and PyTorch into {FOLDER}; this takes a few minutes", file=sys.stderr)
    if subprocess.call([sys.executable, "-m", "venv", FOLDER], stdout=sys.stderr):
        sys.exit("cannot make a virtual environment; on Debian or Ubuntu, install python3-venv")
    project = f"{ROOT}[{extra}]" if extra else str(ROOT)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--editable", project], stdout=sys.stderr):
        sys.exit("the installation failed; see pip's message above, then run this again")
    receipt.write_text(wanted)


def run_module(*arguments: str, folder: Path | None = None) -> int:
    try:
        return subprocess.call([PYTHON, "-m", *arguments], cwd=folder)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    prepare(*sys.argv[1:])
