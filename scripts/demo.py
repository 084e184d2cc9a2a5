"""Sets mmmem up and asks about the sample video. Usage: demo.py [VIDEO QUESTION [FLAG...]]"""

import shlex
import sys

from environment import ROOT, prepare, run_module

SAMPLE = [str(ROOT / "assets/sample.mp4"), "What colour was the boat?", "--save", "evidence"]

if __name__ == "__main__":
    prepare()
    arguments = sys.argv[1:] or SAMPLE
    print("mmmem ask", shlex.join(arguments), file=sys.stderr)
    sys.exit(run_module("mmmem", "ask", *arguments))
