"""Measures mmmem. `quick` gives the main speeds in minutes; each other part gives one figure."""

import sys
from argparse import ArgumentParser
from importlib import import_module

from mmmem import MmmemError

PARTS = {
    "quick": "stages, ingest, answers and files, on two minutes of one video",
    "stages": "the cost of each stage beside its limit",
    "ingest": "whole ingests, beside another checkout and the usual script",
    "answers": "the time of a first and of a warm answer",
    "glances": "what a glance costs in accuracy",
    "accuracy": "searches and questions, with baselines, ablations and limits",
    "archive": "a thousand hours of synthetic embeddings",
    "files": "how the cost grows with the number of files",
    "library": "the page's first screen and a search among thousands of videos",
    "revisits": "recognising places without poses",
    "room": "locating and questions in a real RGB-D recording",
    "memory_maze": "Memory Maze, with and without memory",
    "tracking": "following one object, on DAVIS and on PETS",
    "teaching": "taught actions and their reversals",
    "sounds": "taught sounds, laid over a recording",
    "live": "the delays of a live stream",
    "soak": "RAM and disk over a day of stream",
    "alerts": "precision and recall of standing questions",
    "refusals": "open questions with true and false premises",
    "speech": "finding and answering from what is said",
    "slides": "draws a slide talk, with searches for `mmmem eval`",
    "confidence": "whether confidence tells right answers from wrong ones",
    "flat": "the cost of the latent presets as a stream grows",
    "kv": "the first token from KV blocks",
    "losses": "where the KV and caption presets lose their answers",
    "writer": "consolidation policies at equal slots",
    "random_models": "saves models of the real shapes, for a machine with no network",
}


def main(arguments: list[str]) -> None:
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="PART")
    for name, summary in PARTS.items():
        command = commands.add_parser(name, help=summary)
        if arguments[:1] == [name]:  # each part imports only what it needs
            part = import_module(f"benchmarks.{name}")
            command.description = part.__doc__
            part.declare(command)
    given = parser.parse_args(arguments)
    try:
        part.run(given)
    except MmmemError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1:])
