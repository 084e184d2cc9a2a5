"""Scores searches and questions, with baselines, ablations and limits, on any labelled footage.

Each part leaves its output in --out, and a part that has finished is not run again.
"""

import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

MAKE_QUESTIONS = Path(__file__).parents[1] / "scripts/make_questions.py"
ALWAYS = "recall.min_lead=-1"  # as search --always
BUDGETS = "5MB", "2MB", "1MB", "0.6MB"
RECALL_ABLATIONS = [
    "recall.caption_weight=0",
    "gate.frame_change=0",
    "recall.join_margin=0",
    ALWAYS,
]
TIER_ABLATIONS = [
    "answer.recent_frames=0",
    "answer.coverage_frames=0",
    "answer.order=false",
    "answer.captions=never",
]
PROMPT_ABLATIONS = ["answer.captions=always", "answer.option_rotations=1"]


def parts(given: Namespace) -> dict[str, list[object]]:
    def evaluation(name: str, files: list[Path], changes: list[str], *more: str) -> list[object]:
        presets = ["default", *(f"default,{change}" for change in changes)]
        flags = [f"--videos={given.video}", f"--out={given.out / name}"]
        flags += [*(f"--preset={each}" for each in presets), *more]
        return ["-m", "mmmem", "eval", *files, *given.flags]

    questions = [given.questions, given.out / "tiers.jsonl"]
    limits = ["storage.budget=2MB", f"storage.max_keyframes={given.keys}"]
    limits.append(f"{limits[-1]},{ALWAYS}")
    # Under each budget the default would caption the footage anew, so `fast` draws the curve.
    curve = ["--baseline=top-k", *(f"--preset=fast,storage.budget={size}" for size in BUDGETS)]
    everything = [given.queries, *filter(None, [given.absent]), *questions]
    commands: dict[str, list[object]] = {
        "tiers.jsonl": [MAKE_QUESTIONS, given.scenes],
        "accuracy.md": evaluation("accuracy", everything, [], "--baseline=all"),
        "bytes.md": evaluation("bytes", [given.queries], limits, *curve),
        "recall-ablations.md": evaluation("recall", [given.queries], RECALL_ABLATIONS),
        "tier-ablations.md": evaluation("tiers", questions[1:], TIER_ABLATIONS),
        "prompt-ablations.md": evaluation("prompt", questions[:1], PROMPT_ABLATIONS),
    }
    if given.needle:
        commands["needle.txt"] = [
            *("-m", "mmmem", "needle", given.video, *given.needle, "--preset=fast"),
            *(f"--look-alike={clip}" for clip in given.look_alike),
            *("--length=10:00", "--length=3:00:00", "--budget=10MB"),
            f"--out={given.out / 'needle'}",
        ]
    return commands


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("video", type=Path)
    for name in "queries", "questions", "scenes":
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--absent", type=Path)
    parser.add_argument("--needle", nargs=2, metavar=("CLIP", "TEXT"))
    parser.add_argument("--look-alike", action="append", default=[], metavar="CLIP")
    parser.add_argument("--keys", type=int, default=119, help="a limit on keyframes to try")
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as accuracy or needle")
    parser.add_argument("--out", type=Path, default=Path("results"))


def run(given: Namespace) -> None:
    given.out.mkdir(parents=True, exist_ok=True)
    for name, arguments in parts(given).items():
        output = given.out / name
        if given.only and output.stem not in ("tiers", *given.only):
            continue
        if not output.exists():
            done = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
            if done.returncode:
                sys.exit(f"{name} could not be made; the message above says why")
            output.write_bytes(done.stdout)
        if output.suffix != ".jsonl":
            print(f"\n## {output.stem}\n\n{output.read_text('utf-8')}", flush=True)
