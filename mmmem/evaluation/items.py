"""An evaluation item, and the rules by which its benchmark is read and scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from mmmem.errors import InputError

if TYPE_CHECKING:  # `mmmem --help` lists the formats, and must not wait for NumPy
    from mmmem.types import TimeRange

Record = dict[str, Any]
"""One method's prediction for one item, as a line of `predictions.jsonl`."""
Scorer = Callable[[Record], float | Mapping[str, float] | None]


@dataclass(frozen=True)
class Item:
    id: str
    task: Literal["search", "question"]
    video: str | None
    """A file's name, with or without its folders and suffix."""
    text: str
    kind: str = ""
    options: tuple[str, ...] = ()
    answer: str | None = None
    """The right option's letter, or words that an open answer must contain. None if withheld."""
    also_right: tuple[str, ...] = ()
    """Other words that make an open answer right."""
    windows: tuple["TimeRange", ...] = ()
    """The ground-truth time ranges."""
    absent: bool = False
    asked_at: float | None = None
    """The time in seconds at which it is asked. Nothing later may reach the answer."""
    prompt: str | None = None
    """A benchmark's own wording. The model then writes a reply, which the benchmark judges."""
    subtitles: str | None = None
    """The name of the benchmark's subtitle file, if it is not the video's."""
    subtitles_start: float = 0
    """The time in that file at which the video begins."""
    file: str = ""
    """The name of the annotation file that it is from."""


@dataclass(frozen=True)
class Format:
    read: Callable[[Path], Sequence[Item | InputError]]
    """A published file may have a few bad rows, and gives the error of each in its place."""
    is_right: Callable[[str, Item], bool] = lambda reply, item: False
    """Judges the reply to an item's `prompt`."""
    aggregate: Callable[[Sequence[Record]], dict[str, float]] = lambda records: {}
    """Computes the benchmark's own scores, in percent."""
    reply_tokens: int = 16
    min_moments: int = 1


def each_row(
    rows: Iterable[Any], read: Callable[..., Item | Iterable[Item | InputError]]
) -> list[Item | InputError]:
    found: list[Item | InputError] = []
    for row in rows:
        try:
            found += [made] if isinstance(made := read(row), Item) else made
        except InputError as error:
            found.append(error)
    return found


def accuracy_by_kind(records: Sequence[Record]) -> dict[str, float]:
    kinds = sorted({record["kind"] for record in records})
    return {kind: 100 * fmean(r["right"] for r in records if r["kind"] == kind) for kind in kinds}


def overall_accuracy(records: Sequence[Record]) -> dict[str, float]:
    return {"overall": 100 * fmean(record["right"] for record in records)}


def overall_and_by_kind(records: Sequence[Record]) -> dict[str, float]:
    return overall_accuracy(records) | accuracy_by_kind(records)
