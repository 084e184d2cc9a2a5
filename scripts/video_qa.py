"""Asks questions of a video through the Python API. Copy it and change it."""

import argparse
import sys

import mmmem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", help="a video file or a memory's folder")
    parser.add_argument("questions", nargs="+")
    parser.add_argument("--preset")
    parser.add_argument("--model", help="the video-LLM")
    arguments = parser.parse_args()

    with mmmem.open_target(
        arguments.target, preset=arguments.preset, model=arguments.model
    ) as memory:
        for question in arguments.questions:
            answer = memory.ask(question)
            print(f"Q: {question}\nA: {answer.answer}")
            for moment in answer.evidence:
                print(f"   {moment.time:.1f} s of {moment.source}  {moment.text}")


if __name__ == "__main__":
    try:
        main()
    except mmmem.MmmemError as error:
        sys.exit(str(error))
