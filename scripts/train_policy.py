"""Trains the memory policy, and the same network without memory, by imitation."""

import argparse
import logging
from contextlib import closing
from pathlib import Path

from mmmem import load_settings
from mmmem.embodied.agents.policy import checkpoint
from mmmem.embodied.rules import RULES
from mmmem.embodied.training import Demonstration, demonstrations_of, real_cosines, train
from mmmem.evaluation.cache import ResultCache
from mmmem.io.terminal import Progress


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the two checkpoints")
    parser.add_argument("--toured-houses", type=int, default=3, help="rendered and encoded")
    parser.add_argument("--houses", type=int, default=200, help="floor plans")
    parser.add_argument("--places", type=int, default=150, help="for each goal")
    parser.add_argument("--steps", type=int, default=3000)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mmmem").setLevel(logging.INFO)
    given.out.mkdir(parents=True, exist_ok=True)
    first = RULES.training_seeds_from
    with closing(ResultCache()) as cache:
        models = cache.models(load_settings("smt"), "auto")
        cosines = list(real_cosines(range(first, first + given.toured_houses), **models))
    demonstrations: list[Demonstration] = []
    with Progress("Drawing", given.houses, "houses") as bar:
        for house in range(first, first + given.houses):
            demonstrations += demonstrations_of(house, cosines, given.places)
            bar.advance()
    for with_memory in True, False:
        train(demonstrations, with_memory, given.steps).save(checkpoint(with_memory, given.out))


if __name__ == "__main__":
    main()
