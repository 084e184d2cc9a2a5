"""Sets mmmem up and runs its tests. Arguments go to pytest."""

import os
import sys

from environment import ROOT, prepare, run_module

TWO_WORKERS = "-n", "2", "--dist", "loadfile", "--no-loadscope-reorder"

if __name__ == "__main__":
    prepare("dev")
    # Most tests keep one core busy, and threads that spin would take the other worker's.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    sys.exit(run_module("pytest", *TWO_WORKERS, *sys.argv[1:], folder=ROOT))
