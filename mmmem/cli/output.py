"""Prints results. Names and captions are untrusted, so control characters are replaced."""

import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from mmmem.errors import UnconfirmedError
from mmmem.io.outputs import check_replaceable, write_files
from mmmem.io.terminal import Progress, busy, one_line, plain
from mmmem.io.times import format_seconds

if TYPE_CHECKING:
    from mmmem.store.streams import Stretch
    from mmmem.types import Answer, Info, Moment, QuestionPlan

log = logging.getLogger(__name__)

_MOST_STREAMS = 100


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_json_lines(results: Iterable[Any]) -> None:
    for result in results:
        print(json.dumps(result), flush=True)


def print_moments(moments: Sequence["Moment"]) -> None:
    for number, moment in enumerate(moments, 1):
        found_by = f"score {moment.score:.3f}" if moment.score else f"{moment.tier} tier"
        facts = ", ".join(filter(None, [time_range(moment.start, moment.end), moment.at, found_by]))
        print(one_line(f"[{number}] {moment.source} at {format_seconds(moment.time)} ({facts})"))
        if moment.text and all(moment.text != earlier.text for earlier in moments[: number - 1]):
            label = "" if moment.origin == "caption" else f"{moment.origin.title()}: "
            label = "Sound: " if moment.tier == "sound" else label
            print(plain(f"    {label}{moment.text}".replace("\n", " / ")))


def print_answer(answer: "Answer") -> None:
    """Prints the rounds and the evidence. A `Typewriter` has already printed the text."""
    print("\n" if answer.evidence or answer.trace else "")
    for number, step in enumerate(answer.trace, 1):
        times = ", ".join(format_seconds(moment.time) for moment in step.found)
        if step.tool:
            print(one_line(f"Call {number}: {step.looked_for} gave {times or 'no moment'}"))
            continue
        print(one_line(f'Round {number}: looked for "{step.looked_for}", and found {times}'))
        print(plain(f"    {' '.join(step.answer.split())} (confidence {step.confidence:.2f})"))
    print_moments(answer.evidence)


def print_plan(plan: "QuestionPlan") -> None:
    """Prints the fields that differ from their defaults as JSON, and then each step's result."""
    given, defaults = plan.to_json(), type(plan)().to_json()
    fields = {
        n: v for n, v in given.items() if n == "intent" or (v != defaults[n] and n != "found")
    }
    print(f"\nPlan: {one_line(json.dumps(fields, ensure_ascii=False))}")
    for line in plan.found:
        print(f"    {one_line(line)}")


class Typewriter(ExitStack):
    """Shows a busy indicator, and then prints an answer as it streams, without leading spaces."""

    def __init__(self, is_mute: bool) -> None:
        super().__init__()
        self._is_mute, self._has_started = is_mute, False
        self.enter_context(busy("Answering"))

    def __call__(self, piece: str) -> None:
        if not self._is_mute and (piece := piece if self._has_started else piece.lstrip()):
            self.close()
            self._has_started = True
            print(plain(piece), end="", flush=True)


def check_can_save(folder: Path | None) -> None:
    """Refuses an unusable `--save` folder before any slow work."""
    check_replaceable(folder and folder / "sheet.jpg")


def save_moments(moments: Sequence["Moment"], folder: Path | None, title: str) -> None:
    from mmmem.viz.sheet import save_evidence

    if folder and moments:
        log.info("Saved %s", save_evidence(moments, folder, title))


def asking(yes: bool, unattended: bool = False) -> Callable[[str], bool]:
    """Returns a callback that announces a removal and, on a terminal, asks for confirmation.

    Without a terminal, the removal goes ahead only with `--yes` or `unattended`.
    """

    def confirm(removal: str) -> bool:
        sentence = one_line(removal[0].upper() + removal[1:])
        if yes or (unattended and not sys.stdin.isatty()):
            log.info("%s", sentence.replace(" would remove ", " removes ", 1))
        elif not sys.stdin.isatty():
            raise UnconfirmedError(f"{removal}; add --yes to allow it")
        else:
            with Progress.paused():
                print(f"{sentence}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
                if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                    raise UnconfirmedError("nothing was changed")
        return True

    return confirm


def print_failures(failures: Iterable[object]) -> None:
    for failure in failures:
        tqdm.write(one_line(f"mmmem: {failure}"), file=sys.stderr)


def print_time_ranges(state: str, spans: Sequence["Stretch"], as_json: bool) -> None:
    if as_json:
        rows = [{"source": stream.name, "start": start, "end": end} for stream, start, end in spans]
        print_json({state: rows})
    else:
        for span in spans[:_MOST_STREAMS]:
            print(one_line(f"{state.title()}: {span}"))
        if more := len(spans[_MOST_STREAMS:]):
            print(f"and {more} more, which --json lists")


def write_result(
    text: str, out: Path | None, encoding: str = "utf-8", beside: Mapping[Path, bytes] | None = None
) -> None:
    """Prints `text`, or writes it to `out` together with the files in `beside`."""
    if out is None:
        print(plain(text), end="")
    else:
        write_files({**(beside or {}), out: plain(text).encode(encoding)})
        log.info("Saved %s", out)


def print_info(info: "Info", as_json: bool) -> None:
    if as_json:
        print_json(info.to_json())
        return
    lines = [
        f"Memory    {info.path} ({info.bytes / 1e6:.1f} MB, format {info.format_version})",
        f"Preset    {info.preset}",
        f"Encoder   {info.encoder}",
        f"Footage   {format_seconds(info.seconds)}",
        f"Frames    {info.frames_seen} seen, {info.frames_encoded} encoded, {info.keyframes} kept",
        f"Events    {info.events}, {info.captions} with captions",
    ]
    if info.covered < 1:
        lines.append(f"Covered   {int(info.covered * 100)}%; run ingest again to go on")
    if info.passages:
        lines.append("Words     " + ", ".join(f"{n} {kind}" for kind, n in info.passages.items()))
    if info.objects:
        lines.append(f"Objects   {info.objects}")
    if info.things:
        lines.append(f"Things    {info.things}")
    if info.latent_bytes:
        lines.append(f"Latent    {info.latent_bytes / 1e6:.1f} MB")
    if info.budget:
        lines.append(f"Budget    {info.budget / 1e6:.1f} MB")
    if info.live_budget:
        megabytes = info.live_budget / 1e6
        lines.append(f"Budget    {megabytes:.1f} MB for cameras; files are not thinned")
    cameras = Counter(stream.camera for stream in info.streams if stream.camera)
    lines += [f"Camera    {name} ({count} files)" for name, count in cameras.items() if count > 1]
    for stream in info.streams[:_MOST_STREAMS]:
        facts: list[Any] = [
            format_seconds(stream.seconds),
            stream.started_at and f"from {stream.started_at}",
            stream.world and f"poses in {stream.world}",
            stream.gaps and f"gaps: {len(stream.gaps)}",
            *(f"pinned {time_range(*each)}" for each in stream.pinned),
            *(f"forgotten {time_range(*each)}" for each in stream.forgotten),
            stream.thinned and "thinned",
            None if stream.complete else "not ended",
        ]
        lines.append(f"Stream    {stream.name} ({', '.join(filter(None, facts))})")
    if more := len(info.streams[_MOST_STREAMS:]):
        lines.append(f"          and {more} more, which --json lists")
    print("\n".join(map(one_line, lines)))


def time_range(start: float, end: float) -> str:
    return f"{format_seconds(start)}-{format_seconds(end)}"
