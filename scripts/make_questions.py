"""Prints questions on order, on the whole video and on the present, for `mmmem eval`."""

import argparse
import json
import sys
from pathlib import Path

from mmmem import MmmemError
from mmmem.evaluation.generate import generate, read_scenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path, help="rows with description, start and end")
    parser.add_argument("--each-kind", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for question in generate(read_scenes(arguments.scenes), arguments.each_kind, arguments.seed):
        print(json.dumps(question))


if __name__ == "__main__":
    try:
        main()
    except MmmemError as error:
        sys.exit(str(error))
