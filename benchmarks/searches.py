"""Prints the time of each search's first result. It runs in any release: MEMORY TEXTS_AS_JSON."""

import json
import sys

import mmmem

if __name__ == "__main__":
    with mmmem.Memory.open(sys.argv[1]) as memory:
        results = (memory.search(text, 1) for text in json.loads(sys.argv[2]))
        print(json.dumps([[moment.time for moment in moments] for moments in results]))
