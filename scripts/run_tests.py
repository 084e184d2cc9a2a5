"""Sets mmmem up and runs its tests. Arguments go to pytest."""

import sys

from environment import ROOT, prepare, run_module

if __name__ == "__main__":
    prepare("dev")
    sys.exit(run_module("pytest", *sys.argv[1:], folder=ROOT))
