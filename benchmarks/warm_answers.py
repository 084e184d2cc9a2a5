"""Prints the seconds of each answer but the first, in any release: MEMORY QUESTIONS_AS_JSON."""

import json
import sys
from time import perf_counter

import mmmem

if __name__ == "__main__":
    seconds = []
    with mmmem.Memory.open(sys.argv[1]) as memory:
        for question, options in json.loads(sys.argv[2]):
            began = perf_counter()
            memory.ask(question, options)
            seconds.append(perf_counter() - began)
    print(json.dumps(seconds[1:]))
